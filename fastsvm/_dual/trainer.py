"""Taking one dual problem to its optimum: which precision, which method, and when to give up."""

import math
from typing import NamedTuple

import numpy as np

from fastsvm._dual.audit import Auditor
from fastsvm._dual.factor import pivoted_cholesky
from fastsvm._dual.interior import MAX_STEPS, interior_point
from fastsvm._dual.outcome import outcome_of
from fastsvm._dual.problem import DualProblem, Outcomes, warm_point
from fastsvm._dual.solver import Solver, Stop
from fastsvm._dual.variables import feasible_point
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.gamma import OVERFLOW
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor

# Up to this size, checking a float32 solution costs more than float32 saves.
SMALL = 200
# The solver aims at these shares of tol, which leaves room for rounding errors. On a small problem
# more is nearly free.
TARGET, SMALL_TARGET = 0.8, 0.1
# Products whose errors are below this share of tol need no second look.
TRUSTED_ROUNDING = 0.01
_MAX_CORRECTIONS = 3
# C=inf is solved with a finite bound: the one at which the margin would be lost in rounding.
_HARD_MARGIN_REACH = 1e16
_MAX_RANK = 2000
# Work is counted in CPU cycles. A gap that has not halved for this long after an interior-point
# solve, and for as long again as everything before, is stalled.
_PATIENCE = 2e9
# An interior-point solve takes about this long for each of n * rank^2 products.
_CYCLES_PER_PRODUCT = 2.5
_INTERIOR_OVERHEAD = 2e7
# With a known rank, SMO gets this fraction of that time to finish an easy problem first.
_SMO_SHARE = 8


def _interior_cost(n: int, rank: float) -> float:
    return n * (8e3 + _CYCLES_PER_PRODUCT * rank**2)


class Settings(NamedTuple):
    tol: float
    max_iter: int
    shrinking: bool
    cache_bytes: int
    n_threads: int


class UnboundedError(ValueError):
    """A hard margin has no solution that float64 can hold."""


class Trainer:
    """Solves problems one after another, on one worker's memory."""

    def __init__(
        self, matrix: KernelMatrix, settings: Settings, largest: int, monitor: Monitor
    ) -> None:
        self.matrix, self.settings, self.monitor = matrix, settings, monitor
        self.solver = Solver(matrix.diagonal, settings, largest, monitor)
        self.exact = matrix.evaluator(False, settings.n_threads, monitor)
        self.auditor = Auditor(self.exact, matrix.error_scale)
        self._fast: Evaluator | None = None

    def load(self, samples: Indices) -> None:
        """Choose the rows. Problems solved on them share kernel values and products."""
        self.auditor.samples = self.samples = samples
        self.evaluator: Evaluator | None = None

    @property
    def alpha(self) -> Floats:
        return self.solver.variables.alpha_array

    @property
    def beta(self) -> Floats:
        return self.alpha[0] - self.alpha[1]

    @property
    def product(self) -> Floats:
        """K beta, for every loaded row."""
        return self.solver.variables.product_array

    def solve(
        self, problem: DualProblem, tol: float, start: Floats | None = None, hard: bool = False
    ) -> Outcomes:
        """Solve from `start`, the beta of any other problem. With `hard`, bounds are infinite
        wherever they are 1."""
        floor = -math.inf
        if hard:
            # The optimal objective is then at least -sum(alpha) * slope / 2.
            slope = float(np.ptp(problem.linear)) / 2 or 1.0
            size = self.matrix.error_scale[self.samples].max() ** 2 or 1.0
            cap = _HARD_MARGIN_REACH * slope / size
            problem, floor = problem._replace(bound=cap * problem.bound), -cap * slope / 2
        if start is None:
            self.pose(problem, feasible_point(problem))
        else:
            self.pose(problem, warm_point(problem, start))
            self._rescale()
        return self.finish(tol, floor)

    def pose(self, problem: DualProblem, alpha: Floats) -> None:
        if self.evaluator is None:
            self._restart(self._evaluator_for(problem))
        self.problem = problem
        self.solver.pose(problem, alpha)

    def finish(self, tol: float, floor: float = -math.inf) -> Outcomes:
        """Optimise the posed problem. A finite `floor` is the lowest objective of a hard margin."""
        self.solver.n_iter = 0
        stop = self._optimise(tol, floor)
        outcome = self.outcome(stop)
        dual = outcome["dual_objective"]
        if floor > -math.inf:
            at_cap = np.any((self.alpha == self.problem.bound) & (self.alpha > 0))
            far_off = stop == Stop.STALLED and self.solver.gap > np.ptp(self.problem.linear) / 2
            if dual < floor or at_cap or far_off:
                raise UnboundedError
            outcome["duality_gap"] = outcome["squared_norm"] / 2 + dual  # No slack.
        if stop == Stop.NOT_FINITE or not math.isfinite(dual):
            raise ValueError(OVERFLOW)
        return outcome

    def outcome(self, stop: Stop = Stop.PAUSED) -> Outcomes:
        return outcome_of(self.solver, stop, self.matrix.error_scale)

    def _evaluator_for(self, problem: DualProblem) -> Evaluator:
        if not (
            len(self.samples) > SMALL
            and self.matrix.allows_float32
            and self.auditor.suits_float32(problem.linear, problem.bound)
        ):
            return self.exact
        self._fast = self._fast or self.matrix.evaluator(
            True, self.settings.n_threads, self.monitor
        )
        return self._fast

    def _restart(self, evaluator: Evaluator) -> None:
        self.evaluator, self.auditor.rate = evaluator, 0.0
        self.solver.load(self.samples, evaluator)

    def _move_exactly(self, alpha: Floats) -> None:
        """Go on in float64, with the products computed anew."""
        self._restart(self.exact)
        self.solver.pose(self.problem, alpha)

    def _rescale(self) -> None:
        """Shrink alpha to its best multiple, which needs no kernel values."""
        beta = self.beta
        curvature = (beta * self.product).sum()
        slope = (beta * self.problem.linear).sum() + self.problem.epsilon * self.alpha.sum()
        if self.problem.totals is None and -slope < 0.99 * curvature:
            factor = max(-slope, 0) / curvature if curvature > 0 else 0
            self.alpha[:] *= factor
            self.product[:] *= factor
            self.pose(self.problem, self.alpha)

    def _objective(self) -> float:
        return self.outcome()["dual_objective"]

    def _optimise(self, tol: float, floor: float) -> Stop:
        """Run SMO for doubling periods. Between them, try the interior-point method once it
        would cost no more than SMO has, and look for a stall."""
        n = len(self.samples)
        # Ordinary problems take a few steps for each row. Those of known low rank need not wait.
        pause_iter, period = 50 * n + 1000, 5e6
        if self.matrix.rank <= min(n, _MAX_RANK):
            pause_iter, period = (
                0,
                _INTERIOR_OVERHEAD + _interior_cost(n, self.matrix.rank) / _SMO_SHARE,
            )
        target = tol * (TARGET if n > SMALL else SMALL_TARGET)
        spent, rescued, n_corrections = 0.0, False, 0
        best_objective = best_gap = math.inf
        progress_at = 0.0
        while True:
            stop, work = self.solver.run(target, self.settings.max_iter, pause_iter, period)
            spent += work
            if self.solver.gap <= tol:
                if self._holds_in_float64(tol):
                    return Stop.CONVERGED
                n_corrections += 1
                if n_corrections == 2 * _MAX_CORRECTIONS:
                    return Stop.STALLED
                if n_corrections == _MAX_CORRECTIONS:
                    self._move_exactly(self.alpha)
                continue
            objective = self._objective()
            if stop not in (Stop.PAUSED, Stop.STALLED) or objective < floor:
                return stop
            period = spent
            if self.solver.gap < best_gap / 2 or (
                not rescued and objective < best_objective - 1e-12 * abs(objective)
            ):
                progress_at = spent
                best_gap = min(best_gap, self.solver.gap)
            best_objective = min(best_objective, objective)
            if rescued and self.solver.gap < self.auditor.rounding_error(self.solver.variables):
                return Stop.STALLED
            if not rescued and self._rescue(spent):
                rescued, progress_at, best_gap = True, spent, math.inf
            elif stop == Stop.STALLED or spent > 2 * progress_at + _PATIENCE:
                if self.evaluator is self.exact:
                    return Stop.STALLED
                self._move_exactly(self.alpha)
                progress_at = spent

    def _holds_in_float64(self, tol: float) -> bool:
        noise = self.auditor.rounding_error(self.solver.variables)
        if self.evaluator is self.exact and noise <= TRUSTED_ROUNDING * tol:
            return True
        # Where float64's own rounding matters, the answer must hold in another order of summing.
        for backwards in (False, True) if noise > TRUSTED_ROUNDING * tol else (False,):
            self.auditor.correct(self.solver.variables, tol, backwards)
            if not self.solver.survey() <= tol:
                return False
        return True

    def _rescue(self, spent: float) -> bool:
        """Move to the interior-point solution, if K has a rank for which that is affordable."""
        n = len(self.samples)
        diagonal = self.matrix.diagonal[self.samples]
        max_steps = min(MAX_STEPS, self.settings.max_iter - self.solver.n_iter)
        with single_blas_thread(), np.errstate(all="ignore"):
            if self.matrix.rank <= min(n, _MAX_RANK):
                F = self.matrix.features(self.samples)
            else:
                affordable = math.sqrt(spent / (_CYCLES_PER_PRODUCT * n))
                fitting = max(self.settings.cache_bytes // 2, 50 << 20) // (8 * n)
                rank = int(min(affordable, fitting, n, _MAX_RANK))
                F = pivoted_cholesky(self.exact, self.samples, diagonal, rank)
            if F is None:
                return False
            alpha, n_steps = interior_point(
                F, self.problem, diagonal, max_steps, self.settings.n_threads, self.monitor
            )
        self.solver.n_iter += n_steps
        before, objective = self.alpha, self._objective()
        self._move_exactly(alpha)
        if not self._objective() <= objective + 1e-9 * abs(objective):
            self._move_exactly(before)
        return True
