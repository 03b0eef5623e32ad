cdef extern from * nogil:
    # Without the empty statement, GCC drops any function that only prefetches.
    """
    #ifdef __GNUC__
        #define prefetch_line(at) do { __builtin_prefetch(at); __asm__ volatile(""); } while (0)
    #else
        #define prefetch_line(at) ((void)0)
    #endif
    """
    void prefetch "prefetch_line"(const void* address)
