"""A classifier's fit, with Platt's sigmoid for each of its scores if probabilities are wanted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fastsvm._linear.driver import LinearModel, LinearSettings, Start
from fastsvm._linear.formulations import WeightedLabels, fit_classifier, fit_labels
from fastsvm._linear.streamed import Stream
from fastsvm._runtime.arrays import Floats, Matrix
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._train.platt import N_FOLDS, Folds
from fastsvm._train.sigmoids import fit_sigmoids

# A sigmoid's B of this size gives exactly 0 or 1.
_CERTAIN = 1000.0


@dataclass(frozen=True)
class Classification:
    """One column of classes, or several columns of labels that a row has or lacks."""

    column: Callable[[int], WeightedLabels]
    n_columns: int
    loss: str
    draw_folds: Callable[[WeightedLabels], Folds] | None

    def fit(self, X: Matrix, settings: LinearSettings) -> LinearModel:
        model = self._fit(X, self.column, settings)
        if (draw_folds := self.draw_folds) is None:
            return model
        # Drawn again when needed, since every label's folds at once would be six times y.
        folds = lru_cache(1)(lambda column: draw_folds(self.column(column)))
        start = Start(model.weights, None)
        quiet = replace(settings, start=start, keep_duals=False, shows_progress=False)

        def fit_without(fold: int) -> LinearModel:
            def training_part(column: int) -> WeightedLabels:
                classes = self.column(column)
                return classes._replace(cost=classes.cost * (1 - folds(column).shares[fold]))

            return self._fit(X, training_part, quiet)

        models = [*map(fit_without, range(N_FOLDS)), model]
        sigmoids = np.empty((2, len(model.weights)))
        for output in range(len(model.weights)):
            column, own = (output, 1) if self.n_columns > 1 else (0, output)
            positive = self.column(column).labels == (own if len(model.weights) > 1 else 1)
            scores = _scores(X, np.array([each.weights[output] for each in models]), settings)
            sigmoids[:, output] = _sigmoid(scores, positive, folds(column))
        return replace(model, sigmoids=sigmoids, stop=max(each.stop for each in models))

    def _fit(
        self, X: Matrix, column: Callable[[int], WeightedLabels], settings: LinearSettings
    ) -> LinearModel:
        if self.n_columns == 1:
            return fit_classifier(X, column(0), settings, loss=self.loss)
        return fit_labels(X, column, self.n_columns, settings, loss=self.loss)


def _scores(X: Matrix, weights: Floats, settings: LinearSettings) -> Floats:
    """A row of scores for each row of weights."""
    with single_blas_thread():
        if isinstance(X, Stream):
            return X.scores(weights)
        return settings.design(X).multiply(np.arange(X.shape[0]), weights).T


def _sigmoid(scores: Floats, positive: np.ndarray, folds: Folds) -> Floats:
    sides = positive[folds.weights > 0]
    if sides.all() or not sides.any():
        return np.array([0, -_CERTAIN if sides[0] else _CERTAIN])
    span = np.array([0, len(positive)])
    return fit_sigmoids(scores, folds.shares * folds.weights, folds.copies, positive, span)[:, 0]
