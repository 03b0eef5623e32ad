# What threads need from the processor and the system. Every operation is sequentially consistent.

from libc.stdint cimport int64_t


cdef extern from * nogil:
    """
    #ifdef _MSC_VER
        #include <intrin.h>
        __declspec(dllimport) int __stdcall SwitchToThread(void);
        #define fastsvm_yield SwitchToThread
        #define fastsvm_add _InterlockedExchangeAdd64
        #define fastsvm_replace(at, old, new) (_InterlockedCompareExchange64(at, new, old) == (old))
        #define fastsvm_store _InterlockedExchange64
        #ifdef _M_X64
            #define fastsvm_load(at) (*(volatile int64_t*)(at))
            #define fastsvm_pause _mm_pause
        #else
            #define fastsvm_load(at) _InterlockedOr64(at, 0)
            #define fastsvm_pause __yield
        #endif
    #else
        #include <sched.h>
        #define fastsvm_yield sched_yield
        #define fastsvm_add(at, n) __atomic_fetch_add(at, n, __ATOMIC_SEQ_CST)
        #define fastsvm_replace __sync_bool_compare_and_swap
        #define fastsvm_store(at, value) __atomic_store_n(at, value, __ATOMIC_SEQ_CST)
        #define fastsvm_load(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
        #if defined(__x86_64__) || defined(__i386__)
            #define fastsvm_pause __builtin_ia32_pause
        #elif defined(__aarch64__)
            #define fastsvm_pause() __asm__ volatile("yield")
        #else
            #define fastsvm_pause() ((void)0)
        #endif
    #endif
    """
    int64_t load "fastsvm_load"(int64_t* at)
    void store "fastsvm_store"(int64_t* at, int64_t value)
    # Returns the value before.
    int64_t add "fastsvm_add"(int64_t* at, int64_t n)
    # Only if the value is `old`. Says whether it was.
    bint replace "fastsvm_replace"(int64_t* at, int64_t old, int64_t new)
    # One turn of a busy wait.
    void pause "fastsvm_pause"()
    # Lets any other thread that wants this core have it.
    void yield_core "fastsvm_yield"()
