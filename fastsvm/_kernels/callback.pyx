"""Kernel tiles from a Python function."""

cimport cython

from fastsvm._kernels.tiles cimport TiledEvaluator, Workspace
from fastsvm._runtime.threads cimport Monitor

import numpy as np


@cython.final
cdef class CallbackEvaluator(TiledEvaluator):
    """A kernel that Python computes, as `block(rows, columns)`, on the calling thread alone."""

    cdef object callback

    def __init__(self, block, Monitor monitor):
        TiledEvaluator.__init__(self, False, 1, monitor)
        self.callback = block
        self.costs.entry, self.costs.cheap_single_rows = 50, False
        self.tile_height = self.rows_per_load = 512
        self.tile_width = self.least_width = 1024
        self.costs.needs_most_rows = True  # A call costs as much as many rows.

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t* rows = <Py_ssize_t*>self.loaded_rows.samples + first
        with gil:
            try:
                np.asarray(<double[:n_rows, :stride]><double*>out)[:, :space.n] = self.callback(
                    np.array(<Py_ssize_t[:n_rows]>rows),
                    np.array(<Py_ssize_t[:space.n]><Py_ssize_t*>space.samples),
                )
            except BaseException as error:
                self.monitor.fail(error)
        return True
