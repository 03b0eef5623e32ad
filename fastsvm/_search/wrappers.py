"""Looking through pipelines and target transformers to the estimator that they end in.

They are fitted by their own code, around a receiver that keeps what that estimator would get.
"""

import sys
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline


def _is_pipeline(estimator: Any) -> bool:
    """Exact types, since a subclass may fit or predict in its own way."""
    resampling = getattr(sys.modules.get("imblearn.pipeline"), "Pipeline", None)
    return type(estimator) in (Pipeline, resampling)


def unwrap(estimator: Any, depth: int = sys.maxsize) -> tuple[list[str], Any]:
    """The final estimator, at most `depth` wrappers down, and the names that lead to it."""
    names: list[str] = []
    while len(names) < depth and not hasattr(estimator, "_skl_callbacks"):
        if _is_pipeline(estimator):
            name, estimator = estimator.steps[-1]
        elif type(estimator) is TransformedTargetRegressor and estimator.regressor is not None:
            name, estimator = "regressor", estimator.regressor
        else:
            break
        names.append(name)
    return names, estimator


class Receiver(BaseEstimator):
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self.given_ = X, y, params
        return self

    def predict(self, X: Any) -> Any:
        raise TypeError("A receiver has this method only because wrappers check for it.")


class FittedWrappers:
    """`unfitted` ends in a `Receiver`, or is None if there are no wrappers."""

    def __init__(self, unfitted: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        self.layers: list[Any] = []
        self.transformers: list[Any] = []
        self.target_transformers: list[Any] = []
        self.changes_rows, self.given = False, (X, y, params)
        if unfitted is None:
            return
        layer = clone(unfitted).fit(X, y, **params)
        while not isinstance(layer, Receiver):
            self.layers.append(layer)
            if _is_pipeline(layer):
                *steps, final = (s for _, s in layer.steps if s not in (None, "passthrough"))
                # imbalanced-learn's samplers act only in a fit.
                self.transformers += [
                    s for s in steps if type(layer) is Pipeline or not hasattr(s, "fit_resample")
                ]
                self.changes_rows, layer = self.changes_rows or bool(steps), final
            else:
                self.target_transformers.insert(0, layer.transformer_)
                self.has_flat_target, layer = np.ndim(y) == 1, layer.regressor_
        self.given = layer.given_

    def transform(self, X: Any) -> Any:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def untransform(self, predictions: Any) -> Any:
        """The whole model's predictions, from those of the final estimator."""
        for transformer in self.target_transformers:
            predictions = transformer.inverse_transform(predictions.reshape(len(predictions), -1))
            if self.has_flat_target and predictions.shape[1:] == (1,):
                predictions = predictions.squeeze(axis=1)
        return predictions

    def around(self, estimator: Any) -> Any:
        """The whole fitted model that ends in this estimator."""
        for layer in map(copy, reversed(self.layers)):
            if _is_pipeline(layer):
                layer.steps = [*layer.steps[:-1], (layer.steps[-1][0], estimator)]
            else:
                layer.regressor, layer.regressor_ = clone(estimator), estimator
                if hasattr(estimator, "feature_names_in_"):
                    layer.feature_names_in_ = estimator.feature_names_in_
            estimator = layer
        return estimator


NO_WRAPPERS = FittedWrappers(None, None, None, {})
