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
