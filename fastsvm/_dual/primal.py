"""The best model among the points of a solve that did not finish.

SMO lowers the dual objective, and far from the optimum that says nothing about the model. So each
point is judged as a model: w is a multiple of it, and the intercept is the best one for that w.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsvm._dual.problem import DualProblem
from fastsvm._runtime.arrays import Floats

_MULTIPLES = (1.0, 0.7, 0.5, 0.25, 0.1, 0.01)
# Half of nu-SVC's margin, in standard deviations of the products. A negative one swaps the sides.
_WIDTHS = np.outer([1, -1], 2.0 ** np.arange(-5, 3)).ravel()


class Primal(NamedTuple):
    objective: float  # At worst, given the errors.
    alpha: Floats
    intercept: float
    width: float


def best_multiple(problem: DualProblem, alpha: Floats, product: Floats, errors: Floats) -> Primal:
    """The best model along alpha, if each product is off by as much as its entry of `errors`."""
    is_free_to_shrink = problem.bound[1].any() and not _finds_its_margin(problem)
    multiples = _MULTIPLES if is_free_to_shrink else _MULTIPLES[:1]
    models = (judged(problem, t * alpha, t * product, t * errors) for t in multiples)
    return min(models, key=lambda model: model.objective)


def constant_model(problem: DualProblem) -> Primal:
    """w = 0. It is no answer for a novelty detector, which gets an objective that always loses."""
    zeros = np.zeros_like(problem.linear)
    model = judged(problem, np.zeros_like(problem.bound), zeros, zeros)
    return model if problem.bound[1].any() else model._replace(objective=math.inf)


def judged(problem: DualProblem, alpha: Floats, product: Floats, errors: Floats) -> Primal:
    if _finds_its_margin(problem):
        # nu-SVC's own objective prefers w = 0 until the very end. Take its loss at a margin of one.
        hinge = with_plain_loss(problem)
        widths = float(product.std()) * _WIDTHS if product.std() > 0 else np.ones(1)
        losses = (_least_loss(hinge, product / width, errors / abs(width)) for width in widths)
        (loss, [middle]), width = min(zip(losses, widths, strict=True))
        return Primal(loss, alpha.copy(), -middle * width, width)
    loss, middles = _least_loss(problem, product, errors)
    # An indefinite kernel must get no credit for a negative norm.
    squared_norm = abs(float(np.sum((alpha[0] - alpha[1]) * product)))
    intercept, width = -(middles[0] + middles[-1]) / 2, (middles[0] - middles[-1]) / 2
    return Primal(loss + squared_norm / 2, alpha.copy(), intercept, width)


def with_plain_loss(problem: DualProblem) -> DualProblem:
    """The machine with C in the place of nu."""
    if _finds_its_margin(problem):
        return DualProblem(np.where(problem.bound[0] > 0, -1.0, 1.0), problem.bound)
    return DualProblem(problem.linear, problem.bound, problem.epsilon)


def _finds_its_margin(problem: DualProblem) -> bool:
    return problem.n_groups == 2 and not problem.linear.any()


def _least_loss(problem: DualProblem, product: Floats, errors: Floats) -> tuple[float, list[float]]:
    """The primal objective without its norm, and each group's multiplier that minimises it."""
    sides = np.array([[1.0], [-1.0]])
    kinks = product + problem.linear + sides * problem.epsilon
    totals = np.zeros(2) if problem.totals is None else sides[:, 0] * problem.totals
    loss, middles = 0.0, []
    for parts in [[0], [1]] if problem.n_groups == 2 else [[0, 1]]:
        bound, total = problem.bound[parts], totals[parts].sum()
        # The loss is convex in the multiplier, and its slope rises by a bound at each kink.
        fall = total + bound[sides[parts, 0] < 0].sum()
        middle = _quantile(kinks[parts][bound > 0], bound[bound > 0], fall)
        slacks = np.maximum(sides[parts] * (middle - kinks[parts]) + errors, 0)
        loss += float(np.sum(bound * slacks) - middle * total)
        middles.append(middle)
    return loss if math.isfinite(loss) else math.inf, middles


def _quantile(values: Floats, weights: Floats, below: float) -> float:
    """The middle of the values that have this much weight below them."""
    order = np.argsort(values)
    ends = np.searchsorted(weights[order].cumsum(), below * np.array([1 - 1e-9, 1 + 1e-9]))
    return float(values[order[np.minimum(ends, len(order) - 1)]].mean())
