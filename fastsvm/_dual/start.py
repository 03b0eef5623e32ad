"""A start for problems whose sums are fixed above zero, as nu fixes them.

The rows that begin at a bound cost a pass, and each wrong one costs two more rows of K. A sample's
solution tells most of the right ones.
"""

import numpy as np

from fastsvm._dual.problem import DualProblem
from fastsvm._dual.solver import Solver
from fastsvm._dual.variables import feasible_point
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._runtime.arrays import Floats, Indices

_FEWEST_ROWS = 1500
# The sample has one row in this many. It is solved to this share of its first gap, in at most so
# many steps for each row.
_SPACING, _GOAL, _STEPS_PER_ROW = 16, 1e-3, 2


def gains_from_sample(problem: DualProblem, evaluator: Evaluator) -> bool:
    """nu-SVR does not: its two parts can start on the same rows, where they cancel."""
    return (
        problem.totals is not None
        and len(problem.linear) >= _FEWEST_ROWS
        and not (evaluator.costs["cheap_products"] or evaluator.costs["latent_from"])
        and not problem.bound.all(axis=0).any()
        and bool(problem.bound[problem.totals > 0, ::_SPACING].any(axis=1).all())
    )


def sampled_start(
    problem: DualProblem, samples: Indices, solver: Solver, evaluator: Evaluator
) -> Floats:
    """Fill each part's total with the rows that have the best slopes at the sample's solution."""
    assert problem.totals is not None
    slopes = _sample_products(problem, samples, solver, evaluator) + problem.linear
    alpha, rising = np.zeros(problem.bound.shape), slopes.argsort(kind="stable")
    for part, order in enumerate((rising, rising[::-1])):
        bound = problem.bound[part, order]
        alpha[part, order] = np.clip(problem.totals[part] - (bound.cumsum() - bound), 0, bound)
    return feasible_point(problem, alpha)


def _sample_products(
    problem: DualProblem, samples: Indices, solver: Solver, evaluator: Evaluator
) -> Floats:
    bound = problem.bound[:, ::_SPACING]
    sums = bound.sum(axis=1, keepdims=True)
    bound = bound / np.where(sums > 0, sums, 1) * problem.bound.sum(axis=1, keepdims=True)
    few = problem._replace(linear=problem.linear[::_SPACING].copy(), bound=bound.copy(order="C"))
    task, solver.task, solver.n_iter = solver.task, -1, 0
    solver.load(samples[::_SPACING].copy(), evaluator)
    solver.pose(few, feasible_point(few))
    most_steps = _STEPS_PER_ROW * len(few.linear)
    solver.run(_GOAL * solver.survey(), most_steps, most_steps, np.inf)
    solver.task, alpha = task, np.zeros(problem.bound.shape)
    alpha[:, ::_SPACING] = solver.variables.alpha_array
    solver.load(samples, evaluator)
    solver.pose(problem, alpha)
    return solver.variables.product_array
