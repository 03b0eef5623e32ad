cimport cython


@cython.final
cdef class Monitor:
    cdef unsigned long owner
    cdef double next_poll
    cdef object on_poll
    cdef object error
    cdef bint failed
    cdef public bint halted
    cdef double[::1] done
    cdef readonly double gap

    cdef bint aborted(self) noexcept nogil
    cdef int raise_if_aborted(self) except -1 nogil
    cdef void set_progress(self, Py_ssize_t task, double fraction, double gap) noexcept nogil
    cdef void fail(self, error) noexcept
    cdef void poll(self) noexcept


cdef enum:
    # Other threads are worth waking for about this many cycles of work.
    LEAST_SHARED_WORK = 80000


cdef inline int threads_for(double cycles, int n_threads) noexcept nogil:
    # GNU OpenMP ends and restarts threads when a team's size changes, so use all or one.
    return n_threads if cycles >= LEAST_SHARED_WORK else 1
