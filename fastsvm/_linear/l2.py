"""Choosing between the two solvers for the l2 penalty, and handing over from one to the other."""

from dataclasses import replace

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.descent import descend
from fastsvm._linear.newton import Newton
from fastsvm._linear.problem import Problem
from fastsvm._linear.systems import factor_work, gram_work
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats

# Smoothing starts wider than the targets, so that every row is in the quadratic zone.
_FIRST_MU = 5.0
# Descent is not tried if Newton's method should cost fewer passes than this.
_MIN_PASSES = 3
# With up to this many alphas in use for each weight, a problem may be close to a hard margin. The
# second figure holds if they are under this share of the rows, as noise would put most in use.
_FEW_PER_WEIGHT, _MOST_PER_WEIGHT, _SMALL_SHARE = 3, 10, 1 / 3
# Very tall problems start from one row in this many.
_THINNING = 8
_MIN_ROWS_TO_THIN = 10_000


def solve_l2(
    problem: Problem, terms: loops.Terms, weights: Floats | None, tracker: Tracker, seed: int
) -> None:
    """Start from the terms' alpha, and from the weights behind their residuals if there are any.

    The tracker gets the solution, and the terms its alpha.
    """
    alpha = terms.alpha
    if weights is not None and problem.certify(
        terms, weights, problem.dual_weights(terms), tracker
    ):
        return
    mu = first_mu(problem)
    patience = _newton_passes(problem)
    if patience > _MIN_PASSES:
        warm = weights is not None
        weights = descend(problem, terms, tracker, patience=patience, seed=seed)
        if weights is None:
            return
        if warm:
            weights = tracker.weights.copy()
            problem.score(terms, weights)
        mu = max(mu, _interpolating_mu(problem, int(np.count_nonzero(alpha))))
    elif weights is None:
        weights = np.zeros((alpha.shape[1], problem.rows.width))
        if len(problem.index) > max(_MIN_ROWS_TO_THIN, 20 * _THINNING * weights.size):
            mu = _start_from_sample(problem, terms, weights, mu, tracker, seed)
    terms.centre[:] = alpha
    Newton(problem, terms, weights, mu, tracker).run()


def first_mu(problem: Problem) -> float:
    return 0.0 if problem.loss.curvature else _FIRST_MU * problem.target_size


def _newton_passes(problem: Problem) -> float:
    """A guess at the work of Newton's method, in passes of coordinate descent."""
    rows, (n_rows, n_outputs) = problem.rows, problem.target.shape
    one_pass = problem.pass_work
    factored = factor_work(n_outputs * rows.width) + gram_work(rows, n_rows) / 30
    # Near a hard margin, a squared loss is as hard as one with a kink. Cheap steps still win.
    is_hard = factored > one_pass and _interpolating_mu(problem, n_rows) > 0
    is_smooth = problem.loss.curvature and not is_hard
    # Without curvature, rare columns leave Newton's equations badly conditioned.
    n_cg_steps = 100 if rows.sparse and not is_smooth else 30
    iterated = n_cg_steps * (one_pass + 8 * n_outputs * rows.width)
    n_steps = 8 if is_smooth else 40
    return n_steps * min(factored, iterated) / one_pass


def _interpolating_mu(problem: Problem, n_alphas: int) -> float:
    """The smoothing for a problem with few support vectors, which is close to a hard margin.

    Without it, each Newton step would be cut short by the next row to reach the margin.
    """
    per_weight = (
        _MOST_PER_WEIGHT if n_alphas < _SMALL_SHARE * problem.target.size else _FEW_PER_WEIGHT
    )
    if n_alphas > per_weight * problem.target.shape[1] * problem.rows.width:
        return 0.0
    mu = 0.3 * float(np.mean(problem.cost * problem.rows.squared_norms()[problem.index]))
    return mu if mu > 20 * problem.loss.curvature else 0.0


def thinned(problem: Problem, seed: int) -> Problem:
    """About the same problem, on a few of the rows."""
    chosen = np.arange(0, len(problem.index) - _THINNING, _THINNING)
    chosen += np.random.default_rng(seed).integers(_THINNING, size=len(chosen))
    return replace(
        problem,
        index=problem.index[chosen],
        cost=_THINNING * problem.cost[chosen],
        target=problem.target[chosen],
    )


def _start_from_sample(
    problem: Problem, terms: loops.Terms, weights: Floats, mu: float, tracker: Tracker, seed: int
) -> float:
    """Set weights and terms from a rough fit of some of the rows. Return the mu it reached."""
    sample, rough = thinned(problem, seed), tracker.rough()
    newton = Newton(sample, sample.terms(), weights, mu, rough)
    newton.run()
    problem.score(terms, weights)
    problem.set_best_alphas(terms, newton.mu)
    return newton.mu
