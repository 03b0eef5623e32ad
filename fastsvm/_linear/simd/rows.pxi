# Products with the rows of X, whatever its storage. All arithmetic is in float64.

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

from fastsvm._runtime.threads cimport Monitor

import numpy as np

ctypedef fused value_t:
    float
    double

ctypedef fused other_t:
    float
    double

ctypedef fused column_t:
    int32_t
    int64_t

cdef enum:
    ROWS_PER_POLL = 64
    ENTRIES_PER_THREAD = 100000


cdef inline double dense_dot(const value_t* x, const other_t* w, Py_ssize_t n) noexcept nogil:
    # The compiler may not reorder a sum, so it vectorises only across separate ones.
    cdef double sums[16]
    cdef double total = 0
    cdef Py_ssize_t j = 0, lane
    if n >= 16:
        for lane in range(16):
            sums[lane] = 0
        while j + 16 <= n:
            for lane in range(16):
                sums[lane] += <double>x[j + lane] * w[j + lane]
            j += 16
        for lane in range(4):
            total += (sums[lane] + sums[lane + 4]) + (sums[lane + 8] + sums[lane + 12])
    while j < n:
        total += <double>x[j] * w[j]
        j += 1
    return total


cdef inline void dense_add(const value_t* x, double scale, double* w, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        w[j] += scale * x[j]


cdef inline double sparse_dot(
    const value_t* x, const column_t* columns, const double* w, Py_ssize_t n
) noexcept nogil:
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t j = 0
    while j + 4 <= n:
        a += x[j] * w[columns[j]]
        b += x[j + 1] * w[columns[j + 1]]
        c += x[j + 2] * w[columns[j + 2]]
        d += x[j + 3] * w[columns[j + 3]]
        j += 4
    while j < n:
        a += x[j] * w[columns[j]]
        j += 1
    return (a + b) + (c + d)


cdef inline void sparse_add(
    const value_t* x, const column_t* columns, double scale, double* w, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        w[columns[j]] += scale * x[j]


cdef const void* address(array) except? NULL:
    cdef const unsigned char[::1] memory = array.reshape(-1).view(np.uint8)
    return &memory[0] if memory.shape[0] else NULL


@cython.final
cdef class DesignMatrix:
    """A checked matrix, not copied, and a last column that holds `bias` in every row.

    Weights have one row of `width` entries for each output.
    """

    cdef readonly object matrix
    cdef readonly Py_ssize_t n_rows, width
    cdef readonly double bias, mean_entries
    cdef readonly bint sparse
    cdef Monitor monitor
    cdef int n_threads
    cdef object norms
    # The pointers that do not suit the matrix's types are null.
    cdef const float* singles
    cdef const double* doubles
    cdef const int32_t* short_columns
    cdef const int64_t* long_columns
    cdef const Py_ssize_t[::1] starts

    def __init__(self, matrix, double bias, Monitor monitor not None, int n_threads=1):
        self.matrix, self.bias, self.monitor, self.n_threads = matrix, bias, monitor, n_threads
        self.n_rows, self.width = matrix.shape[0], matrix.shape[1] + 1
        self.sparse = not isinstance(matrix, np.ndarray)
        values = matrix.data if self.sparse else matrix
        if not values.flags.c_contiguous or values.dtype not in (np.float32, np.float64):
            raise ValueError("DesignMatrix needs C-ordered float32 or float64 values.")
        self.mean_entries = 1 + <double>values.size / max(self.n_rows, 1)
        if values.dtype == np.float32:
            self.singles = <const float*>address(values)
        else:
            self.doubles = <const double*>address(values)
        if self.sparse:
            self.starts = np.ascontiguousarray(matrix.indptr, dtype=np.intp)
            if matrix.indices.dtype == np.int32:
                self.short_columns = <const int32_t*>address(matrix.indices)
            else:
                self.long_columns = <const int64_t*>address(matrix.indices)

    cdef inline Py_ssize_t start(self, Py_ssize_t i) noexcept nogil:
        return self.starts[i] if self.sparse else i * (self.width - 1)

    cdef inline double value(self, Py_ssize_t at) noexcept nogil:
        return self.singles[at] if self.singles else self.doubles[at]

    cdef inline Py_ssize_t column(self, Py_ssize_t at, Py_ssize_t start) noexcept nogil:
        if not self.sparse:
            return at - start
        return self.short_columns[at] if self.short_columns else self.long_columns[at]

    cdef inline int poll(self, Py_ssize_t count) except -1 nogil:
        return self.monitor.raise_if_aborted() if count % ROWS_PER_POLL == 0 else 0

    cdef inline double dot(self, Py_ssize_t i, const double* w) noexcept nogil:
        cdef Py_ssize_t at = self.start(i), n = self.start(i + 1) - at
        cdef double constant = self.bias * w[self.width - 1]
        if self.singles:
            if self.short_columns:
                return constant + sparse_dot(self.singles + at, self.short_columns + at, w, n)
            if self.long_columns:
                return constant + sparse_dot(self.singles + at, self.long_columns + at, w, n)
            return constant + dense_dot(self.singles + at, w, n)
        if self.short_columns:
            return constant + sparse_dot(self.doubles + at, self.short_columns + at, w, n)
        if self.long_columns:
            return constant + sparse_dot(self.doubles + at, self.long_columns + at, w, n)
        return constant + dense_dot(self.doubles + at, w, n)

    cdef inline void add(self, Py_ssize_t i, double scale, double* w) noexcept nogil:
        cdef Py_ssize_t at = self.start(i), n = self.start(i + 1) - at
        w[self.width - 1] += scale * self.bias
        if self.singles:
            if self.short_columns:
                sparse_add(self.singles + at, self.short_columns + at, scale, w, n)
            elif self.long_columns:
                sparse_add(self.singles + at, self.long_columns + at, scale, w, n)
            else:
                dense_add(self.singles + at, scale, w, n)
        elif self.short_columns:
            sparse_add(self.doubles + at, self.short_columns + at, scale, w, n)
        elif self.long_columns:
            sparse_add(self.doubles + at, self.long_columns + at, scale, w, n)
        else:
            dense_add(self.doubles + at, scale, w, n)

    def multiply(self, const Py_ssize_t[::1] index, const double[:, ::1] weights):
        """Return X[index] @ weights.T."""
        cdef Py_ssize_t n = index.shape[0], k = weights.shape[0], first, i, m
        result = np.empty((n, k))
        cdef double[:, ::1] out = result
        cdef int n_threads = <int>min(
            <double>self.n_threads, 1 + n * k * self.mean_entries / <double>ENTRIES_PER_THREAD
        )
        # Sparse rows read weights at random, so only one output's should be in the cache.
        cdef Py_ssize_t group = 1 if self.sparse else k, group_start = 0
        while group_start < k:
            for first in prange(
                0, n, <Py_ssize_t>ROWS_PER_POLL, nogil=True, num_threads=n_threads
            ):
                if not self.monitor.aborted():
                    for i in range(first, min(first + <Py_ssize_t>ROWS_PER_POLL, n)):
                        for m in range(group_start, group_start + group):
                            out[i, m] = self.dot(index[i], &weights[m, 0])
            group_start += group
        self.monitor.raise_if_aborted()
        return result

    def combine(self, const Py_ssize_t[::1] index, const double[:, ::1] scales):
        """Return scales.T @ X[index]. Rows whose scale is zero are not read."""
        result = np.zeros((scales.shape[1], self.width))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i, m
        with nogil:
            for i in range(index.shape[0]):
                self.poll(i)
                for m in range(scales.shape[1]):
                    if scales[i, m] != 0:
                        self.add(index[i], scales[i, m], &out[m, 0])
        return result

    def squared_norms(self):
        """The squared length of every row. It is computed once."""
        if self.norms is not None:
            return self.norms
        result = np.full(self.n_rows, self.bias * self.bias)
        cdef double[::1] out = result
        cdef Py_ssize_t i, at, n
        with nogil:
            for i in range(self.n_rows):
                self.poll(i)
                at = self.start(i)
                n = self.start(i + 1) - at
                if self.singles:
                    out[i] += dense_dot(self.singles + at, self.singles + at, n)
                else:
                    out[i] += dense_dot(self.doubles + at, self.doubles + at, n)
        self.norms = result
        return result
