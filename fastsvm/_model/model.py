"""The one record of a fitted kernel machine, for estimators, searches, commands and files."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsvm._kernels.table import Kernel
from fastsvm._model.any_width import AnyWidthExpansion
from fastsvm._model.expansion import Ballot, EmptyExpansion, Expansion, GivenExpansion, outputs
from fastsvm._model.formula import FormulaExpansion
from fastsvm._model.linear import LinearExpansion, SparseLinearExpansion
from fastsvm._model.pairs import reordered_pairs
from fastsvm._model.probability import class_probabilities, label_probabilities
from fastsvm._runtime.arrays import Floats, Indices, Matrix, dense
from fastsvm._runtime.checks import all_finite
from fastsvm._runtime.threads import Monitor

_OVERFLOW = "The decision values overflow float64: X has very large values."
_FEW_PAIRS = 45
# A sparse vector's features are repeated in the coefficients of each pair that it supports.
_MOST_SPARSE_PAIRS = 500


class KernelModel(NamedTuple):
    """f(x) = dual_coef @ k(vectors, x) + intercept, for each target or pair of classes.

    The methods that take X work on one batch of checked rows, and need a `compiled` model.
    """

    support: Indices  # The training rows that are support vectors.
    n_support: Indices  # For each class, or else one number.
    dual_coef: Floats  # A classifier's is laid out as `pairs.py` says.
    intercept: Floats
    kernel: Any = Kernel("precomputed")  # Or a function of two sets of rows.
    vectors: Any = None
    centre: Floats | None = None  # What the solver took from each row of a linear kernel.
    sigmoids: Floats | None = None  # Platt's A and B for each pair.
    has_weight: Any = None  # For each class. One without is never predicted.
    # How each problem ended, and what a pair's solution was multiplied by to put its margin at 1.
    outcomes: Any = None
    factors: Any = None
    # What a model needs to keep giving LIBSVM's answers.
    order: Indices | None = None  # The classes, in the order in which they win ties.
    like_libsvm: bool = False  # Probabilities are coupled with its early stop.
    any_width: bool = False  # Features that a row or a vector lacks are zero.
    laplace_scale: float | None = None
    density_marks: Floats | None = None
    expansion: Any = None

    def compiled(self, n_threads: int = 1) -> "KernelModel":
        """With the `expansion` that computes the sums."""
        weights, kernel = (self.dual_coef, self.n_support), self.kernel
        expansion: Expansion
        if not len(self.dual_coef):
            expansion = EmptyExpansion(*weights)
        elif callable(kernel) or kernel.name == "precomputed":
            function = partial(kernel, right=self.vectors) if callable(kernel) else None
            expansion = GivenExpansion(*weights, self.support, function)
        elif self.any_width:
            expansion = AnyWidthExpansion(self._replace(any_width=False, expansion=None))
        elif kernel.is_linear and self._has_few_outputs():
            expansion = self._linear_expansion(n_threads)
        else:
            expansion = FormulaExpansion(*weights, kernel, self.vectors, self.centre is not None)
        return self._replace(expansion=expansion)

    def coef(self) -> Matrix:
        """A linear kernel's weight of each feature, in a new row for each output."""
        expansion = self.expansion
        if not isinstance(expansion, LinearExpansion | SparseLinearExpansion):
            expansion = self._linear_expansion(1)
        return expansion.coef.copy()

    def _has_few_outputs(self) -> bool:
        """Otherwise their coefficients are larger and slower than the vectors themselves."""
        most = _MOST_SPARSE_PAIRS if sp.issparse(self.vectors) else len(self.support) // 2
        return len(self.n_support) == 1 or len(self.intercept) <= max(most, _FEW_PAIRS)

    def _linear_expansion(self, n_threads: int) -> LinearExpansion | SparseLinearExpansion:
        weights = self.dual_coef, self.n_support
        if self.centre is None and sp.issparse(self.vectors):
            return SparseLinearExpansion(*weights, self.vectors)
        return LinearExpansion(*weights, dense(self.vectors), self.centre, n_threads)

    def map_batches(
        self,
        function: Callable[[Any, int, Monitor], Any],
        X: Any,
        n_threads: int,
        take_rows: Callable[[Any, Any], Any] = operator.getitem,
        *,
        for_votes: bool = False,
    ) -> Any:
        """Join `function(batch, n_threads, monitor)` over batches of X that suit this model."""
        n, monitor = X.shape[0] if hasattr(X, "shape") else len(X), Monitor()
        size = self.expansion.batch_size(X, for_votes=for_votes) if n > 1 else 1
        with np.errstate(over="ignore", invalid="ignore"):  # `values` reports these.
            if n <= size:
                return function(X, n_threads, monitor)
            batches = (take_rows(X, slice(i, min(i + size, n))) for i in range(0, n, size))
            return np.concatenate([function(batch, n_threads, monitor) for batch in batches])

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        """A row for each output, and a column for each row of X."""
        values = self.expansion.values(X, n_threads, monitor)
        values += self.intercept[:, None]
        if not all_finite(values):
            raise ValueError(_OVERFLOW)
        return values

    def labels(
        self,
        X: Any,
        n_threads: int,
        monitor: Monitor,
        take_rows: Callable[[Any, Any], Any] = operator.getitem,
    ) -> Indices:
        """Vote on quick estimates, then on exact values for the rows that those leave open."""
        ballot = Ballot(self.intercept, self._ranks(), quick=True)
        labels = self.expansion.votes(X, ballot, n_threads, monitor)
        if len(doubtful := (labels < 0).nonzero()[0]):
            exact = ballot._replace(quick=False)
            labels[doubtful] = self.expansion.votes(
                take_rows(X, doubtful), exact, n_threads, monitor
            )
            if labels.min() < 0:
                raise ValueError(_OVERFLOW)
        return labels

    def vote(self, values: Floats) -> Indices:
        return outputs.vote_on_values(values, self._ranks(), None, 1)

    def _ranks(self) -> Indices:
        return np.arange(len(self.n_support)) if self.order is None else np.argsort(self.order)

    def probabilities(self, values: Floats, n_threads: int) -> Floats:
        assert self.sigmoids is not None
        (a, b), order = self.sigmoids, self.order
        if len(self.n_support) == 1 and len(a):  # Several labels, each with its own probability.
            return label_probabilities(values, a, b)
        has_weight = (
            np.ones(len(self.n_support), bool) if self.has_weight is None else self.has_weight
        )
        if order is None:
            return class_probabilities(values, a, b, has_weight, n_threads, self.like_libsvm)
        pairs, signs = reordered_pairs(order)
        values, a, b = values[pairs] * signs[:, None], a[pairs], b[pairs] * signs
        found = class_probabilities(values, a, b, has_weight[order], n_threads, self.like_libsvm)
        return found[:, np.argsort(order)]
