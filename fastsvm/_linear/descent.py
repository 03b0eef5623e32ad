"""Dual coordinate descent with shrinking.

Hsieh, Chang, Lin, Keerthi and Sundararajan (2008); for Crammer and Singer's loss, Keerthi,
Sundararajan, Chang, Hsieh and Lin (2008).
"""

import math

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.damping import Damping
from fastsvm._linear.drift import Drift
from fastsvm._linear.problem import SWEEP_OVERHEAD, Problem, inner
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats

# The momentum reaches a half after this many sweeps. Sooner, it would carry their random errors on.
_MOMENTUM_DELAY = 10
# A row is set aside when its distance from a kink exceeds this many typical moves of a score.
_BAND = 2.0
# Rows set aside are looked at again each time the loss gap of the others falls by this factor, and
# at the latest after this many passes, or this share of those so far.
_RECHECK, _RECHECK_PASSES, _RECHECK_SHARE = 3e-3, 10, 0.3
# Counted against max_iter, a Newton step and this many passes over all the rows are the same.
_PASSES_PER_ITERATION = 5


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


class _Momentum:
    """Nesterov's extrapolation from one sweep to the next. It starts afresh whenever the dual
    objective falls (O'Donoghue and Candes, 2015)."""

    def __init__(self, problem: Problem, terms: loops.Terms, weights: Floats) -> None:
        self.problem, self.terms = problem, terms
        self.last_alpha, self.last_weights = terms.alpha.copy(), weights.copy()
        self.dual, self.n_rises = -math.inf, 0

    def push(self, weights: Floats) -> None:
        problem, terms = self.problem, self.terms
        momentum = max(self.n_rises - 1, 0) / (self.n_rises + _MOMENTUM_DELAY)
        loops.extrapolate(weights, self.last_weights, momentum)
        loops.extrapolate(terms.alpha, self.last_alpha, momentum)
        problem.accept(terms, problem.loss.feasible(terms.target, terms.alpha), weights)

    def carry(self, alpha: Floats, weights: Floats) -> None:
        """Move to `alpha` in a way that the next push does not repeat."""
        self.last_alpha += alpha - self.terms.alpha
        self.last_weights -= weights
        self.problem.accept(self.terms, alpha, weights)
        self.last_weights += weights

    def observe(self, dual: float) -> None:
        self.dual, self.n_rises = dual, self.n_rises + 1 if dual >= self.dual else 0


def descend(
    problem: Problem, terms: loops.Terms, tracker: Tracker, patience: float, seed: int
) -> Floats | None:
    """Improve `terms.alpha` in place. Return None if the fit is over, and otherwise its weights.

    Descent gives up once it looks to need more than `patience` further passes over all the rows.
    """
    loss, n_rows, forecast = problem.loss, len(problem.index), _Forecast(patience)
    dual_weights, band = problem.dual_weights(terms), math.inf
    damping, momentum = Damping(problem, dual_weights), None
    drift = Drift(problem, damping)
    first_iter, passes, giving_up = tracker.n_iter, 0.0, False
    while True:
        weights = damping.primal_weights(dual_weights)
        problem.score(terms, weights)
        if problem.certify(terms, weights, dual_weights, tracker):
            return None
        if giving_up:
            return weights
        gap = loss.measure(terms)[1] + damping.lag(dual_weights)
        if band == math.inf and terms.alpha.any():
            band = math.sqrt(gap / problem.cost.sum())
        order, recheck_at = np.flatnonzero(loss.kink_distance(terms) <= band), _RECHECK * gap
        recheck_by = passes + max(_RECHECK_PASSES, _RECHECK_SHARE * passes)
        momentum = momentum or _Momentum(problem, terms, dual_weights)
        while True:
            seed += 1
            loops.shuffle(order, seed)
            momentum.push(dual_weights)
            damping.hold(dual_weights)
            sweep = loss.sweep(damping.steps, terms, order, dual_weights, band)
            damping.release(dual_weights)
            passes += (len(order) + SWEEP_OVERHEAD / problem.rows.mean_entries) / n_rows
            tracker.n_iter = min(
                first_iter + math.ceil(passes / _PASSES_PER_ITERATION), tracker.n_iter + 1
            )
            order = order[: sweep["n_kept"]]
            band = _BAND * math.sqrt(sweep["squared_moves"] / max(sweep["n_moved"], 1))
            lag = damping.lag(dual_weights)
            gap = sweep["loss_gap"] + lag
            dual = loss.dual_sum(terms) - inner(dual_weights, dual_weights) / 2 + lag
            momentum.observe(dual)
            tracker.report(gap, dual + gap)
            goal = tracker.goal * dual
            # Some of max_iter is kept for Newton's method.
            giving_up = forecast.too_slow(passes, gap, goal) or (
                tracker.n_iter > tracker.max_iter - min(tracker.max_iter // 2, 500)
            )
            if (
                giving_up
                or tracker.exhausted
                or passes > recheck_by
                or not gap > max(goal, recheck_at)
            ):
                break
            if (alpha := drift.leap(terms, dual_weights, passes)) is not None:
                momentum.carry(alpha, dual_weights)
            damping.adapt(terms, dual_weights, sweep["n_moved"])
        passes += 1
