"""Read-only views of the rows of a dense or CSR matrix, which threads can share."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastsvm._kernels.loops cimport KernelLoops, loops_table, real

import numpy as np

from fastsvm._runtime import simd

cdef object kernel_loops = simd.load("_kernels.simd.kernel_loops")
cdef KernelLoops* loops = <KernelLoops*>loops_table(kernel_loops, False)
cdef KernelLoops* single = <KernelLoops*>loops_table(kernel_loops, True)


def compress(const real[:, ::1] X):
    """The values, indices and row pointers of X as CSR, many times sooner than SciPy finds them."""
    cdef Py_ssize_t n_entries = 0, row, f
    with nogil:
        for row in range(X.shape[0]):
            for f in range(X.shape[1]):
                n_entries += X[row, f] != 0
    arrays = (
        np.empty(n_entries + 1),
        np.empty(n_entries + 1, dtype=np.int32),
        np.zeros(X.shape[0] + 1, dtype=np.intp),
    )
    cdef double[::1] values = arrays[0]
    cdef int32_t[::1] features = arrays[1]
    cdef Py_ssize_t[::1] starts = arrays[2]
    cdef Py_ssize_t k = 0
    with nogil:
        for row in range(X.shape[0]):
            for f in range(X.shape[1]):
                values[k], features[k] = X[row, f], f
                k = min(k + (X[row, f] != 0), n_entries)
            starts[row + 1] = k
    return arrays[0][:k], arrays[1][:k], arrays[2].astype(np.int32 if k < 2**31 else np.intp)


cdef class Samples:
    def squared_norms(self):
        raise NotImplementedError

    cdef void add_to(self, Py_ssize_t row, double weight, double* vector) noexcept nogil:
        pass

    cdef void clear(self, const Py_ssize_t* rows, Py_ssize_t n, double* vector) noexcept nogil:
        """Zero a vector to which only these rows were added."""
        memset(vector, 0, self.n_features * sizeof(double))

    cdef double dot(self, Py_ssize_t row, const double* vector) noexcept nogil:
        return 0


@cython.final
cdef class DenseSamples(Samples):
    """The rows of `X - centre`. X is float32 or float64, and is not copied."""

    def __init__(self, X, const double[::1] centre not None):
        cdef const double[:, ::1] doubles
        cdef const float[:, ::1] floats
        self.n_samples, self.n_features = X.shape
        self.mean_length = self.n_features
        if centre.shape[0] != self.n_features:
            raise ValueError("The centre needs one value for each feature.")
        self.source = DenseRows(NULL, X.dtype == np.float64, self.n_features, &centre[0])
        if self.n_samples and self.source.is_double:
            doubles = X
            self.source.values = &doubles[0, 0]
        elif self.n_samples:
            floats = X
            self.source.values = &floats[0, 0]
        self.owners = X, centre

    def squared_norms(self):
        norms = np.empty(self.n_samples)
        cdef double[::1] out = norms, scratch = np.empty(self.n_features)
        cdef Py_ssize_t row
        with nogil:
            for row in range(self.n_samples):
                loops.pack_rows(&self.source, &row, 1, &scratch[0], &out[row])
        return norms

    cdef void add_to(self, Py_ssize_t row, double weight, double* vector) noexcept nogil:
        cdef Py_ssize_t d = self.n_features, f
        cdef const double* centre = self.source.centre
        if self.source.is_double:
            for f in range(d):
                vector[f] += weight * ((<const double*>self.source.values)[row * d + f] - centre[f])
        else:
            for f in range(d):
                vector[f] += weight * ((<const float*>self.source.values)[row * d + f] - centre[f])

    cdef double dot(self, Py_ssize_t row, const double* vector) noexcept nogil:
        return loops.dot_row(&self.source, row, vector)


@cython.final
cdef class PackedSamples:
    """Some of the original's rows, copied in the given order as centred float32, with norms."""

    def __init__(self, DenseSamples original not None, const Py_ssize_t[::1] rows not None):
        cdef Py_ssize_t n = rows.shape[0]
        self.values = np.empty((n, original.n_features), dtype=np.float32)
        self.norms = np.empty(n, dtype=np.float32)
        self.position = position = np.full(original.n_samples, -1, dtype=np.intp)
        position[rows] = np.arange(n)
        with nogil:
            single.pack_rows(&original.source, &rows[0], n, &self.values[0, 0], &self.norms[0])


@cython.final
cdef class SparseSamples(Samples):
    """The rows of a valid CSR matrix with sorted indices and fewer than 2**31 columns."""

    def __init__(self, X):
        cdef const double[::1] values = np.ascontiguousarray(X.data, dtype=np.float64)
        cdef const int32_t[::1] features = np.ascontiguousarray(X.indices, dtype=np.int32)
        cdef const Py_ssize_t[::1] starts = np.ascontiguousarray(X.indptr, dtype=np.intp)
        self.n_samples, self.n_features = X.shape
        self.csr = Csr(NULL, NULL, &starts[0])
        if values.shape[0]:
            self.csr.values, self.csr.features = &values[0], &features[0]
        self.mean_length = <double>starts[self.n_samples] / max(self.n_samples, 1)
        self.owners, self.known_norms = (values, features, starts), {}

    def squared_norms(self):
        return self.norms(True)

    def norms(self, bint squared):
        """Each row's sum of squares, or of absolute values."""
        if squared in self.known_norms:
            return self.known_norms[squared]
        norms = np.empty(self.n_samples)
        cdef double[::1] out = norms
        cdef double total
        cdef Py_ssize_t row, k
        for row in range(self.n_samples):
            total = 0
            for k in range(self.csr.starts[row], self.csr.starts[row + 1]):
                total += self.csr.values[k] ** 2 if squared else fabs(self.csr.values[k])
            out[row] = total
        self.known_norms[squared] = norms
        return norms

    cdef void add_to(self, Py_ssize_t row, double weight, double* vector) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.csr.starts[row], self.csr.starts[row + 1]):
            vector[self.csr.features[k]] += weight * self.csr.values[k]

    cdef void clear(self, const Py_ssize_t* rows, Py_ssize_t n, double* vector) noexcept nogil:
        cdef Py_ssize_t r, k
        if 4 * n * self.mean_length > self.n_features:
            Samples.clear(self, rows, n, vector)
            return
        for r in range(n):
            for k in range(self.csr.starts[rows[r]], self.csr.starts[rows[r] + 1]):
                vector[self.csr.features[k]] = 0

    cdef double dot(self, Py_ssize_t row, const double* vector) noexcept nogil:
        cdef Py_ssize_t k = self.csr.starts[row], end = self.csr.starts[row + 1]
        cdef double even = 0, odd = 0
        while k + 1 < end:
            even += self.csr.values[k] * vector[self.csr.features[k]]
            odd += self.csr.values[k + 1] * vector[self.csr.features[k + 1]]
            k += 2
        if k < end:
            even += self.csr.values[k] * vector[self.csr.features[k]]
        return even + odd
