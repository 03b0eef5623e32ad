"""The one record of a fitted kernel machine, for estimators, searches, commands and files."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsvm._kernels.table import Kernel
from fastsvm._model.expansion import AnyWidthExpansion, GivenExpansion, expansion_of
from fastsvm._model.pairs import pair_weights, reordered_pairs
from fastsvm._model.pairwise import vote
from fastsvm._model.probability import class_probabilities
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.checks import all_finite
from fastsvm._runtime.threads import Monitor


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

    def compiled(self) -> "KernelModel":
        """With the `expansion` that computes the sums."""
        coef, kernel = self.dual_coef, self.kernel
        if len(coef) == 1:
            weights = coef[0]
        elif len(self.n_support) > 1:
            weights = pair_weights(coef, self.n_support)
        else:
            weights = sp.csr_array(coef.T)
        if callable(kernel) or kernel.name == "precomputed":
            function = partial(kernel, right=self.vectors) if callable(kernel) else None
            return self._replace(expansion=GivenExpansion(weights, self.support, function))
        if self.any_width:
            return self._replace(expansion=AnyWidthExpansion(kernel, self.vectors, weights))
        return self._replace(expansion=expansion_of(kernel, self.vectors, weights, self.centre))

    def map_batches(
        self,
        function: Callable[[Any, int, Monitor], Any],
        X: Any,
        n_threads: int,
        take_rows: Callable[[Any, Any], Any] = operator.getitem,
    ) -> Any:
        """Join `function(batch, n_threads, monitor)` over batches of X that suit this model."""
        n, size = X.shape[0] if hasattr(X, "shape") else len(X), self.expansion.batch_size(X)
        monitor = Monitor()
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
            raise ValueError("The decision values overflow float64: X has very large values.")
        return values

    def labels(
        self,
        X: Any,
        n_threads: int,
        monitor: Monitor,
        take_rows: Callable[[Any, Any], Any] = operator.getitem,
    ) -> Indices:
        """Vote on quick estimates, then on exact values for the rows that those leave open."""
        values, *errors = self.expansion.estimate(X, n_threads, monitor)
        values += self.intercept[:, None]
        labels = self.vote(values, *errors)
        if len(doubtful := (labels < 0).nonzero()[0]):
            labels[doubtful] = self.vote(self.values(take_rows(X, doubtful), n_threads, monitor))
        return labels

    def vote(self, values: Floats, pair_error: Any = None, row_error: Any = None) -> Indices:
        """Each row's class, or -1 where errors of these sizes could change it."""
        if pair_error is None:
            pair_error, row_error = np.zeros(len(values)), np.zeros(values.shape[1])
        if self.order is None:
            return vote(values, len(self.n_support), pair_error, row_error)
        pairs, signs = reordered_pairs(self.order)
        labels = vote(values[pairs] * signs[:, None], len(self.order), pair_error[pairs], row_error)
        return np.where(labels < 0, -1, self.order[labels])

    def probabilities(self, values: Floats, n_threads: int) -> Floats:
        assert self.sigmoids is not None
        (a, b), order = self.sigmoids, self.order
        has_weight = (
            np.ones(len(self.n_support), bool) if self.has_weight is None else self.has_weight
        )
        if order is None:
            return class_probabilities(values, a, b, has_weight, n_threads, self.like_libsvm)
        pairs, signs = reordered_pairs(order)
        values, a, b = values[pairs] * signs[:, None], a[pairs], b[pairs] * signs
        found = class_probabilities(values, a, b, has_weight[order], n_threads, self.like_libsvm)
        return found[:, np.argsort(order)]
