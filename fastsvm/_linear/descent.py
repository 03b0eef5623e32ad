"""Dual coordinate descent with shrinking.

Hsieh, Chang, Lin, Keerthi and Sundararajan (2008); for Crammer and Singer's loss, Keerthi,
Sundararajan, Chang, Hsieh and Lin (2008).
"""

import math

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Problem
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats

# What the rows have in common, such as the constant column, makes an exact step too short.
RELAXATION = 1.4
# A row is set aside when its distance from a kink exceeds this many typical moves of a score.
_BAND = 0.5
# Rows set aside are looked at again each time the loss gap of the others falls by this factor.
_RECHECK = 3e-3
# The cost of one turn of the loop in Python, in cycles.
SWEEP_OVERHEAD = 2e4


class _Forecast:
    """Extrapolates the fall of the loss gap, to tell when descent is crawling."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.least = self.least_then = math.inf
        self.passes_then, self.next_look = 0.0, 1.0

    def too_slow(self, passes: float, loss_gap: float, goal: float) -> bool:
        self.least = max(min(self.least, loss_gap), goal)
        if passes < self.next_look:
            return False
        if passes > self.patience or not 0 < goal <= self.least < math.inf:
            return True
        rate = math.log(self.least_then / self.least) / (passes - self.passes_then)
        self.least_then, self.passes_then = self.least, passes
        self.next_look = max(passes + 2, 1.5 * passes)
        # The loss gap is noisy, so a forecast counts only once there is something to lose.
        behind = math.log(self.least / goal) > max(rate, 0.0) * self.patience
        return behind and passes > self.patience / 8


def descend(
    problem: Problem, terms: loops.Terms, tracker: Tracker, patience: float, seed: int
) -> Floats | None:
    """Improve `terms.alpha` in place. Return None if the fit is over, and otherwise its weights.

    Descent gives up once it looks to need more than `patience` further passes over all the rows.
    An iteration is the work of one such pass.
    """
    loss, n_rows, forecast = problem.loss, len(problem.index), _Forecast(patience)
    weights, band = problem.dual_weights(terms), math.inf
    first_iter, passes, giving_up = tracker.n_iter, 0.0, False
    while True:
        problem.score(terms, weights)
        objective, loss_gap = problem.certificate(terms, weights, weights)
        if tracker.certify(weights, objective, loss_gap):
            return None
        if giving_up:
            return weights
        if band == math.inf and terms.alpha.any():
            band = math.sqrt(loss_gap / problem.cost.sum())
        order = np.flatnonzero(loss.kink_distance(terms) <= band)
        dual, recheck_at = objective - loss_gap, _RECHECK * loss_gap
        while True:
            seed += 1
            loops.shuffle(order, seed)
            sweep = loss.sweep(problem.rows, terms, order, weights, band, RELAXATION)
            passes += (len(order) + SWEEP_OVERHEAD / problem.rows.mean_entries) / n_rows
            tracker.n_iter = min(first_iter + math.ceil(passes), tracker.n_iter + 1)
            order = order[: sweep["n_kept"]]
            band = _BAND * math.sqrt(sweep["squared_moves"] / max(sweep["n_moved"], 1))
            dual, loss_gap = dual + sweep["gain"], sweep["loss_gap"]
            tracker.report(loss_gap, dual + loss_gap)
            goal = tracker.goal * dual
            # Some of max_iter is kept for Newton's method.
            giving_up = forecast.too_slow(passes, loss_gap, goal) or (
                tracker.n_iter > tracker.max_iter - min(tracker.max_iter // 2, 500)
            )
            if giving_up or tracker.exhausted or not loss_gap > max(goal, recheck_at):
                break
        passes += 1
