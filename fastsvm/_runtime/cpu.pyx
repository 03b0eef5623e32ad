"""What an x86-64 processor, and the system on it, can run."""

from libc.stdint cimport uint32_t


cdef extern from *:
    """
    #include <stdint.h>
    #if defined(_MSC_VER) && defined(_M_X64)
        #include <intrin.h>
        #define fastsvm_cpuid(leaf, out) __cpuidex((int*)(out), leaf, 0)
        #define fastsvm_saved_registers() ((uint32_t)_xgetbv(0))
    #elif defined(__x86_64__)
        #include <cpuid.h>
        static void fastsvm_cpuid(uint32_t leaf, uint32_t* out) {
            __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
        }
        static uint32_t fastsvm_saved_registers(void) {
            uint32_t low, high;
            __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
            return low;
        }
    #else
        #define fastsvm_cpuid(leaf, out) ((void)0)
        #define fastsvm_saved_registers() 0
    #endif
    """
    # Fills in EAX, EBX, ECX and EDX. On other processors it does nothing.
    void cpuid "fastsvm_cpuid"(uint32_t leaf, uint32_t* out)
    # XCR0, which says what the system saves when it switches threads.
    uint32_t saved_registers "fastsvm_saved_registers"()


def feature_words():
    """ECX of CPUID's leaf 1, EBX of its leaf 7, and XCR0. All are zero where any is missing."""
    cdef uint32_t out[4]
    out[0] = 0
    cpuid(0, out)
    if out[0] < 7:
        return 0, 0, 0
    cpuid(1, out)
    cdef uint32_t basic = out[2]
    if not basic >> 27 & 1:  # Without OSXSAVE, reading XCR0 is an illegal instruction.
        return 0, 0, 0
    cpuid(7, out)
    return basic, out[1], saved_registers()
