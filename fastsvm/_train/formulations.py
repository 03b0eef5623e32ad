"""Each kind of machine as a case of the problem in `_dual/variables.pyx`.

`cost` is C times a row's weight. `positive` marks the rows of the first class.
"""

import numpy as np
from numpy.typing import NDArray

from fastsvm._dual.problem import DualProblem
from fastsvm._runtime.arrays import Floats, Indices

_LINEAR_TERMS = np.array([1.0, -1.0])
_MOST_CANCELLED = 1e6


def costs(C: float, weights: Floats) -> Floats:
    """A hard margin ignores the weights, and `Trainer.solve` scales its bounds."""
    if np.inf == C:
        return np.ones_like(weights)
    if C > 1 and float(C) * float(weights.max()) == np.inf:
        raise ValueError(f"C={C:g} times the largest weight overflows float64. Lower either.")
    return C * weights


def _by_sign(positive: NDArray[np.bool_], limit: Floats) -> Floats:
    bound = np.empty((2, len(limit)))
    np.multiply(limit, positive, out=bound[0])
    np.subtract(limit, bound[0], out=bound[1])
    return bound


def c_svc(positive: NDArray[np.bool_], cost: Floats) -> DualProblem:
    """Minimise b'Kb / 2 - sign'b with sum(b) = 0 and 0 <= sign * b <= cost."""
    return DualProblem(_LINEAR_TERMS.take(positive), _by_sign(positive, cost))


def nu_svc(positive: NDArray[np.bool_], weight: Floats, nu: float, starts: Indices) -> DualProblem:
    """Minimise b'Kb / 2 with 0 <= sign * b <= weight, each class summing to nu sum(weight) / 2.

    This is a batch of problems, which begin at `starts`.
    """
    bound = _by_sign(positive, weight)
    sums = np.add.reduceat(bound, starts, axis=1)
    total = np.minimum(nu * sums.sum(axis=0) / 2, sums.min(axis=0))
    return DualProblem(np.zeros_like(weight), bound, totals=np.array([total, total]), n_groups=2)


def classification(
    positive: NDArray[np.bool_], limit: Floats, nu: float | None, starts: Indices
) -> DualProblem:
    return c_svc(positive, limit) if nu is None else nu_svc(positive, limit, nu, starts[:-1])


def epsilon_svr(target: Floats, cost: Floats, epsilon: float) -> DualProblem:
    """Minimise b'Kb / 2 - target'b + epsilon sum(|b|) with sum(b) = 0 and |b| <= cost."""
    return DualProblem(-target, np.array([cost, cost]), epsilon)


def nu_svr(target: Floats, cost: Floats, nu: float, starts: Indices | None = None) -> DualProblem:
    """Minimise b'Kb / 2 - target'b with |b| <= cost, each part summing to nu sum(cost) / 2."""
    total = nu * (cost.sum(keepdims=True) if starts is None else np.add.reduceat(cost, starts)) / 2
    return DualProblem(-target, np.array([cost, cost]), totals=np.array([total, total]), n_groups=2)


def budget_cancels(betas: Floats, cost: Floats, nu: float) -> NDArray[np.bool_]:
    """Whether nu-SVR's two parts hold so much more than their difference that it loses digits.

    The tube then has no width, so epsilon-SVR has the same optimum, and parts that do not overlap.
    """
    return nu * cost.sum(axis=-1) > _MOST_CANCELLED * np.abs(betas).sum(axis=-1)


def target_offset(target: Floats) -> float:
    """What the intercept takes, since it would otherwise cost the slopes their digits."""
    return np.partition(target, len(target) // 2)[len(target) // 2]  # No wild value moves this.


def regression(
    target: Floats, cost: Floats, epsilon: float, nu: float | None
) -> tuple[DualProblem, float]:
    """epsilon-SVR, or nu-SVR if `nu` is given, and what to add to its intercept."""
    offset = target_offset(target)
    if nu is None:
        return epsilon_svr(target - offset, cost, epsilon), offset
    return nu_svr(target - offset, cost, nu), offset


def one_class(weight: Floats, nu: float) -> DualProblem:
    """Minimise b'Kb / 2 with 0 <= b <= weight and sum(b) = nu sum(weight)."""
    zeros = np.zeros_like(weight)
    return DualProblem(zeros, np.array([weight, zeros]), totals=np.array([nu * weight.sum(), 0]))


def svdd(weight: Floats, nu: float, diagonal: Floats) -> DualProblem:
    """The smallest ball (Tax and Duin, 2004), with b scaled as in `one_class`."""
    return one_class(weight, nu)._replace(linear=-nu * weight.sum() / 2 * diagonal)
