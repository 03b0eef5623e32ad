"""The l1 penalty:  |w|_1 + sum_i cost_i max(0, 1 - target_i w.x_i)^2.

Proximal Newton steps, each a lasso problem on a working set of features (Yuan, Ho and Lin, 2012).
The dual point is alpha, scaled down until no entry of its dual weights exceeds 1.
"""

import math

import numpy as np
import scipy.sparse as sp

from fastsvm._linear.compiled import loops
from fastsvm._linear.l1_interior import column_lengths, interior_cycles, interior_weights
from fastsvm._linear.lasso import solve_on_gram
from fastsvm._linear.line_search import find_step
from fastsvm._linear.problem import Problem, inner
from fastsvm._linear.systems import FLOPS_PER_CYCLE, MAX_FACTORED, ZoneGram, symmetric
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

# Each lasso problem is solved until its worst violation has fallen by this factor.
_FORCING = 0.15
_MIN_FEATURES = 100
# Staging starts with the steepest slope at the first value, and goes on once it is at the second.
_FIRST_SLOPE, _STAGE_SLOPE = 100, 4
_LOSS_GROWTH = 4
# The interior-point method takes over once the steps have cost this share of what it would.
_PATIENCE = 0.3
# What descent spends on an entry of a column, and the entries that a visit is worth besides.
_CYCLES_PER_ENTRY, _VISIT_ENTRIES = 6.25, 30


def transpose_if_wide(rows: loops.DesignMatrix) -> loops.DesignMatrix | None:
    """X's columns and the intercept's, as rows, unless a Gram matrix of all of them is cheaper."""
    if rows.width <= MAX_FACTORED and rows.width**2 <= rows.n_rows * rows.mean_entries:
        return None
    constant = np.full((1, rows.n_rows), rows.bias)
    with np.errstate(all="ignore"):
        narrow = constant.astype(rows.matrix.dtype)
    constant = narrow if narrow[0, 0] == constant[0, 0] else constant
    if rows.sparse:
        matrix = sp.vstack([rows.matrix.T.tocsr(), sp.csr_array(constant)], format="csr")
    else:
        matrix = np.empty((rows.width, rows.n_rows), dtype=constant.dtype)
        matrix[:-1], matrix[-1:] = rows.matrix.T, constant
    return loops.DesignMatrix(matrix, 0.0, rows.monitor, rows.n_threads)


def solve_l1(
    problem: Problem,
    columns: loops.DesignMatrix | None,
    weights: Floats | None,
    tracker: Tracker,
    seed: int,
) -> None:
    """Start from `weights`, if known. The tracker gets the solution."""
    weights = np.zeros((1, problem.rows.width)) if weights is None else weights
    flat, stepper = weights[0], _Stepper(problem, columns, tracker.monitor, seed)
    terms, share, rounding = stepper.terms, 1.0, None
    patience = _PATIENCE * interior_cycles(problem, columns) if columns else math.inf
    problem.score(terms, weights)
    while True:
        problem.set_best_alphas(terms, mu=0.0)
        gradient = -problem.dual_weights(terms)[0]
        total_loss, norm = problem.loss.measure(terms)[0], float(np.abs(flat).sum())
        if tracker.n_idle and rounding is None:
            rounding = _slope_rounding(problem)
        slopes = np.abs(gradient) if rounding is None else np.abs(gradient) - rounding
        steepest = max(float(slopes.max()), 1.0)
        gap = max(norm + inner(flat, gradient) / steepest, 0) + (1 - 1 / steepest) ** 2 * total_loss
        # Just above the smallest useful C, zero is nearly optimal but is not the answer.
        wrongly_empty = norm == 0 and steepest > 1 + 1e-9 and tracker.n_iter == 0
        done = tracker.certify(weights, norm + total_loss, gap) and not wrongly_empty
        if done or tracker.exhausted or (tracker.stalled and share == 1):
            return
        # Near a hard margin every step is cut short, unless the loss is brought in by stages.
        if norm == 0 and tracker.n_iter == 0 and len(problem.index) < 10 * len(flat):
            share = min(_FIRST_SLOPE / steepest, 1.0)
        elif share * steepest < _STAGE_SLOPE or tracker.n_idle > 2:
            share = min(_LOSS_GROWTH * share, 1.0)
        tracker.n_iter += 1
        if stepper.cycles <= patience:
            stepper.step(flat, gradient, share)
            continue
        patience = math.inf
        if columns and _adopt(problem, terms, weights, interior_weights(problem, columns, tracker)):
            share = 1.0


def _adopt(problem: Problem, terms: loops.Terms, weights: Floats, other: Floats) -> bool:
    """Replace the weights by the other ones, if those have a lower objective."""
    trial = problem.terms()
    problem.score(trial, other[None])
    old, new = (
        np.abs(w).sum() + problem.loss.measure(t)[0] for w, t in ((weights, terms), (other, trial))
    )
    if new < old:
        weights[0], terms.residual[:] = other, trial.residual
    return bool(new < old)


def _slope_rounding(problem: Problem) -> Floats:
    """The error in each slope. For a column such as a timestamp, it can exceed the penalty's 1.

    Overlooking it changes the gap by the error times the weight, which is itself rounding.
    """
    squares = loops.gram_diagonal(problem.rows, problem.index, problem.cost)
    return 1e-14 * np.sqrt(squares * problem.cost.sum())


class _Stepper:
    def __init__(
        self, problem: Problem, columns: loops.DesignMatrix | None, monitor: Monitor, seed: int
    ) -> None:
        self.problem, self.monitor, self.seed = problem, monitor, seed
        self.terms = problem.terms()
        self.source = columns or ZoneGram(problem)
        self.descent_failed, self.cycles = False, 0.0

    def step(self, weights: Floats, gradient: Floats, share: float) -> None:
        """Take a step for the problem whose loss is multiplied by `share`."""
        # The working set is the support, and as many again of the features that most want in.
        features = np.flatnonzero((weights != 0) | (np.abs(gradient) > 1 / share))
        size = max(2 * int(np.count_nonzero(weights)), _MIN_FEATURES)
        if len(features) > size:
            urgency = np.where(weights[features], math.inf, np.abs(gradient[features]))
            features = np.sort(features[np.argpartition(-urgency, size)[:size]])
        old, slopes = weights[features], share * gradient[features]
        new = old.copy()
        self._minimise_model(features, new, slopes.copy(), 2 * share)
        change = new - old
        move = self._multiply(features, change)
        alpha = np.empty(move.shape)
        # Each weight's |w| is replaced by its chord, which is exact at both ends of the step.
        descent = -float((slopes * change + (np.abs(new) - np.abs(old))).sum())

        def rise(step: float) -> float:
            return share * self.problem.loss.best_alphas(self.terms, 0.0, move, step, alpha)

        overshoots = descent > 0 and rise(1.0) > 1.5 * descent
        step = find_step(rise, descent) if overshoots else 1.0
        weights[features] = old + step * change
        self.terms.advance(move, step)

    def _multiply(self, features: Indices, values: Floats) -> Floats:
        problem = self.problem
        if not isinstance(self.source, ZoneGram):
            return self.source.combine(features, values[:, None])[0, problem.index, None]
        vector = np.zeros((1, problem.rows.width))
        vector[0, features] = values
        return problem.rows.multiply(problem.index, vector)

    def _minimise_model(
        self, features: Indices, weights: Floats, gradient: Floats, curvature: float
    ) -> None:
        problem, source = self.problem, self.source
        zone = problem.loss.zone(problem.target, self.terms.alpha)
        index, fits = problem.index[zone], len(features) <= MAX_FACTORED
        violations = np.abs(gradient + np.sign(weights)) - (weights == 0)
        tolerance = _FORCING * violations.max(initial=0.0)
        if isinstance(source, ZoneGram):
            gram = symmetric(source.over(index).take(features, 0).take(features, 1))
        elif self.descent_failed and fits:
            self.cycles += 2 * len(features) ** 3 / FLOPS_PER_CYCLE
            gram = self._gram_of_columns(source.matrix[features].T[index], problem.cost[zone])
        else:
            row_curvature = np.zeros(problem.rows.n_rows)
            row_curvature[index] = curvature * problem.cost[zone]
            # Sweep for about as long as a step on the Gram matrix would take.
            affordable = len(features) ** 2 / (50 * (10 + source.mean_entries))
            max_sweeps = int(np.clip(affordable, 100, 1000)) if fits else 1000
            self.seed += max_sweeps
            n_sweeps = loops.descend_on_columns(
                source,
                features,
                row_curvature,
                weights,
                gradient,
                tolerance=tolerance,
                max_sweeps=max_sweeps,
                seed=self.seed,
            )
            self.descent_failed = not n_sweeps
            entries = (column_lengths(source)[features] + _VISIT_ENTRIES).sum()
            self.cycles += _CYCLES_PER_ENTRY * entries * (n_sweeps or max_sweeps)
            return
        solve_on_gram(curvature * gram, weights, gradient, tolerance, self.monitor)

    def _gram_of_columns(self, part: Matrix, cost: Floats) -> Floats:
        part = part.tocsr() if sp.issparse(part) else np.ascontiguousarray(part)
        rows = loops.DesignMatrix(part, 0.0, self.monitor)
        gram = np.zeros((rows.width, rows.width))
        loops.add_to_gram(rows, np.arange(len(cost)), cost, 1.0, gram)
        return symmetric(gram[:-1, :-1])
