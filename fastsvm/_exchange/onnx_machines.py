"""What each of our estimators computes, as an ONNX formula in float64.

ONNX's own SVM operators work in float32, which is too coarse for a one-class boundary or for the
large, cancelling coefficients of a Nystroem model, and they lack SVDD and several targets.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor

from fastsvm._estimators.kernel_machine import KernelMachine
from fastsvm._estimators.novelty import SVDD
from fastsvm._exchange.onnx_graph import Tensor, side_by_side
from fastsvm._kernels.table import Kernel
from fastsvm._model.pairs import pair_index
from fastsvm._runtime.arrays import Floats, dense

_MOST_BYTES = 2**31  # Protobuf's limit for a whole graph.
_LEAST_PROBABILITY = 1e-7  # As in `_model/coupling.pyx`.
_OF_PRODUCTS = {
    "linear": lambda products, k: products,
    "poly": lambda products, k: (k.gamma * products + k.coef0) ** k.degree,
    "sigmoid": lambda products, k: Tensor("Tanh", k.gamma * products + k.coef0),
}


class Answers(NamedTuple):
    """A model's results. All but `labels` have a row for each row of X, and one column or more."""

    values: Tensor | None  # Of `decision_function`, or of a regressor's `predict`.
    labels: Tensor | None = None
    probabilities: Tensor | None = None


def labels_at(classes: Any, places: Tensor) -> Tensor:
    is_text = isinstance(classes[0], str)
    return Tensor("Gather", classes.astype(object if is_text else np.int64), places.cast(np.int64))


def winners(classes: Any, scores: Tensor, threshold: float = 0.0) -> Tensor:
    """From a score for each class, or for the second of two."""
    is_binary = len(classes) == 2
    return labels_at(classes, scores.above(threshold).take(0) if is_binary else scores.argmax())


def sigmoid(log_odds: Tensor) -> Tensor:
    """ONNX Runtime's own rounds small results to zero, which would upset their shares."""
    return (1 + Tensor("Exp", Tensor("Min", 0 - log_odds, np.array(700.0)))) ** -1


def _never_certain(chances: Tensor) -> Tensor:
    return Tensor("Clip", chances, np.array(_LEAST_PROBABILITY), np.array(1 - _LEAST_PROBABILITY))


def normalised(scores: Tensor, n_classes: int) -> Tensor:
    """From a probability for each class, or for the second of two. Zeros give equal shares."""
    if n_classes == 2:
        return side_by_side([1 - scores, scores])
    scores += 1 - scores.sum(1).above(0)
    return scores / scores.sum(1)


def _constant_rows(rows: Any) -> Floats:
    if 8 * rows.shape[0] * rows.shape[1] >= _MOST_BYTES:
        raise ValueError(f"An ONNX file is dense and under 2 GiB, and cannot hold {rows.shape}.")
    return dense(rows).astype(np.float64)


def _kernel_values(kernel: Any, X: Tensor, vectors: Any) -> Tensor:
    if callable(kernel) or kernel.name not in (*_OF_PRODUCTS, "rbf"):
        name = "a kernel function" if callable(kernel) else f"the {kernel.name} kernel"
        raise ValueError(f"to_onnx cannot export {name}, only {', '.join(_OF_PRODUCTS)} and rbf.")
    vectors = _constant_rows(vectors)
    if kernel.name != "rbf":
        return _OF_PRODUCTS[kernel.name](X @ vectors.T, kernel)
    centre = vectors.sum(axis=0) / max(len(vectors), 1)  # An offset would cancel in the distances.
    X, vectors = X - centre, vectors - centre
    closeness = X @ (2 * vectors.T) - (X * X).sum(1) - np.square(vectors).sum(axis=1)
    return Tensor("Exp", kernel.gamma * closeness)


def _sums(model: Any, X: Tensor, vectors: slice) -> Tensor:
    """A column for each row of `dual_coef`, summed over these support vectors."""
    coef, name = model.dual_coef[:, vectors], getattr(model.kernel, "name", None)
    if name == "precomputed":
        return X.take(model.support[vectors]) @ coef.T
    if name == "linear":
        return X @ (_constant_rows(model.vectors[vectors]).T @ coef.T)
    return _kernel_values(model.kernel, X, model.vectors[vectors]) @ coef.T


def _coupled(model: Any, values: Tensor) -> Tensor:
    """`_model/coupling.pyx`'s (Q + 1) p = 1, by elimination, which needs no test of convergence."""
    (a, b), n_classes = model.sigmoids, len(model.n_support)
    first_wins = _never_certain(sigmoid(-a * values - b))
    kept = np.flatnonzero(model.has_weight)
    k, own, other = len(kept), kept[:, None], kept
    pairs = np.where(own == other, 0, pair_index(own, other, n_classes))
    wins = first_wins.take(pairs) * np.sign(other - own) + (other < own)
    losses = Tensor("Transpose", wins, perm=[0, 2, 1])
    matrix = (losses * losses).sum(2) * np.eye(k) - wins * losses + 1
    system = matrix @ np.eye(k, k + 1) + (np.arange(k + 1) == k)
    for i, unit in enumerate(np.eye(k)):
        row = system.take([i])
        system -= (system.take([i], axis=2) - unit[:, None]) * (row / row.take([i], axis=2))
    found = system.take(k, axis=2)
    return found / found.sum(1) @ np.eye(n_classes)[kept]


def _pairwise_classifier(estimator: Any, model: Any, X: Tensor) -> Answers:
    k, ends = len(model.n_support), model.n_support.cumsum()
    by_class = side_by_side(
        [_sums(model, X, slice(e - n, e)) for n, e in zip(model.n_support, ends, strict=True)]
    )
    i, j = np.triu_indices(k, 1)
    values = by_class.take(i * (k - 1) + j - 1) + by_class.take(j * (k - 1) + i) + model.intercept
    own = np.arange(k)[:, None]
    other = np.arange(k - 1) + (np.arange(k - 1) >= own)
    pairs, signs = pair_index(own, other, k), np.sign(other - own)
    votes = (values.above(0).take(pairs) * signs + (signs < 0)).sum(2, keepdims=False)
    leads = (values.take(pairs) * signs).sum(2, keepdims=False)
    scores = votes + leads / (3 * (Tensor("Abs", leads) + 1))
    order = np.arange(k) if model.order is None else model.order
    places = (scores if estimator.break_ties and k > 2 else votes).take(order).argmax()
    shown = (
        -1 * values if k == 2 else scores if estimator.decision_function_shape == "ovr" else values
    )
    has_probability = hasattr(estimator, "predict_proba") and model.sigmoids is not None
    labels = labels_at(estimator.classes_[order], places)
    return Answers(shown, labels, _coupled(model, values) if has_probability else None)


def _scoring_classifier(estimator: Any, scores: Tensor) -> Answers:
    """One with a score, and perhaps a sigmoid, for each label or class."""
    chances = None
    if hasattr(estimator, "predict_proba") and len(getattr(estimator, "probA_", ())):
        chances = sigmoid(-estimator.probA_ * scores - estimator.probB_)
        chances = _never_certain(chances) if isinstance(estimator, KernelMachine) else chances
    if getattr(estimator, "_is_multilabel", False):
        return Answers(scores, scores.above(0).cast(np.int64), chances)
    labels = winners(estimator.classes_, scores)
    return Answers(scores, labels, chances and normalised(chances, len(estimator.classes_)))


def _kernel_machine(estimator: Any, X: Tensor) -> Answers:
    model = estimator._fitted_model()
    if is_classifier(estimator) and not estimator._is_multilabel:
        return _pairwise_classifier(estimator, model, X)
    values = _sums(model, X, slice(None)) + model.intercept
    if is_regressor(estimator):
        return Answers(values)
    if is_classifier(estimator):
        return _scoring_classifier(estimator, values)
    if isinstance(estimator, SVDD) and model.kernel.is_linear:
        differences = X - dense(model.coef())
        values = -estimator.offset_[0] - (differences * differences).sum(1)
    elif isinstance(estimator, SVDD):
        of_products = _OF_PRODUCTS.get(model.kernel.name)
        values = 2 * values - (of_products((X * X).sum(1), model.kernel) if of_products else 1)
    return Answers(values, labels_at(np.array([1, -1]), (0 - values).above(0).take(0)))


def machine_answers(estimator: Any, X: Tensor) -> Answers:
    if isinstance(estimator, KernelMachine):
        return _kernel_machine(estimator, X)
    if hasattr(estimator, "landmarks_"):
        kernel = estimator._kernel
        if not callable(kernel):
            kernel = Kernel(kernel, estimator._gamma, estimator._degree, estimator._coef0)
        X, coef = _kernel_values(kernel, X, estimator.landmarks_), estimator.dual_coef_
    else:
        coef = _constant_rows(estimator.coef_.reshape(-1, estimator.n_features_in_))
    values = X @ coef.T + estimator.intercept_
    return _scoring_classifier(estimator, values) if is_classifier(estimator) else Answers(values)
