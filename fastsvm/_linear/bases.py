"""Fewer columns that give the same optimum. Optimal weights are a combination of the rows, so
they are zero in an empty column, and lie in a space with no more dimensions than there are rows.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack, solve_triangular

from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.table import Kernel
from fastsvm._linear.compiled import loops
from fastsvm._linear.systems import FLOPS_PER_CYCLE, MAX_FACTORED
from fastsvm._runtime.arrays import Floats, Indices, Matrix

# Narrower rows have too few empty columns to be worth a search.
_LEAST_WIDTH = 200
# What a fit of one problem on the rows themselves spends on each entry, if it is an easy one.
_CYCLES_PER_ENTRY = 48
# Bytes have to be copied as floats for their products, and only this many are.
_MOST_BYTES = 25e6


def used_columns(rows: loops.DesignMatrix) -> Indices | None:
    """The columns with entries, or None if leaving the others out would gain little."""
    if not rows.sparse or rows.width < _LEAST_WIDTH:
        return None
    used = np.flatnonzero(rows.column_counts() > 0)
    return used if 0 < len(used) < 0.6 * rows.width else None


def take_columns(X: Matrix, columns: Indices) -> Matrix:
    """X[:, columns] for a list that has every column with entries. The values are not copied."""
    place = np.empty(X.shape[1], dtype=X.indices.dtype)
    place[columns] = np.arange(len(columns))
    return sp.csr_array((X.data, place[X.indices], X.indptr), shape=(X.shape[0], len(columns)))


class RowBasis:
    """An orthonormal basis of the rows' span, from the factorisation X X' = L L'.

    The rows of L are the rows' `coordinates`. The product X X' loses half of X's digits, so a
    solution in this basis is only a start, which X itself then has to confirm.
    """

    def __init__(self, rows: loops.DesignMatrix, products: Floats) -> None:
        factor, pivots, rank, _ = lapack.dpstrf(products.T, lower=True, overwrite_a=True)
        factor, pivots = np.tril(factor[:, :rank]), pivots.astype(np.intp) - 1
        self.rows, self.spanning, self.triangle = rows, pivots[:rank], factor[:rank]
        self.coordinates = np.empty(factor.shape)
        self.coordinates[pivots] = factor

    @classmethod
    def if_worthwhile(cls, rows: loops.DesignMatrix, n_outputs: int) -> "RowBasis | None":
        X, n = rows.matrix, rows.n_rows
        if rows.sparse or n > MAX_FACTORED or rows.width < 3 * n + _LEAST_WIDTH:
            return None
        if n / FLOPS_PER_CYCLE > _CYCLES_PER_ENTRY * n_outputs:
            return None
        if X.itemsize == 1:
            if X.size > _MOST_BYTES:
                return None
            X = X.astype(np.float32)
        matrix, index = (
            FormulaMatrix(Kernel("linear"), X, balanced=False, n_threads=rows.n_threads),
            np.arange(n),
        )
        evaluator = matrix.evaluator(False, rows.n_threads, rows.monitor)
        products = evaluator.block(index, index, symmetric=True)
        return cls(rows, products) if 0 < products.trace() < np.inf else None

    def reduce(self, weights: Floats) -> Floats:
        """The weights of the coordinates that give the same scores. The last stays the last."""
        scores = self.rows.multiply(self.spanning, np.ascontiguousarray(weights))
        scores -= self.rows.bias * weights[:, -1]
        reduced = solve_triangular(self.triangle, scores, lower=True, check_finite=False)
        return np.column_stack([reduced.T, weights[:, -1]])

    def expand(self, weights: Floats) -> Floats:
        """The inverse of `reduce`."""
        scales = solve_triangular(self.triangle, weights[:, :-1].T, "T", lower=True)
        expanded = self.rows.combine(self.spanning, np.ascontiguousarray(scales))
        expanded[:, -1] = weights[:, -1]
        return expanded
