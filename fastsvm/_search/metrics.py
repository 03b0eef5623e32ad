"""The commonest metrics, since a call to scikit-learn's takes far longer than a small fit.

They keep its order of operations, so that scores tie where its own do. Any case that it would warn
of or refuse is left to it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastsvm._runtime.arrays import Floats, Indices

# From the true values and the errors.
_REGRESSION: dict[str, Callable[[Floats, Floats], Any]] = {
    "r2": lambda y, errors: 1 - np.square(errors).sum() / np.square(y - y.mean()).sum(),
    "neg_mean_squared_error": lambda y, errors: -np.square(errors).mean(),
    "neg_root_mean_squared_error": lambda y, errors: -np.sqrt(np.square(errors).mean()),
    "neg_mean_absolute_error": lambda y, errors: -np.abs(errors).mean(),
}
_CLASSIFICATION = ("accuracy", "balanced_accuracy", "f1", "f1_macro", "roc_auc")


def quick_score(metric: str, model: Any, y: Any, classes: Any) -> float | None:
    """The score of `model`, whose methods need no X, or None. A regressor has no `classes`."""
    if y.ndim != 1 or metric not in (_REGRESSION if classes is None else _CLASSIFICATION):
        return None
    if classes is None:
        predicted = model.predict(None)
        if y.shape != predicted.shape or not (y.dtype == np.float64 or y.dtype.kind in "iu"):
            return None
        with np.errstate(all="ignore"):
            score = _REGRESSION[metric](y, y - predicted)
        return float(score) if np.isfinite(score) else None
    if y.dtype != classes.dtype or (y.dtype.kind == "f" and np.any(y % 1)):
        return None
    if metric == "accuracy":
        predicted = model.predict(None)
        return np.count_nonzero(y == predicted) / len(y) if y.shape == predicted.shape else None
    members = y == classes[:, None]
    sizes = members.sum(axis=1)
    if sizes.sum() != len(y) or not sizes.all():
        return None
    if metric == "roc_auc":
        return _area(members[1], model.decision_function(None)) if len(classes) == 2 else None
    chosen = model.predict(None) == classes[:, None]
    hits = (members & chosen).sum(axis=1)
    if metric == "balanced_accuracy":
        return float((hits / sizes).mean())
    f1 = 2 * hits / (sizes + chosen.sum(axis=1))
    if metric == "f1_macro":
        return float(f1.mean())
    labels = classes.tolist()
    return float(f1[labels.index(1)]) if len(labels) == 2 and 1 in labels else None


def _area(positive: Any, values: Floats) -> float:
    """Under the ROC curve, from the trapezoids between its corners."""
    order = values.argsort(kind="stable")[::-1]
    values = values[order]
    ends: Indices = np.concatenate([values[1:] != values[:-1], [True]]).nonzero()[0]
    curve = np.zeros((2, len(ends) + 1))
    curve[1, 1:] = positive[order].cumsum()[ends]
    curve[0, 1:] = ends + 1 - curve[1, 1:]
    steps, is_corner = curve[:, 1:] - curve[:, :-1], np.ones(len(ends) + 1, bool)
    is_corner[2:-1] = (steps[:, 1:-1] != steps[:, 2:]).any(axis=0)
    false, true = curve.compress(is_corner, axis=1) / curve[:, -1:]
    return float(((false[1:] - false[:-1]) * (true[1:] + true[:-1]) / 2).sum())
