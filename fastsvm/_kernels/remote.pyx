"""The evaluator for entries that are computed elsewhere: on a device, or on a cluster."""

cimport cython
from libc.string cimport memcpy

from fastsvm._kernels.evaluator cimport Evaluator

import numpy as np


cdef object indices(const Py_ssize_t* values, Py_ssize_t n):
    return np.array(<Py_ssize_t[:n]><Py_ssize_t*>values)


@cython.final
cdef class RemoteEvaluator(Evaluator):
    """Passes each request whole to a `Channel`."""

    cdef readonly object channel

    def __init__(self, channel, double row_length):
        self.channel, self.itemsize = channel, channel.dtype.itemsize
        self.costs.entry = (1 + row_length / 14) * self.itemsize / 4
        self.costs.latent_from = channel.latent_from

    def expect(self, samples):
        self.channel.expect(samples)

    cdef int compute_block(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n,
        void** out, bint symmetric,
    ) except -1 nogil:
        cdef const unsigned char[:, ::1] block
        if m == 0 or n == 0:
            return 0
        self.costs.n_entries += <double>m * n
        with gil:
            found = self.channel.block(indices(rows, m), indices(columns, n))
            block = np.ascontiguousarray(found, self.channel.dtype).view(np.uint8)
        for r in range(m):
            memcpy(out[r], &block[r, 0], n * self.itemsize)
        return 0

    cdef int add_product(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t m,
        const Py_ssize_t* columns, Py_ssize_t n, double* totals, void** keep,
    ) except -1 nogil:
        if m == 0 or n == 0:
            return 0
        self.costs.n_entries += <double>m * n
        with gil:
            if keep:
                raise NotImplementedError("Whole rows of K do not travel.")
            np.asarray(<double[:n]>totals)[:] += self.channel.product(
                indices(rows, m), np.array(<double[:m]><double*>weights), indices(columns, n)
            )
        return 0
