"""Exact steps on the rows whose alphas keep drifting during dual descent.

Rows that nearly repeat, with other targets, undo each other's steps, so their alphas creep on for
about C |x|^2 sweeps. Such rows are few, and the dual can be maximised over all of them at once.
"""

import math

import numpy as np
from scipy.linalg import lapack

from fastsvm._linear.compiled import loops
from fastsvm._linear.damping import Damping
from fastsvm._linear.problem import Problem
from fastsvm._runtime.arrays import Floats

# What a step costs in Python, in cycles, and the share of the work that steps may take.
_OVERHEAD, _SHARE = 6e5, 0.2
_MOST_ROWS, _MOST_ROUNDS = 256, 12
# Equal rows make the equations singular. A step along their difference then ends at a bound.
_RIDGE = 1e-10


class Drift:
    def __init__(self, problem: Problem, damping: Damping) -> None:
        self.problem, self.damping = problem, damping
        # The products between this many rows cost about a pass.
        self.n_rows = min(math.isqrt(2 * len(problem.index)) + 16, _MOST_ROWS)
        self.wait = self.due = (1 + _OVERHEAD / problem.pass_work) / _SHARE
        self.alpha_then: Floats | None = None

    def leap(self, terms: loops.Terms, dual_weights: Floats, passes: float) -> Floats | None:
        """A better alpha, if a step is due and finds one."""
        if passes < self.due:
            return None
        alpha, self.due = None, passes + self.wait
        if self.alpha_then is not None:
            alpha = self._maximise(terms, dual_weights, terms.alpha - self.alpha_then)
        self.alpha_then = (terms.alpha if alpha is None else alpha).copy()
        return alpha

    def _maximise(self, terms: loops.Terms, dual_weights: Floats, drift: Floats) -> Floats | None:
        loss, damping = self.problem.loss, self.damping
        zone = loss.zone(terms.target, terms.alpha)
        if len(zone) > self.n_rows:
            sizes = np.abs(drift[zone]).sum(axis=1) * terms.cost[zone]
            sizes *= np.sqrt(damping.norms[zone])
            zone = zone[np.sort(np.argpartition(-sizes, self.n_rows)[: self.n_rows])]
        if len(zone) < 2:
            return None
        block, weights = terms.take(zone), dual_weights.copy()
        damping.hold(weights)
        self.problem.score(block, weights)
        directions, slope, back, ahead = loss.edges(block, drift[zone])
        # The variables are changes in cost * alpha.
        hessian = damping.steps.products(block.index) * (directions @ directions.T)
        hessian.flat[:: len(zone) + 1] += loss.curvature / block.cost + _RIDGE * hessian.diagonal()
        change, gain = _ascend_in_box(hessian, slope, -back * block.cost, ahead * block.cost)
        if not 0 < gain < math.inf:
            return None
        alpha = terms.alpha.copy()
        alpha[zone] = loss.feasible(
            block.target, block.alpha + (change / block.cost)[:, None] * directions
        )
        return alpha


def _ascend_in_box(
    hessian: Floats, slope: Floats, low: Floats, high: Floats
) -> tuple[Floats, float]:
    """A point of the box with a high value of  slope'x - x'Hx / 2,  and that value.

    Each round projects Newton's step onto the box, at the best of a few lengths, and then fixes
    the variables that have met a bound.
    """
    point, value, free = np.zeros(len(slope)), 0.0, np.arange(len(slope))
    for _ in range(_MOST_ROUNDS):
        part, gradient = hessian[free][:, free], (slope - hessian @ point)[free]
        _, newton, failed = lapack.dposv(part, gradient)
        if failed:
            break
        down, up = low[free] - point[free], high[free] - point[free]
        room = np.fmin(np.abs(np.where(newton > 0, up, down) / newton), 1)
        lengths = np.sort(room)[np.minimum([0, 1, 3, 7, 15, 31, _MOST_ROWS], len(free) - 1)]
        moves = (lengths[:, None] * newton).clip(down, up)
        gains = moves @ gradient - (moves @ part * moves).sum(axis=1) / 2
        best = gains.argmax()
        point[free] += moves[best]
        value += gains[best]
        is_inside = (room > lengths[best]) | (room == 1)
        if is_inside.all() or not is_inside.any():
            break
        free = free[is_inside]
    return point, value
