# Sums weighted by `dual_coef`, which is read in place. `pairs.py` describes its layout.

cimport cython
from libc.math cimport fabs
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm

from fastsvm._kernels.loops cimport real
from fastsvm._runtime.thread_pool cimport parallel_chunks, parallel_for, threads_for

import numpy as np


cdef extern from *:
    """
    #define N_SUMS (VECTOR_BYTES / 2)
    """
    enum:
        N_SUMS  # Four vector registers of doubles, which hide the adder's latency.

cdef enum:
    # A thread takes this many queries and support vectors at a time, which stay in its cache.
    QUERIES_AT_ONCE = 16
    VECTORS_AT_ONCE = 1024
    FEATURES_AT_ONCE = 512
    # With fewer queries or coefficients for each vector, BLAS copies more than it saves.
    FEWEST_FOR_BLAS = 4

cdef struct Layout:
    const double* dual_coef
    const Py_ssize_t* starts  # Of each class's support vectors.
    Py_ssize_t n_classes  # 1 unless it is a classifier.
    Py_ssize_t n_lines, n_vectors

# Rows of float32 or float64. With `columns`, support vector t has its value in columns[t].
cdef struct RowsOf:
    const char* values
    Py_ssize_t n_rows, row_bytes
    bint single
    const Py_ssize_t* columns

cdef struct Weighing:
    Layout layout
    RowsOf rows
    const double* centre
    double* out
    Py_ssize_t out_width
    double* scratch
    Py_ssize_t scratch_size


cdef inline Py_ssize_t pair_of(Py_ssize_t i, Py_ssize_t j, Py_ssize_t n_classes) noexcept nogil:
    return i * (2 * n_classes - i - 3) // 2 + j - 1


cdef inline Py_ssize_t output_of(
    const Layout* layout, Py_ssize_t own, Py_ssize_t line
) noexcept nogil:
    """The output to which a row of `dual_coef` belongs, for the vectors of class `own`."""
    if layout.n_classes == 1:
        return line
    return pair_of(min(own, line), own if line < own else line + 1, layout.n_classes)


cdef inline double dot(const double* weights, const real* values, Py_ssize_t n) noexcept nogil:
    cdef double sums[N_SUMS]
    cdef double total = 0
    cdef Py_ssize_t start = 0, lane, half = N_SUMS // 2
    if n >= N_SUMS:
        for lane in range(N_SUMS):
            sums[lane] = 0
        while start + N_SUMS <= n:
            for lane in range(N_SUMS):
                sums[lane] += weights[start + lane] * values[start + lane]
            start += N_SUMS
        for lane in range(half):
            sums[lane] += sums[half + lane]
        for lane in range(half // 2):
            total += sums[lane] + sums[half // 2 + lane]
    for lane in range(start, n):
        total += weights[lane] * values[lane]
    return total


cdef inline void copy_as_doubles(
    const real* row, const Py_ssize_t* columns, Py_ssize_t first, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Py_ssize_t t
    if columns:
        for t in range(n):
            out[t] = row[columns[first + t]]
    else:
        for t in range(n):
            out[t] = row[first + t]


cdef void read_row(
    const RowsOf* rows, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n, double* out
) noexcept nogil:
    cdef const char* values = rows.values + row * rows.row_bytes
    if rows.single:
        copy_as_doubles(<const float*>values, rows.columns, first, n, out)
    else:
        copy_as_doubles(<const double*>values, rows.columns, first, n, out)


cdef RowsOf rows_of(array, const Py_ssize_t[::1] columns, Py_ssize_t width) except *:
    """`array` has contiguous rows, of which `width` entries will be read."""
    if array.dtype.char not in "fd" or array.shape[1] < width or (
        array.shape[1] > 1 and array.strides[1] != array.itemsize
    ):
        raise ValueError("The kernel matrix has too few columns, or the wrong layout.")
    cdef const unsigned char[:, :] raw = array.view(np.uint8)
    cdef const Py_ssize_t* places = NULL
    if columns is not None:
        places = &columns[0]
    return RowsOf(
        <const char*>&raw[0, 0], raw.shape[0], raw.strides[0], array.itemsize == 4, places
    )


cdef void weigh_queries(
    void* context, Py_ssize_t first, Py_ssize_t stop, int worker
) noexcept nogil:
    cdef Weighing* job = <Weighing*>context
    cdef const Layout* layout = &job.layout
    cdef double* copied = job.scratch + worker * job.scratch_size
    cdef double* sums = copied + QUERIES_AT_ONCE * VECTORS_AT_ONCE
    cdef int m = stop - first, n_lines = layout.n_lines, lead = layout.n_vectors, n, stride
    cdef Py_ssize_t own, start, line, q
    cdef double one = 1, zero = 0
    cdef const double* weights
    cdef const double* values
    cdef double* out
    for own in range(layout.n_classes):
        start = layout.starts[own]
        while start < layout.starts[own + 1]:
            n = min(layout.starts[own + 1] - start, VECTORS_AT_ONCE)
            weights, values, stride = layout.dual_coef + start, copied, n
            if job.rows.single or job.rows.columns:
                for q in range(m):
                    read_row(&job.rows, first + q, start, n, copied + q * n)
            else:
                values = <const double*>(job.rows.values + first * job.rows.row_bytes) + start
                stride = job.rows.row_bytes // sizeof(double)
            if min(m, n_lines) >= FEWEST_FOR_BLAS:
                dgemm(
                    "T", "N", &m, &n_lines, &n, &one, <double*>values, &stride, <double*>weights,
                    &lead, &zero, sums, &m,
                )
            else:
                for line in range(n_lines):
                    for q in range(m):
                        sums[line * m + q] = dot(weights + line * lead, values + q * stride, n)
            for line in range(n_lines):
                out = job.out + output_of(layout, own, line) * job.out_width + first
                for q in range(m):
                    out[q] += sums[line * m + q]
            start += n


cdef void sum_features(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Weighing* job = <Weighing*>context
    cdef const Layout* layout = &job.layout
    cdef Py_ssize_t n = stop - first, width = job.out_width, own, t, line, f
    cdef double centred[FEATURES_AT_ONCE]
    cdef double weight
    cdef double* out
    for own in range(layout.n_classes):
        for t in range(layout.starts[own], layout.starts[own + 1]):
            read_row(&job.rows, t, first, n, centred)
            for f in range(n if job.centre else 0):
                centred[f] -= job.centre[first + f]
            for line in range(layout.n_lines):
                weight = layout.dual_coef[line * layout.n_vectors + t]
                out = job.out + output_of(layout, own, line) * width + first
                for f in range(n if weight else 0):
                    out[f] += weight * centred[f]


@cython.final
cdef class Coefficients:
    """With `columns`, a support vector's kernel values are in that column, and not in order."""

    cdef Layout layout
    cdef const double[:, ::1] dual_coef
    cdef Py_ssize_t[::1] starts
    cdef const Py_ssize_t[::1] columns
    cdef Py_ssize_t n_outputs, width
    cdef readonly bint uses_blas

    def __init__(self, dual_coef, n_support, columns=None):
        cdef Py_ssize_t k = len(n_support), n_lines, n_vectors, own
        self.dual_coef, self.starts = np.ascontiguousarray(dual_coef), np.zeros(k + 1, np.intp)
        n_lines, n_vectors = dual_coef.shape
        for own in range(k):
            self.starts[own + 1] = self.starts[own] + <Py_ssize_t>n_support[own]
        if self.starts[k] != n_vectors or 1 < k != n_lines + 1:
            raise ValueError("dual_coef and n_support do not match.")
        self.layout = Layout(NULL, &self.starts[0], k, n_lines, n_vectors)
        self.n_outputs, self.width = k * (k - 1) // 2 or n_lines, n_vectors
        self.columns, self.uses_blas = None, n_lines >= FEWEST_FOR_BLAS
        if n_vectors:
            self.layout.dual_coef = &self.dual_coef[0, 0]
            if columns is not None:
                self.columns, self.width = columns.astype(np.intp), columns.max() + 1

    def weigh(self, kernel, int n_threads):
        """A row for each output, and a column for each row of `kernel`."""
        sums = np.zeros((self.n_outputs, len(kernel)))
        if not (sums.size and self.width):
            return sums
        cdef RowsOf rows = rows_of(kernel, self.columns, self.width)
        cdef Py_ssize_t size = QUERIES_AT_ONCE * (VECTORS_AT_ONCE + self.layout.n_lines)
        n_threads = threads_for(
            rows.n_rows * self.width * (1 + self.layout.n_lines / 8.0), n_threads
        )
        cdef double[:, ::1] out = sums, scratch = np.empty((n_threads, size))
        cdef Weighing job = Weighing(
            self.layout, rows, NULL, &out[0, 0], rows.n_rows, &scratch[0, 0], size
        )
        with nogil:
            parallel_chunks(weigh_queries, &job, rows.n_rows, QUERIES_AT_ONCE, n_threads)
        return sums

    def weigh_sizes(self, const double[::1] scales):
        """For each output, the sum of its coefficients' sizes times the vectors' `scales`."""
        sums = np.zeros(self.n_outputs)
        cdef double[::1] out = sums
        cdef Py_ssize_t own, line, t
        for line in range(self.layout.n_lines):
            for own in range(self.layout.n_classes):
                for t in range(self.starts[own], self.starts[own + 1]):
                    out[output_of(&self.layout, own, line)] += fabs(
                        self.dual_coef[line, t]
                    ) * scales[t]
        return sums

    def sum_vectors(self, vectors, const double[::1] centre, int n_threads):
        """For each output, the weighted sum of the dense `vectors`, less any `centre`."""
        cdef Py_ssize_t d = vectors.shape[1]
        sums = np.zeros((self.n_outputs, d))
        if not vectors.size:
            return sums
        if len(vectors) != self.layout.n_vectors or centre is not None and centre.shape[0] != d:
            raise ValueError("The vectors or their centre have the wrong shape.")
        cdef double[:, ::1] out = sums
        cdef Weighing job = Weighing(
            self.layout, rows_of(vectors, None, d), NULL, &out[0, 0], d, NULL, 0
        )
        if centre is not None:
            job.centre = &centre[0]
        n_threads = threads_for(vectors.size * (1 + self.layout.n_lines / 8.0), n_threads)
        with nogil:
            parallel_chunks(sum_features, &job, d, FEATURES_AT_ONCE, n_threads)
        return sums
