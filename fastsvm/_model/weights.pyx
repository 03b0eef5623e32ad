"""Weighted sums of a query's kernel values, one for each output of a model."""

cimport cython

from fastsvm._kernels.loops cimport real
from fastsvm._runtime.thread_pool cimport parallel_for

import numpy as np


cdef struct Weighing:
    void* weights
    const char* kernel
    Py_ssize_t n_rows, row_bytes
    bint single
    double* out


cdef void weigh_rows(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Weighing* job = <Weighing*>context
    cdef Py_ssize_t r
    for r in range(first, stop):
        (<OutputWeights>job.weights).weigh(
            job.kernel + r * job.row_bytes, job.single, job.out + r, job.n_rows
        )


@cython.final
cdef class OutputWeights:
    def __init__(self, weights, columns=None):
        """`weights` is a CSC matrix with a row for each support vector and a column for each
        output. `columns` says where each vector's kernel value is, if not in order."""
        places = weights.indices if columns is None else columns[weights.indices]
        self.n_outputs, self.width = weights.shape[1], places.max(initial=-1) + 1
        self.values, self.columns = weights.data, places.astype(np.int32)
        self.starts = weights.indptr.astype(np.intp)

    def apply(self, const real[:, ::1] kernel, int n_threads):
        """A row for each output, and a column for each row of `kernel`."""
        cdef Py_ssize_t n = kernel.shape[0]
        if kernel.shape[1] < self.width:
            raise ValueError("The kernel matrix has too few columns.")
        sums = np.zeros((self.n_outputs, n))
        if not (sums.size and self.width):
            return sums
        cdef double[:, ::1] out = sums
        cdef Weighing job = Weighing(
            <void*>self, <const char*>&kernel[0, 0], n, kernel.shape[1] * sizeof(real),
            real is float, &out[0, 0],
        )
        with nogil:
            parallel_for(weigh_rows, &job, n, self.values.shape[0], n_threads)
        return sums

    cdef void weigh(
        self, const void* row, bint single, double* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t output
        for output in range(self.n_outputs):
            if single:
                out[output * stride] = sum_output(self, output, <const float*>row)
            else:
                out[output * stride] = sum_output(self, output, <const double*>row)


cdef inline double sum_output(OutputWeights w, Py_ssize_t output, const real* row) noexcept nogil:
    cdef Py_ssize_t k = w.starts[output], end = w.starts[output + 1]
    cdef double a = 0, b = 0, c = 0, d = 0
    while k + 4 <= end:
        a += w.values[k] * row[w.columns[k]]
        b += w.values[k + 1] * row[w.columns[k + 1]]
        c += w.values[k + 2] * row[w.columns[k + 2]]
        d += w.values[k + 3] * row[w.columns[k + 3]]
        k += 4
    for k in range(k, end):
        a += w.values[k] * row[w.columns[k]]
    return (a + b) + (c + d)
