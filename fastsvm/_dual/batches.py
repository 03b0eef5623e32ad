"""Problems laid end to end, so that Python's cost is paid once for many small ones."""

from typing import NamedTuple

import numpy as np

from fastsvm._dual.batch import run_batch
from fastsvm._dual.solver import Stop
from fastsvm._dual.trainer import SMALL, SMALL_TARGET, TRUSTED_ROUNDING, Outcome, Trainer
from fastsvm._dual.variables import feasible_point
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._train.formulations import DualProblem

_ROWS_PER_BATCH = 4096
# A small problem that needs more cycles than this goes to the trainer, which has other methods.
_MOST_WORK = 3e7


class Solved(NamedTuple):
    alpha: Floats
    product: Floats
    outcomes: Floats  # A column of `Outcome`'s fields for each problem.


def group(sizes: Indices) -> list[Indices]:
    """Split problems into batches: the large ones alone and first, then the small ones."""
    order = np.argsort(-sizes, kind="stable")
    n_large = int(np.count_nonzero(sizes > SMALL))
    step = _ROWS_PER_BATCH // int(sizes[order[n_large]]) if n_large < len(sizes) else 1
    edges = [*range(n_large), *range(n_large, len(sizes), step), len(sizes)]
    return [order[edges[k] : edges[k + 1]] for k in range(len(edges) - 1)]


class Batch:
    """Problem k is on samples[starts[k]:starts[k + 1]]."""

    def __init__(self, trainer: Trainer, samples: Indices, starts: Indices) -> None:
        self.trainer, self.samples, self.starts = trainer, samples, starts
        self.is_small = starts[1] <= SMALL
        if not self.is_small:
            trainer.load(samples)  # Once, so that every problem on these rows shares the cache.

    def solve(
        self,
        problem: DualProblem,
        near: Floats | None = None,
        start: Floats | None = None,
        hard: bool = False,
    ) -> Solved:
        """Start from the feasible point closest to `near`, or else as `Trainer.solve` does."""
        trainer, starts, tol = self.trainer, self.starts, self.trainer.settings.tol
        alpha = np.zeros(problem.bound.shape) if near is None else near.copy()
        product = np.empty(len(self.samples))
        outcomes = np.empty((len(Outcome._fields), len(starts) - 1))
        pending = list(range(len(starts) - 1))
        if self.is_small and start is None and not hard:
            run_batch(
                trainer.solver,
                trainer.exact,
                trainer.matrix.error_scale,
                self.samples,
                starts,
                problem,
                alpha,
                product,
                outcomes,
                SMALL_TARGET * tol,
                trainer.settings.max_iter,
                _MOST_WORK,
            )
            found = Outcome(*outcomes)
            doubtful = (found.stop != Stop.CONVERGED.value) | (found.noise > TRUSTED_ROUNDING * tol)
            pending = doubtful.nonzero()[0].tolist()
        for k in pending:
            span = slice(starts[k], starts[k + 1])
            if self.is_small:
                trainer.load(self.samples[span])
            part = problem.part(k, span)
            if near is None or hard:
                outcome = trainer.solve(part, tol, None if start is None else start[span], hard)
            else:
                trainer.pose(part, feasible_point(part, near[:, span]))
                outcome = trainer.finish(tol)
            alpha[:, span], product[span], outcomes[:, k] = trainer.alpha, trainer.product, outcome
        return Solved(alpha, product, outcomes)
