"""Taking one dual problem to its optimum: which precision, which method, and when to give up."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastsvm._dual.audit import Auditor
from fastsvm._dual.budget import Budget
from fastsvm._dual.factor import pivoted_cholesky
from fastsvm._dual.fallback import Fallback
from fastsvm._dual.interior import MAX_STEPS, interior_point
from fastsvm._dual.outcome import outcome_of
from fastsvm._dual.problem import DualProblem, Outcomes, warm_point
from fastsvm._dual.solver import TRUSTED_ROUNDING, Solver, Stop
from fastsvm._dual.start import gains_from_sample, sampled_start
from fastsvm._dual.variables import feasible_point
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.gamma import OVERFLOW
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor

# Up to this size, checking a float32 solution costs more than float32 saves.
SMALL = 200
# The solver aims at these shares of tol, which leaves room for rounding errors. On a small problem
# more is nearly free.
TARGET, SMALL_TARGET = 0.8, 0.1
_MAX_CORRECTIONS = 3
_WIDE_ALLOWANCE = 64
# C=inf is solved with a finite bound: the one at which the margin would be lost in rounding.
_HARD_MARGIN_REACH = 1e16
MAX_RANK = 2000
# SMO first pauses after more steps than an ordinary problem takes, and this many CPU cycles.
_ORDINARY_STEPS_PER_ROW, _LEAST_PERIOD = 50, 5e6
# With rounding errors of this many times tol at the interior-point solution, SMO keeps only this
# share of its patience.
_HOPELESS_ROUNDING, _SLIGHT_HOPE = 1e3, 0.02
# An interior-point solve takes about this many CPU cycles for each of n * rank^2 products.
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
        self.solver = Solver(matrix, settings, largest, monitor)
        self.exact = matrix.evaluator(False, settings.n_threads, monitor)
        self.auditor = Auditor(self.exact, matrix.error_scale)
        self._rounded_rows = None
        if largest > SMALL and not self.exact.costs["cheap_products"]:
            on_grid = self._fits_cache(largest)
            self._rounded_rows = matrix.rounded(settings.n_threads, on_grid=on_grid)

    def load(self, samples: Indices) -> None:
        """Choose the rows. Problems solved on them share kernel values and products."""
        self.auditor.samples = self.samples = samples
        self.evaluator: Evaluator | None = None

    @cached_property
    def rounded(self) -> Evaluator:
        assert self._rounded_rows is not None
        return self._rounded_rows.evaluator(True, self.settings.n_threads, self.monitor)

    @cached_property
    def fast(self) -> Evaluator:
        return self.matrix.evaluator(True, self.settings.n_threads, self.monitor)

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

    @property
    def tolerance(self) -> float:
        """`tol`, tightened by the scale of the problem as the solver last measured it."""
        return self.settings.tol * self.solver.tightening

    def solve(
        self, problem: DualProblem, start: Floats | None = None, hard: bool = False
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
            self.pose(problem, self._cold_point(problem))
        else:
            self.pose(problem, warm_point(problem, start))
            self._rescale()
        return self.finish(floor)

    def _cold_point(self, problem: DualProblem) -> Floats:
        """With an indefinite kernel the start decides the local optimum, so it stays LIBSVM's."""
        if self.evaluator is not None:
            return feasible_point(problem)
        evaluator = self.evaluator_for(problem)
        if self.matrix.is_indefinite or not gains_from_sample(problem, evaluator):
            alpha = feasible_point(problem)
        else:
            alpha = sampled_start(problem, self.samples, self.solver, evaluator)
        self._restart(evaluator)
        return alpha

    def pose(self, problem: DualProblem, alpha: Floats) -> None:
        if self.evaluator is None:
            self._restart(self.evaluator_for(problem))
        self.problem, self._was_corrected = problem, False
        self.solver.pose(problem, alpha)

    def finish(self, floor: float = -math.inf, *, effort: float = 1.0) -> Outcomes:
        """Optimise the posed problem. A finite `floor` is the lowest objective of a hard margin."""
        self.solver.n_iter, fallback = 0, Fallback(self)
        budget = Budget(len(self.samples), len(self.matrix.diagonal), effort)
        stop = self._optimise(floor, budget, fallback)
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
        if stop == Stop.STALLED and floor == -math.inf:
            fallback.settle(outcome)
        return outcome

    def outcome(self, stop: Stop = Stop.PAUSED) -> Outcomes:
        return outcome_of(self.solver, stop)

    def evaluator_for(self, problem: DualProblem) -> Evaluator:
        """The quickest whose entries are exact enough."""
        n, rows = len(self.samples), self._rounded_rows
        if n <= SMALL or not self.matrix.allows_float32:
            return self.exact
        coarsest = self.auditor.coarsest(problem.linear, problem.bound)
        # Rows with many more features than there are rows seldom get coefficients near C.
        if not coarsest > (1 / _WIDE_ALLOWANCE if self.matrix.row_length > 2 * n else 1):
            return self.exact
        if rows and rows.coarseness <= (1 if self._fits_cache(n) else coarsest):
            return self.rounded
        return self.fast

    def _fits_cache(self, n: int) -> bool:
        """Coarse entries leave every free variable in doubt. Checking those costs more than the
        entries save, unless some have to be computed more than once."""
        return 4 * n * n <= self.settings.cache_bytes

    def _restart(self, evaluator: Evaluator) -> None:
        self.evaluator, self.auditor.rate, self._was_corrected = evaluator, 0.0, False
        self.solver.load(self.samples, evaluator)

    def move_exactly(self, alpha: Floats) -> None:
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

    def _optimise(self, floor: float, budget: Budget, fallback: Fallback) -> Stop:
        """Run SMO for doubling periods. Between them, try the interior-point method once it
        would cost no more than SMO has, and look for a stall."""
        n, solver = len(self.samples), self.solver
        pause_iter, period = _ORDINARY_STEPS_PER_ROW * (n + 20), _LEAST_PERIOD
        if self.matrix.rank <= min(n, MAX_RANK):  # A known low rank need not wait.
            pause_iter = 0
            period = _INTERIOR_OVERHEAD + _interior_cost(n, self.matrix.rank) / _SMO_SHARE
        target = self.settings.tol * (TARGET if n > SMALL else SMALL_TARGET)
        rescued, n_corrections = False, 0
        while True:
            stop, work = solver.run(target, self.settings.max_iter, pause_iter, period)
            budget.spend(work)
            if solver.gap <= self.tolerance:
                if self._holds_in_float64():
                    return Stop.CONVERGED
                n_corrections += 1
                if n_corrections == 2 and self._rounded_rows and self.evaluator is self.rounded:
                    # Rows that nearly repeat take large steps at each correction, and so err anew.
                    alpha, n_corrections = self.alpha, 0
                    self._restart(self.fast)
                    solver.pose(self.problem, alpha)
                if n_corrections == 2 * _MAX_CORRECTIONS:
                    return Stop.STALLED
                if n_corrections == _MAX_CORRECTIONS:
                    self.move_exactly(self.alpha)
                continue
            objective = self._objective()
            if stop not in (Stop.PAUSED, Stop.STALLED) or objective < floor:
                return stop
            if solver.gap <= self.settings.tol:
                budget.wind_up()
            if rescued and solver.gap < solver.noise():
                return Stop.STALLED
            if not rescued and self._rescue(budget):
                rescued = True
            else:
                budget.note(solver.gap, objective, fallback.consider().objective)
                if stop == Stop.STALLED or budget.left <= 0:
                    if self.evaluator is self.exact:
                        return Stop.STALLED
                    self.move_exactly(self.alpha)
                    budget.renew()
            period = max(min(budget.spent, budget.left), _LEAST_PERIOD)

    def _holds_in_float64(self) -> bool:
        is_noisy = self.solver.noise() > TRUSTED_ROUNDING * self.tolerance
        if self.evaluator is self.exact and not is_noisy:
            return True
        # Where float64's own rounding matters, the answer must hold in another order of summing.
        for backwards in (False, True) if is_noisy else (False,):
            resumes, self._was_corrected = self._was_corrected and not is_noisy, True
            self.auditor.correct(self.solver.variables, self.tolerance, backwards, resumes)
            if not self.solver.survey() <= self.tolerance:
                return False
        return True

    def _rescue(self, budget: Budget) -> bool:
        """Move to the interior-point solution, if K has a rank for which that is affordable."""
        n = len(self.samples)
        diagonal = self.matrix.diagonal[self.samples]
        max_steps = min(MAX_STEPS, self.settings.max_iter - self.solver.n_iter)
        with single_blas_thread(), np.errstate(all="ignore"):
            if self.matrix.rank <= min(n, MAX_RANK):
                F = self.matrix.features(self.samples)
            else:
                affordable = math.sqrt(budget.spent / (_CYCLES_PER_PRODUCT * n))
                fitting = max(self.settings.cache_bytes // 2, 50 << 20) // (8 * n)
                rank = int(min(affordable, fitting, n, MAX_RANK))
                F = pivoted_cholesky(self.exact, self.samples, diagonal, rank)
            if F is None:
                return False
            alpha, n_steps = interior_point(
                F, self.problem, diagonal, max_steps, self.settings.n_threads, self.monitor
            )
        self.solver.n_iter += n_steps
        before, objective = self.alpha, self._objective()
        self.move_exactly(alpha)
        budget.spend(_interior_cost(n, F.shape[1]))
        budget.renew()
        if self.solver.noise() > _HOPELESS_ROUNDING * self.settings.tol:
            budget.patience *= _SLIGHT_HOPE
        if not self._objective() <= objective + 1e-9 * abs(objective):
            self.move_exactly(before)
        return True
