"""The expansions of a linear kernel, whose vectors add up to coefficients for each output."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm._kernels.columns import renumbered, used_columns
from fastsvm._model.expansion import Expansion
from fastsvm._model.pairs import output_weights
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor, run_tasks

# A thread takes rows for about this many products, but enough of them for BLAS to run at speed.
_PRODUCTS_PER_PIECE, _FEWEST_ROWS = 1 << 20, 16
# BLAS starts no threads for a product this small, and limiting them takes longer than it does.
_TINY = 4096


class LinearExpansion(Expansion):
    def __init__(
        self,
        dual_coef: Floats,
        n_support: Indices,
        vectors: Floats,
        centre: Floats | None,
        n_threads: int,
    ) -> None:
        """`centre` is the solver's. The weights sum to zero only up to rounding, and large
        features would magnify the difference that any other centre makes."""
        super().__init__(dual_coef, n_support)
        self.coef = self.coefficients.sum_vectors(np.ascontiguousarray(vectors), centre, n_threads)

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        n = X.shape[0]
        if sp.issparse(X) or n * self.coef.size <= _TINY:
            return np.ascontiguousarray(self.coef @ X.T)
        values = np.empty((self.n_outputs, n))
        height = max(
            _PRODUCTS_PER_PIECE // self.coef.size, min(8 * self.n_outputs, 128), _FEWEST_ROWS
        )

        def piece(index: int, worker: int) -> None:
            rows = slice(index * height, (index + 1) * height)
            # Unlike matmul, dot lets go of the GIL for a small result too.
            values[:, rows] = np.dot(self.coef, X[rows].astype(np.float64, copy=False).T)

        with single_blas_thread():
            run_tasks(piece, -(-n // height), n_threads, monitor)
        return values


class SparseLinearExpansion(Expansion):
    """Keeps coefficients only for the features in use, in a row for each."""

    def __init__(self, dual_coef: Floats, n_support: Indices, vectors: Matrix) -> None:
        super().__init__(dual_coef, n_support)
        self.vectors, self.used = vectors, used_columns(vectors)

    @cached_property
    def by_feature(self) -> Matrix:
        weights = output_weights(self.dual_coef, self.n_support)
        # Unlike an array, a matrix narrows its indices, and so those of the product.
        weights = sp.csr_matrix((weights.data, weights.indices, weights.indptr), weights.shape)
        return sp.csr_array(renumbered(self.vectors, self.used).T.tocsr() @ weights)

    @property
    def coef(self) -> Matrix:
        coef, shape = self.by_feature.T.tocsr(), (self.n_outputs, self.vectors.shape[1])
        columns = coef.indices if self.used is None else self.used[coef.indices // 2]
        return sp.csr_array((coef.data, columns, coef.indptr), shape)

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        X, coef = renumbered(sp.csr_array(X), self.used), self.by_feature
        height = max(256, X.shape[0] // (8 * n_threads))

        def piece(index: int, worker: int) -> Floats:
            return (X[index * height : (index + 1) * height] @ coef).toarray().T

        pieces = run_tasks(piece, -(-X.shape[0] // height), n_threads, monitor)
        return np.ascontiguousarray(np.hstack(pieces))

    def _temporary_width(self, X: Any) -> int:
        return 1 if sp.issparse(X) else X.shape[1]
