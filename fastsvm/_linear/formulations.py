"""Classification and regression, posed as problems for the solvers."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.driver import LinearModel, LinearSettings, Problems, solve_all
from fastsvm._linear.streamed import Stream
from fastsvm._linear.tracker import LinearStop
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

# A target is wild if it is this many times the median of a sample of this size.
_WILD, _SAMPLED_TARGETS = 1e6, 1024


class WeightedLabels(NamedTuple):
    labels: Indices
    cost: Floats  # C times each row's weight.
    class_weight: Floats


def fit_regressor(
    X: Matrix, y: Floats, cost: Floats, settings: LinearSettings, *, squared: bool, epsilon: float
) -> LinearModel:
    """A wild target, such as a code for a missing value, would drown the other rows' loss in
    rounding. With a plain loss it pulls no harder for being further off, so it is brought in."""
    loss = loops.BoxLoss(one_sided=False, squared=squared, epsilon=epsilon)

    def solve(target: Floats) -> LinearModel:
        return solve_all(X, Problems(loss, lambda _: (target[:, None], cost)), settings)

    limit = np.inf if squared else _WILD * (_usual_size(y) + epsilon)
    if max(y.max(), -y.min()) <= limit:
        return solve(y)
    tame = y.clip(-limit, limit)
    model, wild = solve(tame), np.flatnonzero((y != tame) & (cost > 0))
    if isinstance(X, Stream):
        scores = X.scores(model.weights).T[wild]
    else:
        scores = settings.design(X).multiply(wild, model.weights)
    if (np.sign(y[wild]) * scores[:, 0] > limit / 2).any():  # The model can follow them after all.
        return solve(y)
    return replace(model, objective=model.objective + float(cost @ np.abs(y - tame)))


def _usual_size(y: Floats) -> float:
    sizes = np.abs(y[:: len(y) // _SAMPLED_TARGETS + 1])
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else np.inf


def fit_classifier(
    X: Matrix, classes: WeightedLabels, settings: LinearSettings, *, loss: str
) -> LinearModel:
    """`loss` is "hinge", "squared_hinge" or "crammer_singer"."""
    labels, cost, class_weight = classes
    if not np.bincount(labels, cost).all():
        return _fit_present_classes(X, classes, settings, loss)
    if loss != "crammer_singer":
        return _one_vs_rest(X, classes, settings, squared=loss == "squared_hinge")
    if len(class_weight) == 2:
        # The two weight vectors are -w/2 and w/2, which halves the penalty on their difference.
        model = _one_vs_rest(X, classes._replace(cost=2 * cost), settings, squared=False)
        return replace(model, objective=model.objective / 2, gap=model.gap / 2)
    posed = np.eye(len(class_weight))[labels], cost * class_weight[labels]
    joint = Problems(loops.SimplexLoss(), lambda _: posed, n_outputs=len(class_weight))
    return solve_all(X, joint, settings)


def fit_labels(
    X: Matrix,
    label: Callable[[int], WeightedLabels],
    n_labels: int,
    settings: LinearSettings,
    *,
    loss: str,
) -> LinearModel:
    """A problem of two classes for each label. One that has a single class scores 0 or 1."""
    doubling = 2 if loss == "crammer_singer" else 1  # As in `fit_classifier`.
    always = np.zeros(n_labels, dtype=bool)

    def pose(task: int) -> tuple[Floats, Floats]:
        labels, cost, class_weight = label(task)
        has_negatives, has_positives = np.bincount(labels, cost, minlength=2) > 0
        always[task] = not has_negatives
        factors = doubling * class_weight * (has_negatives and has_positives)
        return (2.0 * labels - 1)[:, None], cost * factors.take(labels)

    box = loops.BoxLoss(one_sided=True, squared=loss == "squared_hinge")
    model = solve_all(X, Problems(box, pose, n_labels), settings)
    model.weights[always, -1] = 1 / (settings.bias or 1)
    return replace(model, objective=model.objective / doubling, gap=model.gap / doubling)


def _one_vs_rest(
    X: Matrix, classes: WeightedLabels, settings: LinearSettings, *, squared: bool
) -> LinearModel:
    """Two classes make one problem. With more, a class's weight counts only in its own problem."""
    labels, cost, class_weight = classes
    n_classes = len(class_weight)

    def pose(task: int) -> tuple[Floats, Floats]:
        own = labels == (1 if n_classes == 2 else task)
        factors = class_weight[labels] if n_classes == 2 else np.where(own, class_weight[task], 1.0)
        return (2.0 * own - 1)[:, None], cost * factors

    loss = loops.BoxLoss(one_sided=True, squared=squared)
    return solve_all(X, Problems(loss, pose, 1 if n_classes == 2 else n_classes), settings)


def _fit_present_classes(
    X: Matrix, classes: WeightedLabels, settings: LinearSettings, loss: str
) -> LinearModel:
    """Fit as if the classes without weight were not there, and score them so that they lose."""
    present = np.bincount(classes.labels, classes.cost) > 0
    n_present = np.count_nonzero(present)
    if n_present > 1:
        renumbered = np.maximum(np.cumsum(present) - 1, 0)[classes.labels]
        remaining = WeightedLabels(renumbered, classes.cost, classes.class_weight[present])
        model = fit_classifier(X, remaining, settings, loss=loss)
    elif n_present and settings.bias:
        model = LinearModel(np.zeros((1, X.shape[1] + 1)), None, 0.0, 0.0, 0, LinearStop.CONVERGED)
    else:
        raise ValueError("Without an intercept, at least two classes need a positive weight.")
    known = model.weights
    if n_present == 2:
        known = np.vstack([-known, known]) / (2 if loss == "crammer_singer" else 1)
    # The mean score is never above the best one. An intercept, even where no other class has one,
    # keeps it from being equal.
    weights = np.tile(known.mean(axis=0), (len(present), 1))
    weights[:, -1] -= 1 / (settings.bias or 1)
    weights[present] = known
    if len(present) == 2:
        weights = weights[1:] - weights[:1]
    return replace(model, weights=weights, duals=None)


def steepest_slope(X: Matrix, labels: Indices, bias: float) -> float:
    """The largest size of sum_i target_i x_ij, over the features j and the one-vs-rest problems."""
    rows = loops.DesignMatrix(X, bias, Monitor())
    everything = np.arange(len(labels))
    slopes = (
        rows.combine(everything, np.where(labels == label, 1.0, -1.0)[:, None])
        for label in range(labels.max() + 1)
    )
    return max(float(np.abs(slope).max()) for slope in slopes)
