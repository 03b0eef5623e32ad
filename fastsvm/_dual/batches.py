"""The way in to the solver: problems laid end to end, each for one C or for several.

Python's cost is then paid once for many small problems.
"""

from collections.abc import Sequence

import numpy as np

from fastsvm._dual.batch import run_batch
from fastsvm._dual.continuation import follow
from fastsvm._dual.primal import constant_model
from fastsvm._dual.problem import DualProblem, Solved
from fastsvm._dual.solver import Stop
from fastsvm._dual.trainer import SMALL, SMALL_TARGET, TARGET, Trainer
from fastsvm._dual.variables import feasible_point
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._runtime.arrays import Floats, Indices

_ROWS_PER_BATCH = 8192
_FEW = _ROWS_PER_BATCH // SMALL
# Stored values need no audit, so larger problems need no Python either.
_LARGEST_STORED = 1024
# Among many problems on short rows, Python's share outweighs what float32 saves up to this size.
_MANY, _SHORT_ROW, _LARGEST_SHORT = 10, 32, 700
# In float32, the rest of tol is left for the errors of the entries.
ROUNDED_TARGET = 0.6
# A small problem that needs more cycles than these goes to the trainer, which has other methods.
_WORK_PER_ENTRY, _MOST_WORK = 6000, 3e7
# Once a few of many problems have failed, so has the fit, and the others get no further methods.
_MOST_FAILURES, _MANY_TO_FAIL = 2, 50
# The folds of a problem that has stalled will stall too, and get this share of its budget.
_EFFORT_AFTER_STALL = 0.1


def _largest_in_batch(matrix: KernelMatrix) -> int:
    needs_no_audit = matrix.stored_error or (matrix.is_stored and not matrix.allows_float32)
    return _LARGEST_STORED if needs_no_audit else SMALL


def group(problems: Indices, sizes: Indices, matrix: KernelMatrix, *, alone: bool) -> list[Indices]:
    """Split problems into batches: the large ones alone and first, then the small ones. Those of
    size zero are left out."""
    sizes, limit = sizes[problems], 0 if alone else _largest_in_batch(matrix)
    if limit and matrix.row_length <= _SHORT_ROW and len(sizes) >= _MANY:
        limit = max(limit, _LARGEST_SHORT)
    if (
        len(sizes) < _FEW
        and min(listed := sizes.tolist(), default=0) > 0
        and max(listed) <= SMALL <= limit
    ):
        return [problems]
    order = (-sizes).argsort(kind="stable")
    n, n_large = np.count_nonzero(sizes), np.count_nonzero(sizes > limit)
    size = int(sizes[order[n_large]]) if n_large < n else SMALL
    step = max(_ROWS_PER_BATCH * min(size, SMALL) // size**2, 2)  # Even work, for the threads.
    edges, problems = [*range(n_large), *range(n_large, n, step), n], problems[order]
    return [problems[edges[k] : edges[k + 1]] for k in range(len(edges) - 1)]


class Batch:
    """Problem k is on samples[starts[k]:starts[k + 1]]. Without `starts`, there is one."""

    def __init__(self, trainer: Trainer, samples: Indices, starts: Indices | None = None) -> None:
        self.trainer, self.samples = trainer, samples
        self.starts = np.array([0, len(samples)]) if starts is None else starts
        self.is_small = starts is not None and (
            len(starts) > 2 or starts[1] <= _largest_in_batch(trainer.matrix)
        )
        self.stalled: set[int] = set()
        self.n_failed = 0
        if not self.is_small:
            trainer.load(samples)  # Once, so that every problem on these rows shares the cache.

    def solve(
        self,
        problem: DualProblem,
        Cs: Floats,
        *,
        near: Floats | None = None,
        start: Floats | None = None,
        hard: bool = False,
    ) -> Solved:
        """With several `Cs`, follow the batch's one problem, posed for C = 1, through them.

        With one, the problems are posed for it. They start from the feasible point closest to the
        beta `near`, or else as `Trainer.solve` does.
        """
        trainer, starts, tol = self.trainer, self.starts, self.trainer.settings.tol
        if len(Cs) > 1:
            return follow(trainer, self.samples, problem.part(0, slice(None)), Cs)
        solved = Solved.empty(1, len(self.samples), len(starts) - 1)
        alpha = np.zeros(problem.bound.shape) if near is None else np.maximum([near, -near], 0)
        pending: Sequence[int] = range(len(starts) - 1)
        is_batched = self.is_small and start is None and not hard
        if is_batched:
            n, error = starts[1], trainer.matrix.stored_error or 0.0
            pending = run_batch(
                trainer,
                problem,
                self.samples,
                starts,
                alpha,
                solved,
                tol=tol * (SMALL_TARGET if n <= SMALL else ROUNDED_TARGET if error else TARGET),
                max_work=min(_WORK_PER_ENTRY * float(n) ** 2, _MOST_WORK),
                entry_error=error,
            )
        for k in pending:
            span = slice(starts[k], starts[k + 1])
            part = problem.part(k, span)
            if is_batched and self.n_failed >= _MOST_FAILURES and len(starts) > _MANY_TO_FAIL:
                _concede(part, solved, k, span)
                continue
            if self.is_small:
                trainer.load(self.samples[span])
            if near is None or hard:
                outcome = trainer.solve(part, None if start is None else start[span], hard)
            else:
                trainer.pose(part, feasible_point(part, alpha[:, span]))
                outcome = trainer.finish(effort=_EFFORT_AFTER_STALL if k in self.stalled else 1.0)
            solved.betas[0, span], solved.products[0, span] = trainer.beta, trainer.product
            solved.outcomes[0, k] = outcome
            if outcome["stop"] >= Stop.STALLED.value:
                self.stalled.add(k)
                self.n_failed += outcome["stop"] == Stop.FAILED.value
        return solved


def _concede(problem: DualProblem, solved: Solved, k: int, span: slice) -> None:
    """Leave a problem where SMO stopped, or at w = 0 if that is the better model."""
    outcome, constant = solved.outcomes[0, k], constant_model(problem)
    reached = outcome["duality_gap"] - outcome["dual_objective"]
    outcome["stop"] = Stop.FAILED.value
    if (
        problem.totals is not None
        or not 0 <= outcome["squared_norm"] / 2 <= reached <= constant.objective
    ):
        solved.betas[0, span] = solved.products[0, span] = 0
        outcome["intercept"], outcome["width"] = constant.intercept, constant.width
        outcome["squared_norm"] = outcome["dual_objective"] = outcome["noise"] = 0
        outcome["duality_gap"] = constant.objective
