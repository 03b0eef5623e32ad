"""Reading what users pass: rows with or without column names, and SVMs inside other objects."""

import copy
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from fastsvm._runtime.arrays import Floats, dense


def read_points(X: Any, n_features: int) -> tuple[Floats, list[str]]:
    """X as an array, and the names of its columns."""
    points = check_array(X, accept_sparse=True, dtype=np.float64, input_name="X")
    if points.shape[1] != n_features:
        raise ValueError(
            f"This plot needs X with {n_features} column(s); got {points.shape[1]}. Fit the model "
            "on chosen columns, or on a projection such as PCA's."
        )
    names = getattr(X, "columns", [f"x{k + 1}" for k in range(n_features)])
    return dense(points), [str(name) for name in names]


def read_labels(y: Any, points: Floats) -> Any:
    if y is None:
        raise ValueError("This plot needs y, with a value for each row of X.")
    labels = column_or_1d(y)
    check_consistent_length(points, labels)
    return labels


def span(values: Floats, size: int) -> Floats:
    """Even steps over the values and a little beyond them."""
    low, high = values.min(), values.max()
    room = 0.08 * (high - low) or 1.0
    # The chi2 kernel and logarithms cannot take values below zero.
    return np.linspace(max(low - room, low / 2) if low >= 0 else low - room, high + room, size)


def like(X: Any, points: Floats) -> Any:
    """The points as a data frame with X's columns, if X is one."""
    return type(X)(dict(zip(X.columns, points.T, strict=True))) if hasattr(X, "columns") else points


class Model:
    """A fitted model, split into its last estimator and the steps that lead to it."""

    def __init__(self, model: Any) -> None:
        check_is_fitted(model)
        self.steps: list[Any] = []
        while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
            if isinstance(model, Pipeline):
                self.steps += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
                model = model[-1]
            else:
                model = model.best_estimator_
        if hasattr(model, "cv_results_"):
            raise ValueError("This search has no model to draw: fit it with refit=True.")
        if getattr(model, "kernel", None) == "precomputed":
            raise ValueError(
                "A precomputed kernel has no values between the rows. Pass it as a function."
            )
        if getattr(model, "_is_multilabel", False):
            raise ValueError("A plot cannot show several labels: fit a model for each.")
        self.last = model
        if getattr(model, "decision_function_shape", None) == "ovr":
            self.by_pairs = copy.copy(model).set_params(decision_function_shape="ovo")
        else:
            self.by_pairs = model

    def transform(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return X

    def is_support(self, rows: Any) -> Any:
        """Which transformed rows are support vectors. None are, unless these rows trained it."""
        svm = self.last
        found = np.zeros(np.shape(rows)[0], dtype=bool)
        if hasattr(svm, "shape_fit_") and len(found) == svm.shape_fit_[0]:
            # With a kernel function, the public attribute is empty.
            vectors = getattr(svm, "_support_rows", None)
            vectors = np.asarray(dense(svm.support_vectors_ if vectors is None else vectors))
            chosen = check_array(rows, accept_sparse="csr")[svm.support_]
            found[svm.support_] = not vectors.size or np.allclose(dense(chosen), vectors)
        return found
