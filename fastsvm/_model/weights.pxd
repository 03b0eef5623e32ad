cimport cython
from libc.stdint cimport int32_t


@cython.final
cdef class OutputWeights:
    cdef Py_ssize_t n_outputs, width
    cdef const double[::1] values
    cdef const int32_t[::1] columns
    cdef const Py_ssize_t[::1] starts

    cdef void weigh(
        self, const void* row, bint single, double* out, Py_ssize_t stride
    ) noexcept nogil
