"""Read-only views of the rows of a dense or CSR matrix, which threads can share."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastsvm._kernels.loops cimport (
    PRODUCT,
    KernelLoops,
    Moments,
    Packed,
    Rounding,
    loops_table,
    real,
)
from fastsvm._runtime.prefetch cimport prefetch
from fastsvm._runtime.thread_pool cimport parallel_for

import numpy as np

from fastsvm._runtime import simd

cdef object kernel_loops = simd.load("_kernels.simd.kernel_loops")
cdef KernelLoops* loops = <KernelLoops*>loops_table(kernel_loops, False)
cdef KernelLoops* single_loops = <KernelLoops*>loops_table(kernel_loops, True)
MULTIPLIES_PAIRS = kernel_loops.MULTIPLIES_PAIRS

# A rough mean is of about this many entries, and of at least this many rows.
cdef Py_ssize_t SAMPLED_ENTRIES = 1 << 16, SAMPLED_ROWS = 8
# Packed copies may take this much more than the samples do.
cdef Py_ssize_t SPARE_BYTES = 16 << 20


def compress(const real[:, ::1] X):
    """The values, indices and row pointers of X as CSR, without SciPy's detour through COO."""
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


cdef struct Measurement:
    const DenseRows* source
    double level
    double* out  # The norms, then the sums, then the squares.
    Py_ssize_t n


cdef void measure_rows(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Measurement* of = <Measurement*>context
    cdef Moments found
    cdef Py_ssize_t row
    for row in range(first, stop):
        found = loops.measure_row(of.source, row, of.level)
        of.out[row], of.out[of.n + row] = found.norm, found.sum
        of.out[2 * of.n + row] = found.squares


cdef class Samples:
    def squared_norms(self, int n_threads=1):
        raise NotImplementedError

    cdef void add_to(self, Py_ssize_t row, double weight, double* vector) noexcept nogil:
        pass

    cdef void clear(self, const Py_ssize_t* rows, Py_ssize_t n, double* vector) noexcept nogil:
        """Zero a vector to which only these rows were added."""
        memset(vector, 0, self.n_features * sizeof(double))

    cdef double dot(self, Py_ssize_t row, const double* vector) noexcept nogil:
        return 0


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
        self.owners, self.spare_bytes = (X, centre), X.nbytes + SPARE_BYTES

    def squared_norms(self, int n_threads=1):
        return self.measure(0, n_threads)[0]

    def rough_mean(self):
        """The mean of a few rows spread through the samples, and the mean of its entries."""
        cdef Py_ssize_t d = self.n_features, k
        cdef Py_ssize_t n = min(self.n_samples, max(SAMPLED_ENTRIES // d, SAMPLED_ROWS))
        mean = np.zeros(d)
        cdef double[::1] sums = mean
        cdef double level = 0
        for k in range(n):
            self.add_to(k * self.n_samples // n, 1, &sums[0])
        for k in range(d if n else 0):
            sums[k] /= n
            level += sums[k]
        return mean, level / d

    def measure(self, double level, int n_threads):
        """The squared norms, and the mean and the variance of all the entries of X, in one pass.

        The variance loses no digits if `level` is within a few deviations of that mean.
        """
        cdef Py_ssize_t n = self.n_samples, row
        if n == 0:
            return np.empty(0), level, 0.0
        results = np.empty(3 * n)
        cdef double[::1] out = results
        cdef Measurement job = Measurement(&self.source, level, &out[0], n)
        cdef double size = <double>n * self.n_features, total = 0, squares = 0
        with nogil:
            parallel_for(measure_rows, &job, n, 10 + self.n_features / 2, n_threads)
            for row in range(n):
                total += out[n + row]
                squares += out[2 * n + row]
        total /= size
        return results[:n].copy(), level + total, max(squares / size - total * total, 0.0)

    cdef void pack(
        self, const Py_ssize_t* rows, Py_ssize_t first, Packed out, bint single
    ) noexcept nogil:
        """Copy these rows one after another, from their feature `first` on."""
        (single_loops if single else loops).pack_rows(&self.source, rows, first, &out, out.values)

    cdef void add_to(self, Py_ssize_t row, double weight, double* vector) noexcept nogil:
        loops.add_row(&self.source, row, weight, vector)

    cdef double dot(self, Py_ssize_t row, const double* vector) noexcept nogil:
        return loops.sum_row(PRODUCT, &self.source, row, 0, self.n_features, vector)


@cython.final
cdef class RoundedSamples(DenseSamples):
    """With a copy of each row as 16-bit multiples of its own scale, which is what tiles then use.

    `norms` are those of the copies, squared, and `moves` their distances from the rows. A row of
    small multiples of `step` is not moved.
    """

    def __init__(self, X, centre, double step, int n_threads):
        DenseSamples.__init__(self, X, centre)
        self.integers = np.empty((self.n_samples, self.n_features + 1 & ~1), dtype=np.int16)
        self.records = records = np.empty((self.n_samples, 3))
        self.step, self.norms, self.moves = step, records[:, 1], records[:, 2]
        self.spare_bytes -= self.integers.nbytes
        with nogil:
            parallel_for(round_rows, <void*>self, self.n_samples, 50 + self.n_features, n_threads)

    cdef void round_row(self, Py_ssize_t row) noexcept nogil:
        (<Rounding*>&self.records[row, 0])[0] = loops.round_row(
            &self.source, row, self.step, &self.integers[row, 0]
        )

    cdef void pack(
        self, const Py_ssize_t* rows, Py_ssize_t first, Packed out, bint single
    ) noexcept nogil:
        cdef Py_ssize_t size = 4 * out.n_lines, r, line
        for r in range(out.n):
            for line in range(min(size // 64 + 1, 32) if r + 2 < out.n else 0):
                prefetch(<char*>&self.integers[rows[r + 2], 0] + 64 * line)
            memcpy(<char*>out.values + r * size, &self.integers[rows[r], 0], size)
            out.scales[r] = <float>self.records[rows[r], 0]
            if out.norms:
                (<float*>out.norms)[r] = <float>self.records[rows[r], 1]


cdef void round_rows(void* samples, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(first, stop):
        (<RoundedSamples>samples).round_row(row)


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

    def squared_norms(self, int n_threads=1):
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
