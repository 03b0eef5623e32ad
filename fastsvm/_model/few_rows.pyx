"""Decision values for a few queries, against support vectors that are laid out once."""

cimport cython
from libc.stdlib cimport free

from fastsvm._runtime.buffer cimport Buffer, require, reserve, round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING
from fastsvm._kernels.tiles cimport FormulaEvaluator
from fastsvm._kernels.samples cimport Samples
from fastsvm._model.weights cimport OutputWeights

import numpy as np

cdef enum:
    MOST_QUERIES = 32

FEW = MOST_QUERIES


@cython.final
cdef class FewRows:
    """Serves one thread at a time."""

    cdef FormulaEvaluator tiles
    cdef OutputWeights weights
    cdef Buffer kernel_rows

    def __init__(self, FormulaEvaluator tiles not None, OutputWeights weights not None):
        """`tiles` is in float64, with the support vectors as its columns."""
        cdef const Py_ssize_t[::1] columns = np.arange(
            tiles.column_samples.n_samples, dtype=np.intp
        )
        if tiles.itemsize != 8 or columns.shape[0] < max(weights.width, 1):
            raise ValueError(
                "The TiledEvaluator must be in float64, with a column for each weight."
            )
        self.tiles, self.weights = tiles, weights
        tiles.fix_columns(&columns[0], columns.shape[0])

    def __dealloc__(self):
        free(self.kernel_rows.allocation)

    def values(self, Samples queries not None):
        """A row for each output and a column for each query."""
        cdef Py_ssize_t m = queries.n_samples, stride = round_up(self.tiles.n_fixed, ROW_PADDING)
        cdef Py_ssize_t rows[MOST_QUERIES]
        cdef Py_ssize_t r
        if not 0 < m <= MOST_QUERIES or queries.n_features != self.tiles.column_samples.n_features:
            raise ValueError("The queries have the wrong shape.")
        values = np.empty((self.weights.n_outputs, m))
        cdef double[:, ::1] out = values
        require(reserve(&self.kernel_rows, m * stride * sizeof(double)))
        cdef double* kernel = <double*>self.kernel_rows.data
        self.tiles.set_rows(queries)
        with nogil:
            for r in range(m):
                rows[r] = r
            self.tiles.fill_rows(rows, m, kernel, stride)
            for r in range(m):
                self.weights.weigh(kernel + r * stride, False, &out[0, r], m)
        self.tiles.set_rows(self.tiles.column_samples)  # Let go of the caller's data.
        return values
