"""Solving one problem for several values of C, which share kernel values and warm starts."""

import numpy as np

from fastsvm._dual.path import grow, pivoting_work, run_path
from fastsvm._dual.problem import DualProblem, Outcomes, Solved
from fastsvm._dual.solver import TRUSTED_ROUNDING, Stop
from fastsvm._dual.trainer import SMALL, SMALL_TARGET, TARGET, Trainer
from fastsvm._dual.variables import feasible_point
from fastsvm._runtime.arrays import Floats, Indices

# Up to this size, checking each float32 solution costs more than float32 saves along a path.
_EXACT_ROWS = 1024
# With more free variables, pivoting on a large problem measures slower than SMO in float32.
_MOST_FREE = 300
_CYCLES_PER_SMO_STEP = 700


def follow(trainer: Trainer, rows: Indices, problem: DualProblem, Cs: Floats) -> Solved:
    """Solve for each C, in increasing order. `problem` is the one for C = 1.

    Small problems go to `run_path` at once. Large ones start with the trainer, which can use
    float32, and change over when pivoting promises to be quicker. Whatever `run_path` cannot
    finish goes back to the trainer, which has other methods.
    """
    n, tol, solver = len(rows), trainer.settings.tol, trainer.solver
    solved = Solved.empty(len(Cs), n, 1)
    outcomes, may_pivot, step = solved.outcomes[:, 0], problem.n_groups == 1, 0
    limits = {
        "tol": tol * (TARGET if n > SMALL else SMALL_TARGET),
        "most_noise": tol * TRUSTED_ROUNDING,
        "most_steps": 50 * n if n <= _EXACT_ROWS else 0,
    }
    while step < len(Cs):
        start, last, ratio = None, outcomes[step - 1], Cs[step] / Cs[max(step - 1, 0)]
        if may_pivot and (n <= _EXACT_ROWS if step == 0 else _should_pivot(trainer, last, ratio)):
            alpha = trainer.alpha if step else np.zeros((2, n))
            solver.load(rows, trainer.exact)
            step = run_path(trainer, problem, Cs, step, alpha, solved, **limits)
            if step == len(Cs):
                break
            may_pivot, start = False, trainer.alpha
        scaled = problem._replace(
            bound=Cs[step] * problem.bound,
            totals=None if problem.totals is None else Cs[step] * problem.totals,
        )
        if step and start is None and last["stop"] == Stop.CONVERGED:
            outcomes[step] = _advance(trainer, scaled, ratio, last)
        else:
            trainer.load(rows)
            trainer.pose(scaled, feasible_point(scaled, start))
            outcomes[step] = trainer.finish()
        solved.betas[step], solved.products[step] = trainer.beta, trainer.product
        step += 1
    return solved


def _advance(trainer: Trainer, problem: DualProblem, ratio: float, last: Outcomes) -> Outcomes:
    """Go on from the trainer's last solution to that of a problem with wider bounds."""
    solver = trainer.solver
    if not grow(solver.variables, problem.bound, ratio, True):
        trainer.pose(problem, trainer.alpha)
        solver.survey()
        outcome = last.copy()
        outcome["n_iter"], outcome["duality_gap"] = 0, trainer.outcome()["duality_gap"]
        return outcome
    if trainer.evaluator not in (trainer.exact, trainer.evaluator_for(problem)):
        trainer.load(trainer.samples)
    trainer.pose(problem, trainer.alpha)
    return trainer.finish()


def _should_pivot(trainer: Trainer, last: Outcomes, ratio: float) -> bool:
    alpha, n = trainer.alpha, len(trainer.samples)
    n_free = int(np.count_nonzero((alpha > 0) & (alpha < trainer.problem.bound)))
    if last["stop"] or n_free > _MOST_FREE or n_free == np.count_nonzero(alpha):
        return False
    smo = _CYCLES_PER_SMO_STEP * last["n_iter"] * ratio**0.5
    # The change of precision computes every product anew, and empties the cache.
    rows = 0.0 if trainer.evaluator is trainer.exact else trainer.matrix.row_length / 10 - 2
    return bool(pivoting_work(n, n_free, ratio) + rows * n * np.count_nonzero(alpha) < smo)
