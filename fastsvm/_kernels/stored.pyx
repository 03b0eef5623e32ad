"""Kernel tiles from a matrix in memory: of kernel values, or of the sums that they come from."""

cimport cython
from libc.string cimport memcpy, memset

from fastsvm._runtime.buffer cimport reserve, round_up
from fastsvm._kernels.evaluator cimport gather
from fastsvm._kernels.tiles cimport VALUES, TiledEvaluator, Workspace, formula_of
from fastsvm._kernels.loops cimport Formula, real
from fastsvm._runtime.prefetch cimport prefetch
from fastsvm._runtime.threads cimport Monitor

import numpy as np

cdef enum:
    CACHE_LINE = 64
    # Rows of a matrix that is larger than the CPU cache are asked for this long before their turn.
    ROWS_AHEAD = 2
    CACHED_BYTES = 4 << 20

cdef struct Columns:
    const Py_ssize_t* places
    const Py_ssize_t* lines  # In bytes.
    Py_ssize_t n_lines
    bint in_a_run

ctypedef fused stored:
    float
    double


cdef inline void convert(
    const stored* row, const Py_ssize_t* places, Py_ssize_t n, real* out
) noexcept nogil:
    for c in range(n):
        out[c] = <real>row[places[c]]


@cython.final
cdef class StoredEvaluator(TiledEvaluator):
    """Sample i has row and column `places[i]` of a square matrix of float32 or float64. It holds
    K, or with a `kernel` the sums to which that kernel's function is still to be applied.
    With `gammas`, each row has its own."""

    cdef const unsigned char[:, ::1] matrix
    cdef const Py_ssize_t[::1] places
    cdef Py_ssize_t stored_size
    cdef bint holds_sums, is_large
    cdef Formula formula
    cdef const double[::1] gammas

    def __init__(
        self, matrix, places, kernel, bint single, int n_threads, Monitor monitor, gammas=None
    ):
        TiledEvaluator.__init__(self, single, n_threads, monitor)
        self.matrix, self.stored_size, self.places = matrix.view(np.uint8), matrix.itemsize, places
        self.costs.entry, self.tile_height, self.tile_width = 1 if single else 2, 4, 1024
        self.is_large = matrix.nbytes > CACHED_BYTES
        if kernel is not None:
            self.holds_sums, self.formula, self.gammas = True, formula_of(kernel), gammas
            self.costs.entry = 3 if single else 5

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        """List the columns' places, and then the cache lines of a row that they lie in."""
        cdef Py_ssize_t n = space.n, n_lines = 0, per_line = CACHE_LINE // self.stored_size, c
        if not reserve(&space.buffers[VALUES], sizeof(Columns) + 2 * n * sizeof(Py_ssize_t)):
            return False
        cdef Columns* found = <Columns*>space.buffers[VALUES].data
        cdef Py_ssize_t* places = <Py_ssize_t*>(found + 1)
        cdef Py_ssize_t* lines = places + n
        cdef Py_ssize_t last = -per_line
        cdef bint in_a_run = True
        for c in range(n):
            places[c] = self.places[space.samples[c]]
            in_a_run &= places[c] == places[0] + c
            if not last <= places[c] < last + per_line:
                last, lines[n_lines] = places[c], places[c] * self.stored_size
                n_lines += 1
        found[0] = Columns(places, lines, n_lines if self.is_large else 0, in_a_run)
        return True

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef const Columns* found = <Columns*>space.buffers[VALUES].data
        cdef const Py_ssize_t* columns = found.places
        cdef const unsigned char* coming
        cdef Py_ssize_t k
        cdef Py_ssize_t size = self.itemsize, padded = round_up(space.n, self.loops.strip), r
        cdef const void* source
        cdef char* row
        cdef Formula formula = self.formula
        for r in range(n_rows):
            source = &self.matrix[self.places[self.loaded_rows.samples[first + r]], 0]
            row = out + r * stride * size
            if found.n_lines and first + r + ROWS_AHEAD < self.loaded_rows.n:
                k = self.loaded_rows.samples[first + r + ROWS_AHEAD]
                coming = &self.matrix[self.places[k], 0]
                for k in range(found.n_lines):
                    prefetch(coming + found.lines[k])
            if size == self.stored_size and found.in_a_run:
                memcpy(row, <const char*>source + columns[0] * size, space.n * size)
            elif size == self.stored_size:
                gather(source, columns, space.n, size, row)
            elif size == 8:
                convert(<const float*>source, columns, space.n, <double*>row)
            else:
                convert(<const double*>source, columns, space.n, <float*>row)
            if self.holds_sums:
                memset(row + space.n * size, 0, (padded - space.n) * size)
                if self.gammas is not None:
                    formula.gamma = self.gammas[self.loaded_rows.samples[first + r]]
                self.loops.apply_function(&formula, row, padded, 0, NULL)
        return True
