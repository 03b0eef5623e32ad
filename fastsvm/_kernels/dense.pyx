"""Kernel tiles for dense samples."""

cimport cython
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dgemm, sgemm

from fastsvm._runtime.buffer cimport reserve, round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING
from fastsvm._kernels.tiles cimport NORMS, VALUES, FormulaEvaluator, Workspace
from fastsvm._kernels.loops cimport SQUARED_DIFFERENCE, Panel, PanelRows
from fastsvm._kernels.samples cimport DenseSamples, PackedSamples, Samples

cdef Py_ssize_t LOADED_ROW_BYTES = 4 << 20


cdef class DenseEvaluator(FormulaEvaluator):
    cdef DenseSamples rows, columns
    cdef bint with_norms

    def __init__(self, kernel, rows, columns, single, n_threads, monitor):
        FormulaEvaluator.__init__(self, kernel, rows, columns, single, n_threads, monitor)
        self.columns = columns
        self.rows_per_load = min(
            max(LOADED_ROW_BYTES // (self.rows.n_features * self.itemsize), 32), self.rows_per_load
        )

    cdef int set_rows(self, Samples rows) except -1:
        self.row_samples = self.rows = rows
        return 0

    cdef bint load_rows(self, Workspace* rows) noexcept nogil:
        return self.pack(self.rows, rows)

    cdef bint pack(self, DenseSamples samples, Workspace* space) noexcept nogil:
        cdef Py_ssize_t norm_bytes = round_up(space.n, ROW_PADDING) * self.itemsize
        cdef char* norms = NULL
        if not reserve(&space.buffers[VALUES], space.n * samples.n_features * self.itemsize):
            return False
        if self.with_norms:
            if not reserve(&space.buffers[NORMS], norm_bytes):
                return False
            norms = <char*>memset(space.buffers[NORMS].data, 0, norm_bytes)
        self.loops.pack_rows(
            &samples.source, space.samples, space.n, space.buffers[VALUES].data, norms
        )
        return True


@cython.final
cdef class DirectEvaluator(DenseEvaluator):
    """Sums each term as it is written. With few features that beats BLAS, and nothing cancels."""

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        cdef Py_ssize_t d = self.columns.n_features, padded = round_up(space.n, self.loops.strip)
        if not reserve(&space.buffers[VALUES], padded * d * self.itemsize):
            return False
        space.panel = Panel(space.buffers[VALUES].data, d, padded // self.loops.strip)
        self.loops.pack_panel(&self.columns.source, space.samples, space.n, space.panel.values)
        return True

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t skipped = first * self.rows.n_features * self.itemsize
        cdef PanelRows rows = PanelRows(
            n_rows, self.loaded_rows.buffers[VALUES].data + skipped, NULL, NULL
        )
        self.loops.sum_terms(self.formula.term, &rows, &space.panel, out, stride)
        self.apply_function(space, first, n_rows, out, stride, False)
        return True


@cython.final
cdef class BlasEvaluator(DenseEvaluator):
    """Gets products from BLAS, and squared distances as |x|^2 + |z|^2 - 2 x.z.

    The caller holds BLAS to one thread. In float32, `packed` may hold all the columns to be used.
    """

    terms = ("product", "squared_difference")
    cdef public PackedSamples packed

    def __init__(self, kernel, rows, columns, single, n_threads, monitor):
        DenseEvaluator.__init__(self, kernel, rows, columns, single, n_threads, monitor)
        self.with_norms = self.formula.term == SQUARED_DIFFERENCE
        self.costs.cheap_single_rows = False
        # BLAS copies the columns for each tile, which with long rows costs more than a tall tile.
        self.tile_height = min(max(2 * self.rows.n_features, 512), 2048)

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        cdef Py_ssize_t row_bytes = self.columns.n_features * sizeof(float), first, position, c
        cdef bint in_a_run = True
        if self.packed is None:
            if not self.pack(self.columns, space):
                return False
            space.panel.values = space.buffers[VALUES].data
            return True
        if not (
            reserve(&space.buffers[NORMS], round_up(space.n, ROW_PADDING) * sizeof(float))
            and reserve(&space.buffers[VALUES], space.n * row_bytes)
        ):
            return False
        memset(space.buffers[NORMS].data, 0, round_up(space.n, ROW_PADDING) * sizeof(float))
        first = self.packed.position[space.samples[0]]
        for c in range(space.n):
            position = self.packed.position[space.samples[c]]
            (<float*>space.buffers[NORMS].data)[c] = self.packed.norms[position]
            in_a_run &= position == first + c
        space.panel.values = <void*>&self.packed.values[first, 0]
        if not in_a_run:
            space.panel.values = space.buffers[VALUES].data
            for c in range(space.n):
                memcpy(
                    space.buffers[VALUES].data + c * row_bytes,
                    &self.packed.values[self.packed.position[space.samples[c]], 0],
                    row_bytes,
                )
        return True

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef int m = n_rows, n = space.n, d = self.rows.n_features, lead = stride
        cdef char* rows = self.loaded_rows.buffers[VALUES].data + first * d * self.itemsize
        cdef void* columns = space.panel.values
        cdef double factor = -2 if self.with_norms else 1, zero = 0
        cdef float single_factor = <float>factor, single_zero = 0
        cdef Py_ssize_t r
        if self.itemsize == 4:
            sgemm(
                "T", "N", &n, &m, &d, &single_factor, <float*>columns, &d, <float*>rows, &d,
                &single_zero, <float*>out, &lead,
            )
        else:
            dgemm(
                "T", "N", &n, &m, &d, &factor, <double*>columns, &d, <double*>rows, &d,
                &zero, <double*>out, &lead,
            )
        for r in range(n_rows):  # Stale bytes in the padding could be subnormal, which is slow.
            memset(out + (r * stride + n) * self.itemsize, 0, (stride - n) * self.itemsize)
        self.apply_function(space, first, n_rows, out, stride, self.with_norms)
        return True
