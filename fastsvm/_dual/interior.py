"""An interior-point method for K = F F' with few columns in F, where SMO would crawl.

Each step solves a system of F's width (Ferris and Munson, 2002), with Mehrotra's (1992)
predictor and corrector. The number of steps hardly depends on C or on the scale of the columns.

The unknowns are x, the entries of alpha whose bound is not zero, and v, which holds w = F' beta
and then minus each group's multiplier. Row i of G is its sample's row of F, then its group's
indicator, times the sign of its part. The optimum has

    G v + cost = z[0] - z[1],   G'x = (w, group sums),   z * slack = 0,

where slack is (x, bound - x), and z and slack are never negative.
"""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastsvm._dual.problem import DualProblem
from fastsvm._dual.variables import feasible_point
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor, run_tasks

MAX_STEPS = 150
_RELATIVE_GAP = 1e-11


class _Operator:
    """G, without a second copy of F for the samples that have two parts."""

    def __init__(self, F: Matrix, problem: DualProblem, n_threads: int, monitor: Monitor) -> None:
        self.F, self.n_threads, self.monitor = F, n_threads, monitor
        self.width = F.shape[1]
        self.part, self.sample = np.nonzero(problem.bound)
        self.sign = 1.0 - 2.0 * self.part
        group = self.part if problem.n_groups == 2 else np.zeros_like(self.part)
        self.groups = 1.0 * (group == np.arange(problem.n_groups)[:, None])

    def per_sample(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.sample, values, self.F.shape[0]), np.float64)

    def times(self, v: Floats) -> Floats:
        shifts = np.dot(v[self.width :], self.groups)
        return self.sign * ((self.F @ v[: self.width])[self.sample] + shifts)

    def transposed_times(self, x: Floats) -> Floats:
        signed = self.sign * x
        return np.concatenate([self.per_sample(signed) @ self.F, self.groups @ signed])

    def rows(self, which: Indices) -> Floats:
        F = _dense(self.F[self.sample[which]])
        return self.sign[which, None] * np.hstack([F, self.groups[:, which].T])

    def normal_matrix(self, weights: Floats) -> Floats:
        """The lower triangle of G' diag(weights) G, plus the identity on w."""
        n, r = self.F.shape
        roots = np.sqrt(self.per_sample(weights))
        # Pieces depend on the shape alone, so that the sum does not depend on the threads.
        n_pieces = int(np.clip(n * r * r // 4e6, 1, np.clip(4e6 // r**2, 2, 16)))
        height = max(128, min(100_000 // r, 1024) + 128)

        def piece(index: int, worker: int) -> Floats:
            total, stop = np.zeros((r, r)), n * (index + 1) // n_pieces
            for start in range(n * index // n_pieces, stop, height):
                rows = slice(start, min(start + height, stop))
                scaled = _dense(self.F[rows]) * roots[rows, None]
                total += scaled.T @ scaled
                self.monitor.check()
            return total

        matrix = np.zeros((r + len(self.groups),) * 2)
        matrix[:r, :r] = sum(run_tasks(piece, n_pieces, self.n_threads, self.monitor), np.eye(r))
        for index, group in enumerate(self.groups, start=r):
            matrix[index, :r] = self.per_sample(weights * group) @ self.F
            matrix[index, index] = weights @ group
        return matrix


def _dense(rows: Matrix) -> Floats:
    return rows.toarray() if sp.issparse(rows) else rows


def _longest_step(*relative_changes: Floats) -> float:
    return 1 / max(1.0, *(-change.min() for change in relative_changes))


def interior_point(
    F: Matrix,
    problem: DualProblem,
    diagonal: Floats,
    max_steps: int,
    n_threads: int,
    monitor: Monitor,
) -> tuple[Floats, int]:
    """Return a feasible alpha, at or near the optimum, and the number of steps taken."""
    G = _Operator(F, problem, n_threads, monitor)
    bound = problem.bound[G.part, G.sample]
    cost = G.sign * problem.linear[G.sample] + problem.epsilon
    positive, negative = (0.0, 0.0) if problem.totals is None else problem.totals
    sums = [positive, -negative] if problem.n_groups == 2 else [positive - negative]
    # A proximal term, which keeps the normal matrix definite in floating point.
    damping = 1e-15 * (diagonal[G.sample] + diagonal.mean())
    both_ways = np.array([[1.0], [-1.0]])

    slack = np.array([bound, bound]) / 2
    z = np.maximum(both_ways * cost, 0) + (np.abs(cost).mean() or 1.0)
    v = np.zeros(G.width + len(sums))
    vanishing = np.zeros(slack.shape, dtype=bool)
    n_steps = 0
    while n_steps < max_steps and not monitor.halted:
        n_steps += 1
        w = v[: G.width]
        slope = G.times(v) + cost
        defect = G.transposed_times(slack[0]) - np.concatenate([w, sums])
        ratio = z / slack
        weights = 1 / (ratio[0] + ratio[1] + damping)
        factor, failed = scipy.linalg.lapack.dpotrf(G.normal_matrix(weights), lower=True)
        if failed or not np.isfinite(factor[-1, -1]):
            break

        def newton(force: Floats) -> tuple[Floats, Floats]:
            right = G.transposed_times(weights * force) + defect  # noqa: B023
            dv = scipy.linalg.lapack.dpotrs(factor, right, lower=True)[0]  # noqa: B023
            return dv, both_ways * (weights * (force - G.times(dv))) / slack  # noqa: B023

        # Changes of slack and z are relative. The predictor's add up to -1, and the one of each
        # pair that takes most of that is the one that vanishes (Tapia's indicator).
        _, slack_change = newton(-slope)
        vanishing = slack_change < -0.5
        z_change = -1 - slack_change
        products = z * slack
        gap = products.sum()
        if gap <= _RELATIVE_GAP * (w @ w + abs(cost @ slack[0])) + 1e-200:
            break
        size = _longest_step(slack_change, z_change)
        second_order = products * slack_change * z_change
        centring = (1 - size + size**2 * second_order.sum() / gap) ** 3
        target = (centring * gap / products.size - second_order) / slack
        dv, slack_change = newton(target[0] - target[1] - slope)
        z_change = target / z - 1 - slack_change
        size = 0.995 * _longest_step(slack_change, z_change)
        if not size > 1e-8:
            break
        v += size * dv
        slack *= 1 + size * slack_change
        z *= 1 + size * z_change

    alpha = np.zeros(problem.bound.shape)
    goal = np.concatenate([v[: G.width], sums])
    alpha[G.part, G.sample] = _snap(G, slack, bound, vanishing, goal)
    return feasible_point(problem, alpha), n_steps


def _snap(G: _Operator, slack: Floats, bound: Floats, vanishing: Floats, goal: Floats) -> Floats:
    """Put x on the bounds it was nearing, and adjust the rest so that G'x is `goal` again."""
    x = np.where(vanishing[0], 0, np.where(vanishing[1], bound, slack[0]))
    free = np.flatnonzero(~vanishing.any(axis=0))
    room = slack.min(axis=0)[free]
    # The roomiest few are enough, and bound the work when a whole class lies on the margin.
    roomiest = np.argsort(-room, kind="stable")[: 2 * len(goal) + 200]
    free, room = free[roomiest], room[roomiest]
    if len(free):
        system = G.rows(free).T * room
        norms = np.linalg.norm(system, axis=1)
        # Where not every equation can be met, those of large columns matter most, and the sums.
        scale = np.full(len(goal), norms.max()) if len(free) < len(goal) else norms.copy()
        scale[G.width :] = norms[G.width :]
        scale[norms == 0] = np.finfo(np.float64).max  # No free row has this feature.
        right = (goal - G.transposed_times(x)) / scale
        if np.isfinite(right).all() and np.isfinite(scale).all():
            solution = scipy.linalg.lstsq(
                system / scale[:, None], right, 1e-12, lapack_driver="gelsy"
            )
            x[free] += room * solution[0]
    return x
