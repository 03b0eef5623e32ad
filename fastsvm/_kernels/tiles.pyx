"""Evaluating K on this machine's threads, tile by tile.

K is never stored. A sweep computes it tile by tile and uses each tile while it is in the CPU
cache. Threads take tiles of columns, whose boundaries depend on the sizes alone, and each column
sums its rows in order, so results are the same for every thread count.

A subclass says how to compute a tile, in `load_rows`, `load_columns` and `fill`. Each returns
false if memory ran out.
"""

from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from fastsvm._runtime.buffer cimport require, reserve, round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING
from fastsvm._kernels.loops cimport (
    ABSOLUTE_DIFFERENCE,
    CHI_SQUARED,
    DECAY,
    IDENTITY,
    POWER,
    PRODUCT,
    SQUARED_DIFFERENCE,
    TANH,
    loops_table,
    real,
)
from fastsvm._runtime.thread_pool cimport parallel_chunks, parallel_for, threads_for

import numpy as np

from fastsvm._runtime import simd

cdef object kernel_loops = simd.load("_kernels.simd.kernel_loops")

# With entries of more cycles than this, a column of tiles takes too long to wait for Ctrl-C.
cdef double SLOW_ENTRY = 8

cdef dict TERMS = {
    "product": PRODUCT,
    "squared_difference": SQUARED_DIFFERENCE,
    "absolute_difference": ABSOLUTE_DIFFERENCE,
    "chi_squared": CHI_SQUARED,
}
cdef dict FUNCTIONS = {"identity": IDENTITY, "power": POWER, "tanh": TANH, "decay": DECAY}


cdef Formula formula_of(kernel) except *:
    return Formula(
        TERMS[kernel.term], FUNCTIONS[kernel.function], kernel.gamma, kernel.coef0, kernel.degree
    )


cdef void release(Workspace* space) noexcept:
    for index in range(N_BUFFERS):
        free(space.buffers[index].allocation)


cdef void transpose(
    const real* tile, Py_ssize_t height, Py_ssize_t width, Py_ssize_t stride, real** out,
    Py_ssize_t offset,
) noexcept nogil:
    cdef Py_ssize_t first = 0, r, c
    while first < height:  # A cache line's worth of rows at a time.
        for c in range(width):
            for r in range(first, min(first + 16, height)):
                out[c][offset + r] = tile[r * stride + c]
        first += 16


cdef struct Sweep:
    void* evaluator
    const Py_ssize_t* columns
    Py_ssize_t n, width, first_row
    TileUse use
    bint has_failed


cdef void sweep_column(void* context, Py_ssize_t offset, Py_ssize_t _, int worker) noexcept nogil:
    cdef Sweep* sweep = <Sweep*>context
    cdef Workspace* space = &(<TiledEvaluator>sweep.evaluator).workspaces[worker]
    if sweep.use.symmetric:  # The tall ones first.
        offset = round_up(sweep.n, sweep.width) - sweep.width - offset
    space.samples, space.n = sweep.columns + offset, min(sweep.width, sweep.n - offset)
    if not (<TiledEvaluator>sweep.evaluator).sweep_tile(
        space, sweep.first_row, offset, sweep.n, &sweep.use
    ):
        sweep.has_failed = True


cdef struct Projection:
    void* samples
    const Py_ssize_t* columns
    const double* direction
    double* totals


cdef void project(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Projection* on = <Projection*>context
    for k in range(first, stop):
        on.totals[k] += (<Samples>on.samples).dot(on.columns[k], on.direction)


cdef class TiledEvaluator(Evaluator):
    def __init__(self, bint single, int n_threads, Monitor monitor not None):
        self.itemsize = 4 if single else 8
        self.loops = <KernelLoops*>loops_table(kernel_loops, single)
        self.monitor = monitor
        self.workspaces = <Workspace*>calloc(n_threads, sizeof(Workspace))
        require(self.workspaces != NULL)
        self.n_threads = n_threads
        self.tile_height, self.tile_width, self.rows_per_load = 16, 256, 4096
        self.least_width, self.costs.cheap_single_rows = ROW_PADDING, True

    def __dealloc__(self):
        release(&self.loaded_rows)
        for index in range(self.n_threads):
            release(&self.workspaces[index])
        free(self.workspaces)
        free(self.fixed_columns.allocation)

    def product(self, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns, weights):
        """weights.T @ K[rows][:, columns], in float64. `weights` is a vector or a CSR matrix."""
        cdef Py_ssize_t m = rows.shape[0], n = columns.shape[0]
        cdef const double[::1] values = weights if weights.ndim == 1 else weights.data
        cdef const Py_ssize_t[::1] starts, outputs
        if weights.shape[0] != m:
            raise ValueError("There must be weights for each row.")
        totals = np.zeros((*weights.shape[1:], n))
        if not (totals.size and values.shape[0]):
            return totals
        cdef double[::1] out = totals.ravel()
        if weights.ndim == 1:
            with nogil:
                self.add_product(&rows[0], &values[0], m, &columns[0], n, &out[0], NULL)
            return totals
        starts = weights.indptr.astype(np.intp, copy=False)
        outputs = weights.indices.astype(np.intp, copy=False)
        with nogil:
            self.sweep(
                &rows[0], m, &columns[0], n,
                TileUse(NULL, &values[0], &starts[0], &outputs[0], &out[0], False),
            )
        return totals

    cdef bint load_rows(self, Workspace* rows) noexcept nogil:
        return True

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        return True

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        """Write K for the loaded rows first:first + n_rows and the space's columns."""
        return False

    cdef int compute_block(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n,
        void** out, bint symmetric,
    ) except -1 nogil:
        return self.sweep(rows, m, columns, n, TileUse(out, NULL, NULL, NULL, NULL, symmetric))

    cdef int compute_row(
        self, const Py_ssize_t* row, const Py_ssize_t* columns, Py_ssize_t n, void* out,
        bint same_columns,
    ) except -1 nogil:
        if not same_columns:
            self.fix_columns(columns, n)
        self.fill_rows(row, 1, out, round_up(n, ROW_PADDING))
        return self.monitor.raise_if_aborted()

    cdef int add_product(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t m,
        const Py_ssize_t* columns, Py_ssize_t n, double* totals, void** keep,
    ) except -1 nogil:
        return self.sweep(rows, m, columns, n, TileUse(keep, weights, NULL, NULL, totals, False))

    cdef int sweep(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n,
        TileUse use,
    ) except -1 nogil:
        cdef Sweep sweep = Sweep(<void*>self, columns, n, self.tile_width, 0, use, False)
        cdef int n_threads = threads_for(self.costs.entry * m * n, self.n_threads)
        if m == 0 or n == 0:
            return 0
        self.n_fixed = 0
        while sweep.width > self.least_width and n < 8 * sweep.width:
            sweep.width //= 2  # Leave enough tiles to share out.
        self.costs.n_entries += <double>m * n / (1 + use.symmetric)
        while sweep.first_row < m:
            self.loaded_rows.samples = rows + sweep.first_row
            self.loaded_rows.n = min(self.rows_per_load, m - sweep.first_row)
            require(self.load_rows(&self.loaded_rows))
            parallel_chunks(sweep_column, &sweep, n, sweep.width, n_threads)
            self.monitor.raise_if_aborted()
            require(not sweep.has_failed)
            sweep.first_row += self.rows_per_load
        return 0

    cdef bint sweep_tile(
        self, Workspace* space, Py_ssize_t first_row, Py_ssize_t offset, Py_ssize_t n, TileUse* use
    ) noexcept nogil:
        cdef Py_ssize_t size = self.itemsize, stride = round_up(space.n, ROW_PADDING)
        cdef Py_ssize_t start = 0, stop = self.loaded_rows.n, row, r, k
        if use.symmetric:
            stop = min(stop, offset + space.n - first_row)
        cdef Py_ssize_t height = min(self.tile_height, stop)
        cdef void** tile_rows
        if stop <= 0 or self.monitor.aborted():
            return True
        if not (
            reserve(&space.buffers[TILE], height * stride * size)
            and reserve(&space.buffers[TILE_ROWS], height * sizeof(void*))
            and self.load_columns(space)
        ):
            return False
        tile_rows = <void**>space.buffers[TILE_ROWS].data
        for r in range(height):
            tile_rows[r] = space.buffers[TILE].data + r * stride * size
        while start < stop and not (self.costs.entry > SLOW_ENTRY and self.monitor.aborted()):
            height, row = min(height, stop - start), first_row + start
            if not self.fill(space, start, height, space.buffers[TILE].data, stride):
                return False
            for r in range(height):
                if use.keep and use.keep[row + r]:
                    memcpy(<char*>use.keep[row + r] + offset * size, tile_rows[r], space.n * size)
                if use.starts:
                    for k in range(use.starts[row + r], use.starts[row + r + 1]):
                        self.loops.add_rows(
                            tile_rows + r, 0, use.weights + k, 1, space.n,
                            use.totals + use.outputs[k] * n + offset,
                        )
            if use.weights and not use.starts:
                self.loops.add_rows(
                    tile_rows, 0, use.weights + row, height, space.n, use.totals + offset
                )
            if use.symmetric and row < offset:
                self.mirror_tile(space, row, min(height, offset - row), offset, use.keep)
            start += height
        return True

    cdef void mirror_tile(
        self, Workspace* space, Py_ssize_t row, Py_ssize_t height, Py_ssize_t offset, void** keep
    ) noexcept nogil:
        cdef Py_ssize_t stride = round_up(space.n, ROW_PADDING)
        cdef char* tile = space.buffers[TILE].data
        if self.itemsize == 4:
            transpose(<float*>tile, height, space.n, stride, <float**>keep + offset, row)
        else:
            transpose(<double*>tile, height, space.n, stride, <double**>keep + offset, row)

    cdef int fix_columns(self, const Py_ssize_t* columns, Py_ssize_t n) except -1 nogil:
        """Set the columns for `fill_rows`. They hold until the next sweep."""
        cdef size_t size = n * sizeof(Py_ssize_t)
        if n == self.n_fixed and memcmp(columns, self.fixed_columns.data, size) == 0:
            return 0
        self.n_fixed = 0
        require(reserve(&self.fixed_columns, size))
        self.workspaces[0].samples = <Py_ssize_t*>memcpy(self.fixed_columns.data, columns, size)
        self.workspaces[0].n = n
        require(self.load_columns(self.workspaces))
        self.n_fixed = n
        return 0

    cdef int fill_rows(
        self, const Py_ssize_t* rows, Py_ssize_t m, void* out, Py_ssize_t stride
    ) except -1 nogil:
        self.loaded_rows.samples, self.loaded_rows.n = rows, m
        self.costs.n_entries += m * self.workspaces[0].n
        return require(
            self.load_rows(&self.loaded_rows) and self.fill(
                self.workspaces, 0, m, <char*>out, stride
            )
        )


cdef class FormulaEvaluator(TiledEvaluator):
    """A built-in kernel between two sets of samples."""

    terms = tuple(TERMS)  # Those that it can sum.

    def __init__(
        self, kernel, Samples rows not None, Samples columns not None, bint single, int n_threads,
        Monitor monitor,
    ):
        TiledEvaluator.__init__(self, single, n_threads, monitor)
        if rows.n_features != columns.n_features:
            raise ValueError("Rows and columns must have the same features.")
        if kernel.term not in self.terms:
            raise ValueError(f"{type(self).__name__} cannot compute the {kernel.name} kernel.")
        self.formula = formula_of(kernel)
        self.column_samples = columns
        self.set_rows(rows)
        self.costs.entry = (1 + rows.mean_length / 14) * self.itemsize / 4
        self.costs.cheap_products = self.sums_rows_first = kernel.is_linear
        if self.sums_rows_first:
            self.direction = np.zeros(rows.n_features)

    cdef int set_rows(self, Samples rows) except -1:
        self.row_samples = rows
        return 0

    cdef int add_product(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t m,
        const Py_ssize_t* columns, Py_ssize_t n, double* totals, void** keep,
    ) except -1 nogil:
        if keep or not self.sums_rows_first:
            return TiledEvaluator.add_product(self, rows, weights, m, columns, n, totals, keep)
        # Summing the rows first takes m + n passes over a sample instead of m * n.
        if m == 0:
            return 0
        cdef double* direction = &self.direction[0]
        cdef Projection on = Projection(<void*>self.column_samples, columns, direction, totals)
        cdef Py_ssize_t k
        for k in range(m):
            self.row_samples.add_to(rows[k], weights[k], direction)
        parallel_for(project, &on, n, self.column_samples.mean_length, self.n_threads)
        self.row_samples.clear(rows, m, direction)
        self.costs.n_entries += 8.0 * (m + n)
        return 0

    cdef void apply_function(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride,
        bint with_norms,
    ) noexcept nogil:
        cdef Py_ssize_t n = round_up(space.n, self.loops.strip), size = self.itemsize, r
        if not with_norms and n == stride:
            self.loops.apply_function(&self.formula, out, n_rows * n, 0, NULL)
            return
        for r in range(n_rows):
            self.loops.apply_function(
                &self.formula, out + r * stride * size, n,
                read(self.loaded_rows.buffers[NORMS].data, first + r, size) if with_norms else 0,
                space.buffers[NORMS].data if with_norms else NULL,
            )
