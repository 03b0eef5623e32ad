"""When a solver stops, and the best point it has found."""

import math
from collections.abc import Callable
from enum import IntEnum

from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.threads import Monitor

# The relative gap aimed for is this share of `tol`. The error in the weights goes with the root of
# the gap, so a gap of `tol` itself would leave them less accurate than LIBLINEAR's.
GAP_PER_TOL = 0.1
# A relative gap that rounding can explain. A solver that stalls below it has converged.
_ROUNDING_GAP = 1e-9
# The gap is measured against the objective, or this many times the loss that the features save.
_SAVING_FACTOR = 10
# A small saving does not take the relative gap aimed for below this.
_LEAST_GOAL = 1e-13
_MAX_IDLE_CHECKS = 20
ROUGH_TOL = 0.01


class LinearStop(IntEnum):
    """Of several problems' reasons, the highest is reported."""

    CONVERGED = 0
    HALTED = 1
    STALLED = 2
    MAX_ITER = 3


class Tracker:
    """Counts one problem's iterations, reports progress and keeps the best certified point."""

    def __init__(self, tol: float, max_iter: int, monitor: Monitor, task: int | None) -> None:
        self.tol, self.max_iter, self.monitor, self.task = tol, max_iter, monitor, task
        self.goal = GAP_PER_TOL * tol
        self.n_iter = self.n_idle = 0
        self.objective = self.gap = self.last_objective = math.inf
        self.lower_bound = 0.0
        self.weights: Floats

    def rough(self) -> "Tracker":
        """A tracker for a sample's fit, which only has to be a good start."""
        return Tracker(ROUGH_TOL, min(self.max_iter, 30), self.monitor, task=None)

    @property
    def converged(self) -> bool:
        return self.gap <= self.goal * self.objective < math.inf

    @property
    def exhausted(self) -> bool:
        return self.n_iter >= self.max_iter or self.monitor.halted

    def set_goal(self, objective: float, gap: float, loss_saved: Callable[[], float]) -> None:
        """With a small C, or features in small units, most of the objective is the same for any
        weights. A gap that is small beside it could then be met before they are found."""
        usual = GAP_PER_TOL * self.tol
        if objective > 0 and min(gap, objective - self.lower_bound) <= usual * objective:
            share = _SAVING_FACTOR * loss_saved() / objective
            self.goal = min(usual, max(share * usual, _LEAST_GOAL))

    def certify(self, weights: Floats, objective: float, gap: float) -> bool:
        """Record an objective and a gap computed from every row. Return whether to stop."""
        if not math.isfinite(objective + gap):
            raise FloatingPointError("The objective is not finite.")
        objective_then, gap_then, self.last_objective = self.objective, self.gap, objective
        self.lower_bound = max(self.lower_bound, objective - gap)
        if objective < self.objective or gap <= self.goal * objective:
            self.weights, self.objective, self.gap = weights.copy(), objective, gap
        self.gap = min(self.gap, max(self.objective - self.lower_bound, 0.0))
        self.report(self.gap, self.objective)
        improved = self.objective < (1 - 1e-12) * objective_then or self.gap < 0.99 * gap_then
        self.n_idle = 0 if improved else self.n_idle + 1
        return self.converged or self.exhausted

    @property
    def stalled(self) -> bool:
        return self.n_idle >= _MAX_IDLE_CHECKS

    def report(self, gap: float, objective: float) -> None:
        """Progress is the share of the way from a relative gap of 1 to the goal, in digits."""
        if self.task is None:
            return
        relative = gap / objective if objective > 0 else 0.0
        digits = -math.log10(min(max(relative, 1e-300), 1.0))
        self.monitor.report(self.task, digits / max(-math.log10(self.goal), 1.0), relative)

    @property
    def stop(self) -> LinearStop:
        """Why the solver returned."""
        # As in scikit-learn, using up max_iter always warns, so n_iter_ alone tells the story.
        if self.n_iter >= self.max_iter:
            return LinearStop.MAX_ITER
        if self.monitor.halted and not self.converged:
            return LinearStop.HALTED
        close = self.gap <= max(self.tol, _ROUNDING_GAP) * self.objective
        return LinearStop.CONVERGED if close else LinearStop.STALLED
