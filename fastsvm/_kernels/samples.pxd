cimport cython
from libc.stdint cimport int32_t

from fastsvm._kernels.loops cimport DenseRows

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


@cython.final
cdef class DenseSamples(Samples):
    cdef DenseRows source
    cdef Py_ssize_t spare_bytes  # What evaluators may still take, to keep packed copies of these.


@cython.final
cdef class SparseSamples(Samples):
    cdef Csr csr
    cdef dict known_norms
