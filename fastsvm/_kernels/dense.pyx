"""Kernel tiles for dense samples.

Rows are copied one after another, and columns into a panel. Both are centred on the way. Samples
that are too long for that are taken a slice of features at a time (`slices.pxi`).
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from fastsvm._runtime.buffer cimport Buffer, require, reserve, round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING
from fastsvm._kernels.tiles cimport FIRST_OWN_BUFFER, VALUES, FormulaEvaluator, Workspace
from fastsvm._kernels.loops cimport SQUARED_DIFFERENCE, Packed, Panel, PanelRows, real
from fastsvm._kernels.samples cimport DenseSamples, RoundedSamples, Samples
from fastsvm._runtime.thread_pool cimport parallel_chunks, parallel_for, threads_for

import numpy as np

cdef Py_ssize_t LOADED_ROW_BYTES = 4 << 20
# A tile's columns should stay in the second-level cache.
cdef Py_ssize_t PANEL_BYTES = 512 << 10
# Samples are sliced if they are longer than the first, or have the second many features and more
# features than there are columns.
cdef Py_ssize_t LONGEST_ROW_BYTES = 16 << 10, WIDE_FEATURES = 1024
# From this many features, the columns of a block are too slow to fetch for one row at a time.
cdef Py_ssize_t LONG_ROW = 80
# A wide problem needs most of K, and up to this size K costs less than repeated passes over X.
cdef Py_ssize_t MOST_WIDE_ROWS = 4096

cdef enum:
    GROUP = FIRST_OWN_BUFFER  # Columns on their way into a panel.
    PARTS

cdef enum:
    GROUP_SIZE = 16
    SPARE_ROWS = 5  # `multiply` may read this many rows past the last.


cdef class DenseEvaluator(FormulaEvaluator):
    cdef DenseSamples rows, columns
    cdef bint multiplies, with_norms, is_rounded, is_sliced
    cdef Py_ssize_t n_lines, strip
    # The solver asks for product after product with the same columns. From the second on they stay
    # packed in `kept`. `last` has those columns, then for each tile whether it is packed yet.
    cdef Buffer last
    cdef unsigned char[::1] kept
    cdef Py_ssize_t n_last, kept_bytes
    cdef const Py_ssize_t* kept_columns  # Null outside such a product.

    def __init__(self, kernel, rows, columns, single, n_threads, monitor):
        self.is_rounded = isinstance(columns, RoundedSamples)
        if self.is_rounded and not (single and self.multiplies):
            raise ValueError("Rounded samples can only be multiplied, and in float32.")
        FormulaEvaluator.__init__(self, kernel, rows, columns, single, n_threads, monitor)
        cdef Py_ssize_t d = self.rows.n_features
        self.columns, self.n_lines = columns, (d + 1) // 2 if self.is_rounded else d
        self.with_norms = self.multiplies and self.formula.term == SQUARED_DIFFERENCE
        self.strip = self.loops.product_strip if self.multiplies else self.loops.strip
        cdef Py_ssize_t row_bytes = self.n_lines * self.itemsize
        cdef bint is_wide = d >= max(WIDE_FEATURES, self.columns.n_samples)
        self.is_sliced = not self.is_rounded and (is_wide or row_bytes > LONGEST_ROW_BYTES)
        self.costs.entry = (1 + self.n_lines / 14.0) * self.itemsize / 4
        self.costs.cheap_single_rows = not (self.is_sliced or self.multiplies and d >= LONG_ROW)
        if is_wide and self.columns.n_samples <= MOST_WIDE_ROWS:
            self.costs.needs_most_rows, self.costs.cheap_products = True, False
        if self.is_sliced:
            self.tile_height = SLICED_TILE_BYTES // self.itemsize
            self.tile_width = self.least_width = self.tile_height
            return
        self.rows_per_load = min(max(LOADED_ROW_BYTES // row_bytes, 32), self.rows_per_load)
        if self.multiplies:
            self.tile_height = 48
        if self.tile_width * row_bytes > PANEL_BYTES:
            self.tile_width = ROW_PADDING

    def __dealloc__(self):
        free(self.last.allocation)
        if self.kept_bytes and self.columns is not None:
            self.columns.spare_bytes += self.kept_bytes

    cdef int set_rows(self, Samples rows) except -1:
        if isinstance(rows, RoundedSamples) != self.is_rounded:
            raise ValueError("Rows and columns must both be rounded, or neither.")
        self.row_samples = self.rows = rows
        return 0

    cdef inline Py_ssize_t packed_bytes(self, Py_ssize_t n, Py_ssize_t n_lines) noexcept nogil:
        return round_up(n * (n_lines + 2) * self.itemsize, 64)

    cdef inline Packed packed_at(
        self, char* room, Py_ssize_t n, Py_ssize_t capacity, Py_ssize_t n_lines
    ) noexcept nogil:
        """For n samples, in room for the `packed_bytes` of `capacity`."""
        cdef Packed packed = Packed(room, NULL, NULL, n, n_lines)
        if self.with_norms:
            packed.norms = room + capacity * n_lines * self.itemsize
        if self.is_rounded:
            packed.scales = <float*>room + capacity * (n_lines + 1)
        return packed

    cdef inline Packed part_of(self, Packed whole, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        whole.values, whole.n = <char*>whole.values + first * whole.n_lines * self.itemsize, n
        if whole.norms:
            whole.norms = <char*>whole.norms + first * self.itemsize
        if whole.scales:
            whole.scales += first
        return whole

    cdef inline void clear_rows(self, Packed rows, Py_ssize_t n) noexcept nogil:
        """Zero n rows after the last. Stale bytes could be subnormal, which is slow."""
        memset(self.part_of(rows, rows.n, n).values, 0, n * rows.n_lines * self.itemsize)

    cdef void pack_panel(
        self, const Py_ssize_t* samples, Py_ssize_t feature, Packed panel, char* group_room
    ) noexcept nogil:
        """Fill a panel from this feature on, and pad its last strip with zeros."""
        cdef Py_ssize_t size = self.itemsize, padded = round_up(panel.n, self.strip), first = 0
        cdef Py_ssize_t height = min(GROUP_SIZE, self.strip), lane
        cdef Packed group = self.part_of(panel, panel.n, padded - panel.n)
        if group.n:
            self.clear_rows(self.part_of(panel, padded - self.strip, 0), self.strip)
            if group.norms:
                memset(group.norms, 0, group.n * size)
            if group.scales:
                memset(group.scales, 0, group.n * sizeof(float))
        while first < panel.n:
            group = self.part_of(panel, first, min(height, panel.n - first))
            group.values, lane = group_room, first % self.strip
            self.columns.pack(samples + first, feature, group, size == 4)
            self.clear_rows(group, -group.n & 3)
            self.loops.transpose(
                group_room, round_up(group.n, 4), panel.n_lines,
                <char*>panel.values + ((first - lane) * panel.n_lines + lane) * size, self.strip,
            )
            first += height

    cdef void sum_terms(
        self, Packed rows, Packed columns, Py_ssize_t first, bint adds, char* out, Py_ssize_t stride
    ) noexcept nogil:
        """The columns before `first` may be left out."""
        cdef PanelRows terms = PanelRows(rows.n, rows.values, NULL, NULL)
        cdef Panel panel = Panel(columns.values, rows.n_lines, (columns.n - 1) // self.strip + 1)
        if self.multiplies:
            self.loops.multiply(&rows, &columns, first, adds, out, stride)
        else:
            self.loops.sum_terms(self.formula.term, &terms, &panel, adds, out, stride)

    cdef bint load_rows(self, Workspace* rows) noexcept nogil:
        cdef Py_ssize_t capacity = rows.n + SPARE_ROWS, d = self.n_lines
        if self.is_sliced:
            return True
        if not reserve(&rows.buffers[VALUES], self.packed_bytes(capacity, d)):
            return False
        rows.packed = self.packed_at(rows.buffers[VALUES].data, rows.n, capacity, d)
        if self.multiplies and rows.n > 2:
            self.clear_rows(rows.packed, SPARE_ROWS)
        parallel_for(pack_rows, <void*>self, rows.n, 10 + self.rows.n_features, self.n_threads)
        return True

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        cdef Py_ssize_t capacity = round_up(space.n, ROW_PADDING), d = self.n_lines, offset
        cdef char* room
        cdef char* flag
        cdef bint is_packed = False
        if self.is_sliced:
            return True
        if not reserve(&space.buffers[GROUP], GROUP_SIZE * d * self.itemsize):
            return False
        if self.kept_columns:
            offset = space.samples - self.kept_columns
            room = <char*>round_up(<Py_ssize_t>&self.kept[0], 64) + self.packed_bytes(offset, d)
            flag = self.last.data + self.n_last * sizeof(Py_ssize_t) + offset // ROW_PADDING
            is_packed, flag[0] = flag[0], True
        elif reserve(&space.buffers[VALUES], self.packed_bytes(capacity, d)):
            room = space.buffers[VALUES].data
        else:
            return False
        space.packed = self.packed_at(room, space.n, capacity, d)
        if not is_packed:
            self.pack_panel(space.samples, 0, space.packed, space.buffers[GROUP].data)
        return True

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t size = self.itemsize, n_padding = -space.n & (self.loops.strip - 1), r
        if not self.is_sliced:
            self.sum_terms(
                self.part_of(self.loaded_rows.packed, first, n_rows), space.packed, 0, False, out,
                stride,
            )
        elif not sum_slices(self, space, self.loaded_rows.samples + first, n_rows, out, stride):
            return False
        for r in range(n_rows if n_padding and (self.multiplies or self.is_sliced) else 0):
            memset(out + (r * stride + space.n) * size, 0, n_padding * size)
        self.apply_function(space, first, n_rows, out, stride, False)
        return True

    cdef int add_product(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t m,
        const Py_ssize_t* columns, Py_ssize_t n, double* totals, void** keep,
    ) except -1 nogil:
        if m and n > self.tile_width and not (self.is_sliced or self.sums_rows_first):
            if self.is_repeat(columns, n) and self.make_room(round_up(n, ROW_PADDING)):
                self.kept_columns = columns
        try:
            return FormulaEvaluator.add_product(self, rows, weights, m, columns, n, totals, keep)
        finally:
            self.kept_columns = NULL

    cdef int is_repeat(self, const Py_ssize_t* columns, Py_ssize_t n) except -1 nogil:
        cdef size_t size = n * sizeof(Py_ssize_t), n_flags = n // ROW_PADDING + 1
        if n == self.n_last and memcmp(columns, self.last.data, size) == 0:
            return True
        self.n_last = 0
        require(reserve(&self.last, size + n_flags))
        memcpy(self.last.data, columns, size)
        memset(self.last.data + size, 0, n_flags)
        self.n_last = n
        return False

    cdef int make_room(self, Py_ssize_t n) except -1 nogil:
        """Whether n columns can be kept. All evaluators of some samples share one allowance."""
        cdef Py_ssize_t n_bytes = self.packed_bytes(n, self.n_lines) + 64
        if self.kept_bytes < n_bytes <= self.kept_bytes + self.columns.spare_bytes:
            with gil:  # NumPy asks for huge pages, which take fewer faults to touch first.
                self.kept = np.empty(n_bytes, dtype=np.uint8)
                self.columns.spare_bytes -= n_bytes - self.kept_bytes
                self.kept_bytes = n_bytes
        return n_bytes <= self.kept_bytes


cdef void pack_rows(void* evaluator, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Workspace* rows = &(<DenseEvaluator>evaluator).loaded_rows
    cdef Packed part = (<DenseEvaluator>evaluator).part_of(rows.packed, first, stop - first)
    cdef bint single = (<DenseEvaluator>evaluator).itemsize == 4
    (<DenseEvaluator>evaluator).rows.pack(rows.samples + first, 0, part, single)


include "slices.pxi"


@cython.final
cdef class DirectEvaluator(DenseEvaluator):
    """Sums each term as it is written, so that nothing cancels."""


@cython.final
cdef class ProductEvaluator(DenseEvaluator):
    """Multiplies rows by columns, and gets squared distances as |x|^2 + |z|^2 - 2 x.z.

    Both may be `RoundedSamples`, in float32. Rounding the samples, unlike rounding the entries,
    leaves K positive semidefinite.
    """

    terms = ("product", "squared_difference")

    def __cinit__(self):
        self.multiplies = True
