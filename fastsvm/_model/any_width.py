"""LIBSVM's models, which have no feature count: whatever a row or a vector lacks is zero."""

from typing import Any

import scipy.sparse as sp

from fastsvm._model.expansion import Ballot, Expansion
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor


def _widened(X: Matrix, width: int) -> Matrix:
    if X.shape[1] >= width:
        return X
    X = sp.csr_array(X)
    return sp.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))


class AnyWidthExpansion(Expansion):
    def __init__(self, model: Any) -> None:
        """`model` is the `KernelModel` for rows as wide as its vectors."""
        super().__init__(model.dual_coef, model.n_support)
        self.model, self.width = model, model.vectors.shape[1]
        self._own = model.compiled().expansion
        self._wider = 0, self._own

    def batch_size(self, X: Matrix, *, for_votes: bool = False) -> int:
        return self._for(X).batch_size(_widened(X[:1], self.width), for_votes=for_votes)

    def values(self, X: Matrix, n_threads: int, monitor: Monitor) -> Floats:
        return self._for(X).values(_widened(X, self.width), n_threads, monitor)

    def votes(self, X: Matrix, ballot: Ballot, n_threads: int, monitor: Monitor) -> Indices:
        return self._for(X).votes(_widened(X, self.width), ballot, n_threads, monitor)

    def _for(self, X: Matrix) -> Expansion:
        if X.shape[1] <= self.width:
            return self._own
        width, expansion = self._wider
        if width != X.shape[1]:
            vectors = _widened(self.model.vectors, X.shape[1])
            expansion = self.model._replace(vectors=vectors).compiled().expansion
            self._wider = X.shape[1], expansion
        return expansion
