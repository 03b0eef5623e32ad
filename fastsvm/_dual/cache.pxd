cimport cython

from fastsvm._kernels.loops cimport KernelLoops


cdef object aligned_bytes(Py_ssize_t n)


@cython.final
cdef class RowCache:
    cdef unsigned char[::1] pool
    cdef KernelLoops* loops  # For rows of the cache's precision.
    cdef readonly Py_ssize_t capacity
    cdef Py_ssize_t itemsize, row_bytes, n_used, round
    cdef Py_ssize_t[::1] slot_of, owner, last_round, newer, older

    cpdef void clear(self, Py_ssize_t row_length, Py_ssize_t itemsize) noexcept nogil
    cdef void set_row_length(self, Py_ssize_t row_length) noexcept nogil
    cdef void* address(self, Py_ssize_t slot) noexcept nogil
    cdef void make_newest(self, Py_ssize_t slot) noexcept nogil
    cdef void* find(self, Py_ssize_t row) noexcept nogil
    cdef void* claim(self, Py_ssize_t row) noexcept nogil
    cdef void keep_columns(
        self, const Py_ssize_t* positions, Py_ssize_t n, int n_threads
    ) noexcept nogil
