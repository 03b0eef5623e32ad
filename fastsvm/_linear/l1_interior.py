"""The l1 problem by Mehrotra's predictor-corrector method, on a matrix with a line for each row.

Near a hard margin the problem is almost a linear program, and each Newton step is cut short by the
next row to reach the margin. An interior-point method takes about 25 steps however large C is.

With A = target * X, the unknowns are x = (w+, w-, surplus) >= 0 and a multiplier m for each row:

    A (w+ - w-) - surplus + m / (2 cost) = 1,    z = (1 - A'm, 1 + A'm, m) >= 0,    x * z = 0
"""

import math

import numpy as np
import scipy.sparse as sp

from fastsvm._linear.cholesky import Cholesky
from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Problem
from fastsvm._linear.systems import FLOPS_PER_CYCLE, MAX_FACTORED, factorise
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats

_TYPICAL_STEPS, _MAX_STEPS = 25, 60
# BLAS is quicker than a scatter for a column with entries in more than one row in this many.
_FREQUENT = 8
# The weights are then rounded to zero or kept, and a large C magnifies what that changes.
_FINAL_GAP = 1e-12


def column_lengths(columns: loops.DesignMatrix) -> Floats:
    if columns.sparse:
        return np.diff(columns.matrix.indptr).astype(np.float64)
    return np.full(columns.n_rows, columns.width - 1.0)


def interior_cycles(problem: Problem, columns: loops.DesignMatrix) -> float:
    n = len(problem.index)
    if n > 2 * MAX_FACTORED:
        return math.inf
    products = np.minimum(_FREQUENT * column_lengths(columns), n) ** 2
    return _TYPICAL_STEPS * (n**3 / 3 + float(products.sum())) / FLOPS_PER_CYCLE


class _Constraints:
    """The matrix B = [A, -A, -I]."""

    def __init__(self, problem: Problem, columns: loops.DesignMatrix, tracker: Tracker) -> None:
        self.problem, self.sign = problem, problem.target[:, 0]
        self.features, self.parts = np.arange(columns.n_rows), []
        is_frequent = _FREQUENT * column_lengths(columns) > len(problem.index)
        for features, dense in ((is_frequent, True), (~is_frequent, False)):
            if features.any():
                part = columns.matrix[features][:, problem.index]
                if dense:
                    part = np.ascontiguousarray(part.toarray() if sp.issparse(part) else part)
                else:
                    part.sort_indices()
                self.parts.append((features, loops.DesignMatrix(part, 0.0, tracker.monitor)))

    def times(self, x: Floats) -> Floats:
        up, down, surplus = np.split(x, [len(self.features), 2 * len(self.features)])
        scores = self.problem.rows.multiply(self.problem.index, (up - down)[None])
        return self.sign * scores[:, 0] - surplus

    def transposed_times(self, m: Floats) -> Floats:
        total = self.problem.rows.combine(self.problem.index, (self.sign * m)[:, None])[0]
        return np.concatenate([total, -total, -m])

    def factor(self, scales: Floats) -> Cholesky:
        """Of B diag(scales) B' + diag(1 / (2 cost)), without the signs and with a spare line."""
        up, down, surplus = np.split(scales, [len(self.features), 2 * len(self.features)])
        matrix = np.diag(np.append(surplus + 0.5 / self.problem.cost, 1.0))
        for features, part in self.parts:
            loops.add_to_gram(part, np.arange(part.n_rows), (up + down)[features], 1.0, matrix)
        return factorise(self.problem.rows, matrix)

    def solve(self, factor: Cholesky, right_side: Floats) -> Floats:
        return self.sign * factor.solve(np.append(self.sign * right_side, 0.0))[:-1]


def _reach(values: Floats, change: Floats) -> float:
    """The step, up to 1, at which the first value would reach zero."""
    return 1 / max(float((-change / values).max()), 1.0)


def interior_weights(problem: Problem, columns: loops.DesignMatrix, tracker: Tracker) -> Floats:
    """Nearly optimal weights, with exact zeros. The caller checks them."""
    B, p, n = _Constraints(problem, columns, tracker), columns.n_rows, len(problem.index)
    price = np.concatenate([np.ones(2 * p), np.zeros(n)])
    # A start in the units of the data, where every product x * z is the same.
    unit = float(np.mean(problem.rows.squared_norms()[problem.index])) ** -0.5
    x = np.concatenate([np.full(2 * p, unit), np.ones(n)])
    z, m = unit / x, np.zeros(n)
    for _ in range(_MAX_STEPS):
        tracker.monitor.check()
        if tracker.monitor.halted or not x @ z > _FINAL_GAP * (price @ x):
            break
        primal = 1 - B.times(x) - m / (2 * problem.cost)
        dual = price - B.transposed_times(m) - z
        try:
            factor, aim = B.factor(x / z), -x * z
        except FloatingPointError:
            break
        for is_predictor in (True, False):
            dm = B.solve(factor, primal + B.times((x * dual - aim) / z))
            dz = dual - B.transposed_times(dm)
            dx = (aim - x * dz) / z
            x_step, z_step = _reach(x, dx), _reach(z, dz)
            if is_predictor:
                left = (x + x_step * dx) @ (z + z_step * dz) / (x @ z)
                aim += left**3 * (x @ z) / len(x) - dx * dz
        x += 0.995 * x_step * dx
        z += 0.995 * z_step * dz
        m += 0.995 * z_step * dm
    kept = np.where(x > unit * z, x, 0.0)
    return kept[:p] - kept[p : 2 * p]
