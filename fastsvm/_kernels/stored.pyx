"""Kernel tiles from a matrix in memory: of kernel values, or of the sums that they come from."""

cimport cython
from libc.string cimport memset

from fastsvm._runtime.buffer cimport reserve, round_up
from fastsvm._kernels.evaluator cimport gather
from fastsvm._kernels.tiles cimport VALUES, FormulaEvaluator, TiledEvaluator, Workspace
from fastsvm._kernels.loops cimport real
from fastsvm._runtime.threads cimport Monitor

import numpy as np

ctypedef fused stored:
    float
    double


cdef inline void convert(
    const stored* row, const Py_ssize_t* places, Py_ssize_t n, real* out
) noexcept nogil:
    for c in range(n):
        out[c] = <real>row[places[c]]


@cython.final
cdef class Store:
    """A square matrix of float32 or float64, in which sample i has row and column `places[i]`."""

    cdef const unsigned char[:, ::1] matrix
    cdef const Py_ssize_t[::1] places
    cdef Py_ssize_t itemsize

    def __init__(self, matrix, places=None):
        self.matrix, self.itemsize = matrix.view(np.uint8), matrix.itemsize
        self.places = np.arange(len(matrix), dtype=np.intp) if places is None else places

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        if not reserve(&space.buffers[VALUES], space.n * sizeof(Py_ssize_t)):
            return False
        for c in range(space.n):
            (<Py_ssize_t*>space.buffers[VALUES].data)[c] = self.places[space.samples[c]]
        return True

    cdef void read(
        self, Py_ssize_t sample, Workspace* space, Py_ssize_t size, char* out
    ) noexcept nogil:
        cdef const Py_ssize_t* columns = <Py_ssize_t*>space.buffers[VALUES].data
        cdef const void* row = &self.matrix[self.places[sample], 0]
        if size == self.itemsize:
            gather(row, columns, space.n, size, out)
        elif size == 8:
            convert(<const float*>row, columns, space.n, <double*>out)
        else:
            convert(<const double*>row, columns, space.n, <float*>out)


@cython.final
cdef class StoredEvaluator(TiledEvaluator):
    """K is in the store."""

    cdef Store store

    def __init__(self, Store store not None, bint single, int n_threads, Monitor monitor):
        TiledEvaluator.__init__(self, single, n_threads, monitor)
        self.store = store
        self.costs.entry, self.tile_height, self.tile_width = 1 if single else 2, 4, 1024

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        return self.store.load_columns(space)

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t size = self.itemsize, r
        cdef const Py_ssize_t* rows = self.loaded_rows.samples + first
        for r in range(n_rows):
            self.store.read(rows[r], space, size, out + r * stride * size)
        return True


@cython.final
cdef class TableEvaluator(FormulaEvaluator):
    """K is the kernel's function of the distances or products in the store, at any gamma."""

    cdef Store store

    def __init__(self, kernel, samples, Store store not None, bint single, n_threads, monitor):
        FormulaEvaluator.__init__(self, kernel, samples, samples, single, n_threads, monitor)
        self.store = store
        self.costs.entry, self.tile_height, self.tile_width = 3 if single else 5, 4, 1024

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        return self.store.load_columns(space)

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t size = self.itemsize, padding = round_up(
            space.n, self.loops.strip
        ) - space.n
        cdef Py_ssize_t r
        cdef char* row
        for r in range(n_rows):
            row = out + r * stride * size
            self.store.read(self.loaded_rows.samples[first + r], space, size, row)
            memset(row + space.n * size, 0, padding * size)
        self.apply_function(space, first, n_rows, out, stride, False)
        return True
