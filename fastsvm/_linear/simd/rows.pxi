# Products with the rows of X, whatever its storage. All arithmetic is in float64.

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from fastsvm._runtime.prefetch cimport prefetch
from fastsvm._runtime.thread_pool cimport Body, parallel_for
from fastsvm._runtime.threads cimport Monitor

import numpy as np

ctypedef fused value_t:
    float
    double

# Dense rows may also be bytes, which would grow fourfold as floats.
ctypedef fused entry_t:
    float
    double
    uint8_t
    int8_t

ctypedef fused column_t:
    int32_t
    int64_t

cdef enum:
    ROWS_PER_POLL = 64
    CACHE_LINE = 64
    # For fewer entries, a second loop costs more in a wrong guess of its end than it saves.
    SHORT_ROW = 40
    # A dense row with fewer entries is too short for vectors.
    NARROW = 32
    # What a row costs apart from its entries, which take about a cycle each.
    ROW_CYCLES = 10


cdef inline double dense_dot(const entry_t* x, const double* w, Py_ssize_t n) noexcept nogil:
    # The compiler may not reorder a sum, so it vectorises only across separate ones.
    cdef double sums[32]
    cdef double total = 0
    cdef Py_ssize_t j = 0, lane
    if n >= 16:
        for lane in range(32):
            sums[lane] = 0
        while j + 32 <= n:
            for lane in range(32):
                sums[lane] += <double>x[j + lane] * w[j + lane]
            j += 32
        for lane in range(8):
            sums[lane] = (sums[lane] + sums[lane + 8]) + (sums[lane + 16] + sums[lane + 24])
        while j + 8 <= n:
            for lane in range(8):
                sums[lane] += <double>x[j + lane] * w[j + lane]
            j += 8
        total = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + (
            (sums[1] + sums[5]) + (sums[3] + sums[7])
        )
    while j < n:
        total += <double>x[j] * w[j]
        j += 1
    return total


cdef inline void dense_add(const entry_t* x, double scale, double* w, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        w[j] += scale * x[j]


cdef inline double dense_square(const entry_t* x, Py_ssize_t n) noexcept nogil:
    cdef double wide[128]
    cdef double total = 0
    cdef Py_ssize_t first = 0, size
    while first < n:
        size = min(128, n - first)
        dense_copy(x + first, 1, &wide[0], size)
        total += dense_dot(&wide[0], wide, size)
        first += size
    return total


cdef inline void dense_copy(
    const entry_t* x, double scale, value_t* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = <value_t>(scale * x[j])


cdef inline double sparse_dot(
    const value_t* x, const column_t* columns, const double* w, Py_ssize_t n
) noexcept nogil:
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t j = 0
    if n >= SHORT_ROW:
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


cdef void* address(array) except? NULL:
    """Of a C-ordered array's memory, or null if it is empty."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* memory = view.buf if view.len else NULL
    PyBuffer_Release(&view)
    return memory


@cython.final
cdef class DesignMatrix:
    """A checked matrix, not copied, and a last column that holds `bias` in every row.

    Weights have one row of `width` entries for each output.
    """

    cdef readonly object matrix
    cdef readonly Py_ssize_t n_rows, width
    cdef readonly double bias, mean_entries
    cdef readonly bint sparse
    cdef readonly Monitor monitor
    cdef readonly int n_threads
    cdef Py_ssize_t n_bytes
    cdef object norms
    # The pointers that do not suit the matrix's types are null.
    cdef const float* singles
    cdef const double* doubles
    cdef const uint8_t* unsigned_bytes
    cdef const int8_t* signed_bytes
    cdef const int32_t* short_columns
    cdef const int64_t* long_columns
    cdef const Py_ssize_t[::1] starts

    def __init__(self, matrix, double bias, Monitor monitor not None, int n_threads=1):
        self.matrix, self.bias, self.monitor, self.n_threads = matrix, bias, monitor, n_threads
        self.n_rows, self.width = matrix.shape[0], matrix.shape[1] + 1
        self.sparse = not isinstance(matrix, np.ndarray)
        values = matrix.data if self.sparse else matrix
        self.mean_entries = 1 + <double>values.size / max(self.n_rows, 1)
        kind, self.n_bytes = values.dtype.char, values.nbytes
        if not values.flags.c_contiguous or kind not in ("fd" if self.sparse else "fdBb?"):
            raise ValueError("DesignMatrix needs C-ordered floats, or dense bytes.")
        if kind == "f":
            self.singles = <const float*>address(values)
        elif kind == "d":
            self.doubles = <const double*>address(values)
        elif kind == "b":
            self.signed_bytes = <const int8_t*>address(values)
        else:
            self.unsigned_bytes = <const uint8_t*>address(values)
        if self.sparse:
            self.starts = np.ascontiguousarray(matrix.indptr, dtype=np.intp)
            if matrix.indices.dtype == np.int32:
                self.short_columns = <const int32_t*>address(matrix.indices)
            else:
                self.long_columns = <const int64_t*>address(matrix.indices)

    cdef inline Py_ssize_t start(self, Py_ssize_t i) noexcept nogil:
        return self.starts[i] if self.sparse else i * (self.width - 1)

    cdef inline double value(self, Py_ssize_t at) noexcept nogil:
        if self.doubles:
            return self.doubles[at]
        if self.singles:
            return self.singles[at]
        return <double>self.signed_bytes[at] if self.signed_bytes else self.unsigned_bytes[at]

    cdef inline Py_ssize_t column(self, Py_ssize_t at, Py_ssize_t start) noexcept nogil:
        if not self.sparse:
            return at - start
        return self.short_columns[at] if self.short_columns else self.long_columns[at]

    cdef inline int poll(self, Py_ssize_t count) except -1 nogil:
        return self.monitor.raise_if_aborted() if count % ROWS_PER_POLL == 0 else 0

    cdef inline bint aborted(self, Py_ssize_t count) noexcept nogil:
        """`poll` for the pool's threads. Their caller raises the error."""
        return count % ROWS_PER_POLL == 0 and self.monitor.aborted()

    cdef inline void prefetch_row(self, Py_ssize_t i) noexcept nogil:
        """Ask for the start of a row. The CPU follows a longer one by itself."""
        cdef Py_ssize_t at = self.start(i), line
        cdef const char* values = <const char*>(self.doubles + at) if self.doubles else NULL
        if self.singles:
            values = <const char*>(self.singles + at)
        if values:
            for line in range(4):
                prefetch(values + line * CACHE_LINE)
        if self.short_columns:
            prefetch(self.short_columns + at)
            prefetch(<const char*>(self.short_columns + at) + CACHE_LINE)

    cdef inline double dot(self, Py_ssize_t i, const double* w) noexcept nogil:
        return self.bias * w[self.width - 1] + self.stored_dot(i, w)

    cdef inline double stored_dot(self, Py_ssize_t i, const double* w) noexcept nogil:
        """Without the constant column."""
        cdef Py_ssize_t at = self.start(i), n = self.start(i + 1) - at
        if self.doubles:
            if self.short_columns:
                return sparse_dot(self.doubles + at, self.short_columns + at, w, n)
            if self.long_columns:
                return sparse_dot(self.doubles + at, self.long_columns + at, w, n)
            return dense_dot(self.doubles + at, w, n)
        if self.short_columns:
            return sparse_dot(self.singles + at, self.short_columns + at, w, n)
        if self.long_columns:
            return sparse_dot(self.singles + at, self.long_columns + at, w, n)
        if self.singles:
            return dense_dot(self.singles + at, w, n)
        if self.signed_bytes:
            return dense_dot(self.signed_bytes + at, w, n)
        return dense_dot(self.unsigned_bytes + at, w, n)

    cdef inline void add(self, Py_ssize_t i, double scale, double* w) noexcept nogil:
        cdef Py_ssize_t at = self.start(i), n = self.start(i + 1) - at
        w[self.width - 1] += scale * self.bias
        if self.doubles:
            if self.short_columns:
                sparse_add(self.doubles + at, self.short_columns + at, scale, w, n)
            elif self.long_columns:
                sparse_add(self.doubles + at, self.long_columns + at, scale, w, n)
            else:
                dense_add(self.doubles + at, scale, w, n)
        elif self.short_columns:
            sparse_add(self.singles + at, self.short_columns + at, scale, w, n)
        elif self.long_columns:
            sparse_add(self.singles + at, self.long_columns + at, scale, w, n)
        elif self.singles:
            dense_add(self.singles + at, scale, w, n)
        elif self.signed_bytes:
            dense_add(self.signed_bytes + at, scale, w, n)
        else:
            dense_add(self.unsigned_bytes + at, scale, w, n)

    cdef inline double square(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t at = self.start(i), n = self.start(i + 1) - at
        cdef double constant = self.bias * self.bias
        if self.doubles:
            return constant + dense_dot(self.doubles + at, self.doubles + at, n)
        if self.singles:
            return constant + dense_square(self.singles + at, n)
        if self.signed_bytes:
            return constant + dense_square(self.signed_bytes + at, n)
        return constant + dense_square(self.unsigned_bytes + at, n)

    def multiply(self, const Py_ssize_t[::1] index, const double[:, ::1] weights):
        """Return X[index] @ weights.T."""
        cdef Py_ssize_t k = weights.shape[0], first_output = 0
        result = np.empty((index.shape[0], k))
        cdef double* out = <double*>address(result)
        # Sparse rows read weights at random, so only one output's should be in the cache.
        cdef Product product
        product.rows, product.n_outputs, product.stride = <void*>self, 1 if self.sparse else k, k
        while out and first_output < k:
            product.index = &index[0]
            product.weights, product.out = &weights[first_output, 0], out + first_output
            self.each_row(multiply_rows, &product, index.shape[0], product.n_outputs)
            first_output += product.n_outputs
        return result

    def combine(self, const Py_ssize_t[::1] index, const double[:, ::1] scales):
        """Return scales.T @ X[index]. Rows whose scale is zero are not read."""
        cdef Combination combination = Combination.__new__(Combination)
        combination.scales = scales
        result = np.zeros((scales.shape[1], self.width))
        return combination.add_to(result, self, index, scales.shape[1] * self.mean_entries)

    def squared_norms(self):
        """The squared length of every row. It is computed once."""
        cdef Product product
        if self.norms is None:
            result = np.empty(self.n_rows)
            product.rows, product.out = <void*>self, <double*>address(result)
            self.each_row(square_rows, &product, self.n_rows, 1)
            self.norms = result
        return self.norms

    def column_counts(self):
        """How many entries each column of a sparse matrix has, up to 255."""
        result = np.zeros(self.width - 1, dtype=np.uint8)
        cdef uint8_t[::1] counts = result
        cdef Py_ssize_t at, column
        with nogil:
            for at in range(self.starts[self.n_rows]):
                column = self.column(at, 0)
                counts[column] += counts[column] < 255
        return result

    cdef int each_row(self, Body body, void* context, Py_ssize_t n, Py_ssize_t k) except -1:
        """Run a loop that reads each of n rows k times, on as many threads as that is worth."""
        with nogil:
            parallel_for(body, context, n, k * self.mean_entries + ROW_CYCLES, self.n_threads)
        return self.monitor.raise_if_aborted()


cdef struct Product:
    void* rows
    const Py_ssize_t* index
    const double* weights
    double* out
    Py_ssize_t n_outputs
    Py_ssize_t stride


cdef inline void multiply_narrow(
    Product p, const value_t* values, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Four rows at a time, so that no sum waits for its last term. The last row may repeat."""
    cdef Py_ssize_t n = (<DesignMatrix>p.rows).width - 1, j, k
    cdef const value_t* rows[4]
    cdef double sums[4]
    while first < stop:
        for k in range(4):
            rows[k] = values + p.index[min(first + k, stop - 1)] * n
            sums[k] = (<DesignMatrix>p.rows).bias * p.weights[n]
        for j in range(n):
            for k in range(4):
                sums[k] += rows[k][j] * p.weights[j]
        for k in range(4):
            p.out[min(first + k, stop - 1)] = sums[k]
        first += 4


cdef void multiply_rows(
    void* context, Py_ssize_t first, Py_ssize_t stop, int worker
) noexcept nogil:
    cdef Product p = (<Product*>context)[0]
    cdef Py_ssize_t i, m, width = (<DesignMatrix>p.rows).width
    if not (<DesignMatrix>p.rows).sparse and width <= NARROW and p.n_outputs == 1:
        if (<DesignMatrix>p.rows).doubles:
            multiply_narrow(p, (<DesignMatrix>p.rows).doubles, first, stop)
            return
        if (<DesignMatrix>p.rows).singles:
            multiply_narrow(p, (<DesignMatrix>p.rows).singles, first, stop)
            return
    for i in range(first, stop):
        if (<DesignMatrix>p.rows).aborted(i):
            return
        for m in range(p.n_outputs):
            p.out[i * p.stride + m] = (<DesignMatrix>p.rows).dot(p.index[i], p.weights + m * width)


cdef void square_rows(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Product p = (<Product*>context)[0]
    cdef Py_ssize_t i
    for i in range(first, stop):
        if (<DesignMatrix>p.rows).aborted(i):
            return
        p.out[i] = (<DesignMatrix>p.rows).square(i)
