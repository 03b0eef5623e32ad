"""From a model's plain arrays to decision values, labels and probabilities.

The estimators and the command line both predict through this module.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsvm._kernels.matrices import FormulaMatrix, Kernel, KernelMatrix
from fastsvm._model.expansion import (
    Estimate,
    Expansion,
    FormulaExpansion,
    LinearExpansion,
    SparseLinearExpansion,
    StoredExpansion,
)
from fastsvm._model.pairwise import vote
from fastsvm._model.probability import class_probabilities
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.checks import all_finite
from fastsvm._runtime.threads import Monitor
from fastsvm._train.pairs import pair_index, pair_weights


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def expansion_weights(dual_coef: Floats, n_support: Indices) -> Any:
    """`dual_coef` as an `Expansion` takes it. Only a classifier has several `n_support`."""
    if len(dual_coef) == 1:
        return dual_coef[0]
    return pair_weights(dual_coef, n_support) if len(n_support) > 1 else sp.csr_array(dual_coef.T)


def build_expansion(
    kernel: Kernel, vectors: Matrix, support: Indices, weights: Any, centre: Floats | None = None
) -> Expansion:
    """A precomputed kernel reads the columns `support`, and the others use `vectors`."""
    if kernel.name == "precomputed":
        return StoredExpansion(support, weights)
    if kernel.name != "linear":
        return FormulaExpansion(kernel, vectors, weights)
    if centre is None and sp.issparse(vectors):
        return SparseLinearExpansion(vectors, weights)
    return LinearExpansion(dense(vectors), weights, centre)


def solver_centre(matrix: KernelMatrix) -> Floats | None:
    """What the solver took from every row, where that moves the intercept."""
    moves = isinstance(matrix, FormulaMatrix) and matrix.kernel.name == "linear"
    return matrix.centre if moves and matrix.is_centred else None  # type: ignore[attr-defined]


def uncentred(intercept: Floats, expansion: Any, centre: Floats) -> Floats:
    """The intercept for the original rows, from the one for the centred rows."""
    return intercept - (expansion.coef() * centre).sum(axis=1)


def widened(X: Matrix, width: int) -> Matrix:
    """X with columns of zeros added."""
    if X.shape[1] == width:
        return X
    X = sp.csr_array(X)
    return sp.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))


class AnyWidthExpansion(Expansion):
    """For LIBSVM's models, which have no feature count: whatever either side lacks is zero."""

    def __init__(self, kernel: Kernel, vectors: Matrix, weights: Any) -> None:
        super().__init__(weights)
        self.kernel, self.vectors = kernel, vectors
        self.own = self._at_width(vectors.shape[1])
        self._wider = 0, self.own

    def _at_width(self, width: int) -> Expansion:
        vectors = widened(self.vectors, width)
        return build_expansion(self.kernel, vectors, np.arange(0), self.weights)

    def _for(self, X: Matrix) -> Expansion:
        if X.shape[1] <= self.vectors.shape[1]:
            return self.own
        width, expansion = self._wider
        if width != X.shape[1]:
            expansion = self._at_width(X.shape[1])
            self._wider = X.shape[1], expansion
        return expansion

    def _padded(self, X: Matrix) -> Matrix:
        return widened(X, max(X.shape[1], self.vectors.shape[1]))

    def batch_size(self, X: Matrix) -> int:
        return self._for(X).batch_size(self._padded(X[:1]))

    def values(self, X: Matrix, n_threads: int, monitor: Monitor) -> Floats:
        return self._for(X).values(self._padded(X), n_threads, monitor)

    def estimate(self, X: Matrix, n_threads: int, monitor: Monitor) -> Estimate:
        return self._for(X).estimate(self._padded(X), n_threads, monitor)


def map_batches(
    function: Callable[[Any, int, Monitor], Any],
    X: Any,
    n_rows: int,
    size: int,
    n_threads: int,
    take_rows: Callable[[Any, Any], Any] = operator.getitem,
) -> Any:
    """Join `function(batch, n_threads, monitor)` over batches of `size` rows."""
    monitor = Monitor()
    with np.errstate(over="ignore", invalid="ignore"):  # `decision_values` reports these.
        if n_rows <= size:
            return function(X, n_threads, monitor)
        batches = (take_rows(X, slice(i, min(i + size, n_rows))) for i in range(0, n_rows, size))
        return np.concatenate([function(batch, n_threads, monitor) for batch in batches])


def decision_values(
    expansion: Expansion, intercept: Floats, X: Any, n_threads: int, monitor: Monitor
) -> Floats:
    """The values of a batch, with a row for each output."""
    values = expansion.values(X, n_threads, monitor)
    values += intercept[:, None]
    if not all_finite(values):
        raise ValueError("The decision values overflow float64: X has very large values.")
    return values


def reordered_pairs(order: Indices) -> tuple[Indices, Floats]:
    """If class i is the old class order[i]: each pair's old position, and -1 if it turned round."""
    first, second = (order[side] for side in np.triu_indices(len(order), 1))
    return pair_index(first, second, len(order)), np.where(first < second, 1.0, -1.0)


class PairVoter(NamedTuple):
    """A classifier with one output for each pair of classes."""

    expansion: Expansion
    intercept: Floats
    n_classes: int
    sign: float = 1.0  # Makes an output positive for its pair's first class.
    # The classes in the order of a LIBSVM model, if that is another. Ties go to the earliest.
    order: Indices | None = None
    take_rows: Callable[[Any, Any], Any] = operator.getitem

    def pair_values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        values = decision_values(self.expansion, self.intercept, X, n_threads, monitor)
        return values if self.sign > 0 else -values

    def labels(self, X: Any, n_threads: int, monitor: Monitor) -> Indices:
        """Vote on quick estimates, then on exact values for the rows that those leave open."""
        values, pair_error, row_error = self.expansion.estimate(X, n_threads, monitor)
        values += self.intercept[:, None]
        labels = self._vote(values if self.sign > 0 else -values, pair_error, row_error)
        if len(doubtful := (labels < 0).nonzero()[0]):
            values = self.pair_values(self.take_rows(X, doubtful), n_threads, monitor)
            labels[doubtful] = self._vote(values, pair_error, np.zeros(len(doubtful)))
        return labels if self.order is None else self.order[labels]

    def _vote(self, values: Floats, pair_error: Floats, row_error: Floats) -> Indices:
        if self.order is not None:
            pairs, signs = reordered_pairs(self.order)
            values, pair_error = values[pairs] * signs[:, None], pair_error[pairs]
        return vote(values, self.n_classes, pair_error, row_error)

    def probabilities(
        self,
        a: Floats,
        b: Floats,
        has_weight: NDArray[np.bool_],
        like_libsvm: bool,
        X: Any,
        n_threads: int,
        monitor: Monitor,
    ) -> Floats:
        """From Platt's A and B for each pair, coupled exactly or with LIBSVM's early stop."""
        values = self.pair_values(X, n_threads, monitor)
        if self.order is None:
            return class_probabilities(values, a, b, has_weight, n_threads, like_libsvm)
        pairs, signs = reordered_pairs(self.order)
        values, a, b = values[pairs] * signs[:, None], a[pairs], b[pairs] * signs
        found = class_probabilities(values, a, b, has_weight[self.order], n_threads, like_libsvm)
        return found[:, np.argsort(self.order)]
