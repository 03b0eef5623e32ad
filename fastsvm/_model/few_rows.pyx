"""Kernel values for a few queries, against support vectors that are laid out once."""

cimport cython

from fastsvm._kernels.evaluator cimport ROW_PADDING
from fastsvm._kernels.samples cimport Samples
from fastsvm._kernels.tiles cimport FormulaEvaluator
from fastsvm._runtime.buffer cimport round_up

import numpy as np

cdef enum:
    MOST_QUERIES = 32

FEW = MOST_QUERIES


@cython.final
cdef class FewRows:
    """Serves one thread at a time."""

    cdef FormulaEvaluator tiles

    def __init__(self, FormulaEvaluator tiles not None):
        """`tiles` is in float64, with the support vectors as its columns."""
        cdef const Py_ssize_t[::1] columns = np.arange(
            tiles.column_samples.n_samples, dtype=np.intp
        )
        if tiles.itemsize != 8 or not columns.shape[0]:
            raise ValueError("The evaluator must be in float64, with at least one column.")
        self.tiles = tiles
        tiles.fix_columns(&columns[0], columns.shape[0])

    def kernel(self, Samples queries not None):
        """A row for each query, which ends in padding."""
        cdef Py_ssize_t m = queries.n_samples, r
        cdef Py_ssize_t rows[MOST_QUERIES]
        if not 0 < m <= MOST_QUERIES or queries.n_features != self.tiles.column_samples.n_features:
            raise ValueError("The queries have the wrong shape.")
        kernel = np.empty((m, round_up(self.tiles.n_fixed, ROW_PADDING)))
        cdef double[:, ::1] out = kernel
        self.tiles.set_rows(queries)
        with nogil:
            for r in range(m):
                rows[r] = r
            self.tiles.fill_rows(rows, m, &out[0, 0], out.shape[1])
            self.tiles.monitor.raise_if_aborted()
        self.tiles.set_rows(self.tiles.column_samples)  # Let go of the caller's data.
        return kernel
