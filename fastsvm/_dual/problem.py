"""The terms of the problem in `variables.pyx`, and its solutions."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastsvm._dual.outcome import OUTCOME
from fastsvm._dual.variables import feasible_point
from fastsvm._runtime.arrays import Floats

# An array of the records in `outcome.pxd`, or one of them.
Outcomes: TypeAlias = Any


class DualProblem(NamedTuple):
    linear: Floats
    bound: Floats  # Shape (2, n): the limits of beta's positive and negative parts.
    epsilon: float = 0.0
    # The sum that each part must have: a row for each part, and in a batch a column for each
    # problem. Without it, the two sums need only be equal.
    totals: Floats | None = None
    # Whether each total is a constraint of its own, or only their difference is.
    n_groups: int = 1

    def part(self, index: int, span: slice) -> "DualProblem":
        """One problem of a batch."""
        return self._replace(
            linear=self.linear[span],
            bound=np.ascontiguousarray(self.bound[:, span]),
            totals=None if self.totals is None else self.totals.reshape(2, -1)[:, index],
        )


class Solved(NamedTuple):
    """The solutions of problems laid end to end. Each field has a row for each value of C."""

    betas: Floats
    products: Floats  # K beta.
    outcomes: Outcomes  # A column for each problem.

    @classmethod
    def empty(cls, n_steps: int, n_variables: int, n_problems: int) -> "Solved":
        betas, products = np.empty((2, n_steps, n_variables))
        return cls(betas, products, np.empty((n_steps, n_problems), OUTCOME))


def warm_point(problem: DualProblem, beta: Floats) -> Floats:
    """A feasible alpha from another problem's solution, scaled so that its bounds meet these."""
    alpha = np.maximum([beta, -beta], 0) * (problem.bound > 0)
    used = alpha > 0
    if not used.any():
        return feasible_point(problem)
    if problem.totals is None:
        alpha *= np.min(problem.bound[used] / alpha[used])
    else:
        alpha *= problem.totals.sum() / alpha.sum()
    return feasible_point(problem, np.where(alpha > (1 - 1e-9) * problem.bound, np.inf, alpha))
