cimport cython
from libc.stdint cimport int16_t, int32_t

from fastsvm._kernels.loops cimport DenseRows, Packed

cdef struct Csr:
    const double* values
    const int32_t* features
    const Py_ssize_t* starts


cdef class Samples:
    cdef readonly Py_ssize_t n_samples
    cdef readonly Py_ssize_t n_features
    cdef readonly double mean_length
    cdef object owners

    cdef void add_to(self, Py_ssize_t row, double weight, double* vector) noexcept nogil
    cdef void clear(self, const Py_ssize_t* rows, Py_ssize_t n, double* vector) noexcept nogil
    cdef double dot(self, Py_ssize_t row, const double* vector) noexcept nogil


cdef class DenseSamples(Samples):
    cdef DenseRows source
    cdef Py_ssize_t spare_bytes  # What evaluators may still take, to keep packed copies of these.

    cdef void pack(
        self, const Py_ssize_t* rows, Py_ssize_t first, Packed out, bint single
    ) noexcept nogil


@cython.final
cdef class RoundedSamples(DenseSamples):
    cdef int16_t[:, ::1] integers
    cdef double[:, ::1] records
    cdef double step
    cdef readonly object norms, moves

    cdef void round_row(self, Py_ssize_t row) noexcept nogil


@cython.final
cdef class SparseSamples(Samples):
    cdef Csr csr
    cdef dict known_norms
