"""Sequential minimal optimisation as it is taught, in NumPy, one step at a time.

Both generators solve the dual problem of a two-class SVM, with y = -1 or 1:

    maximise sum(alpha) - (alpha y)' K (alpha y) / 2,  with 0 <= alpha <= C and sum(alpha y) = 0.

A row's decision value is f = K (alpha y) + b, and its error is E = f - y. The sum is fixed, so the
least that can move is a pair of variables, and the best move of a pair has a closed form. The two
methods differ only in how they choose the pair.

The method is J. Platt's, from "Sequential Minimal Optimization" (1998). The simplified form is the
one of Stanford's CS229, here with a stopping rule that cannot end short of the optimum by bad luck.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_X_y

from fastsvm._runtime.arrays import Floats

__all__ = ["Step", "platt_smo", "simplified_smo"]

# A relative change smaller than this is rounding error.
_ROUNDING = 1e-13


def simplified_smo(
    K: ArrayLike, y: ArrayLike, C: float = 1.0, *, tol: float = 1e-3, random_state: int = 0
) -> Iterator["Step"]:
    """Pair each variable that violates its optimality condition with a random second one.

    Parameters
    ----------
    K : array-like of shape (n_samples, n_samples)
        The kernel matrix: ``X @ X.T``, ``sklearn.metrics.pairwise.rbf_kernel(X)`` and so on.
    y : array-like of shape (n_samples,)
        Labels of two classes. The greater is the positive one, as in `SVC`.
    C, tol : float
        As in `SVC`. C must be finite.
    random_state : int
        Seeds the random choices.

    Yields
    ------
    step : Step
        The state after each move of a pair.

    Examples
    --------
    >>> *_, last = simplified_smo([[1, -1], [-1, 1]], ["no", "yes"])
    >>> last.alpha
    array([0.5, 0.5])
    """
    dual, rng = _Dual.checked(K, y, C, tol), np.random.default_rng(random_state)
    n = len(dual.y)
    alpha, b = np.zeros(n), 0.0

    def error(k: int) -> float:
        return dual.K[k] @ (alpha * dual.y) + b - dual.y[k]

    # A pass may move nothing by chance. After this many in a row, every partner has been tried.
    idle_passes = 0
    while dual.kkt_violation(alpha) > tol and idle_passes < 30 * n:
        idle_passes += 1
        for i in range(n):
            if not dual.violates(i, alpha, E_i := error(i)):
                continue
            j = int(i + rng.integers(1, n)) % n  # Any row but i.
            if move := dual.best_move(i, j, alpha, E_i, error(j)):
                alpha[i], alpha[j], shift = move
                b += shift
                idle_passes = 0
                yield Step(i, j, alpha.copy(), dual)
    dual.warn_if_stalled(alpha)


def platt_smo(
    K: ArrayLike, y: ArrayLike, C: float = 1.0, *, tol: float = 1e-3, random_state: int = 0
) -> Iterator["Step"]:
    """Platt's full method. It takes and yields the same as `simplified_smo`.

    It alternates one pass over all the variables with repeated passes over the non-bound ones
    (0 < alpha < C), which do most of the moving. It caches the errors, and pairs i with the j that
    has the largest ``|E[i] - E[j]|``, since the step is proportional to that.

    Examples
    --------
    >>> *_, last = platt_smo([[1, -1], [-1, 1]], ["no", "yes"])
    >>> last.objective
    0.5
    """
    dual, rng = _Dual.checked(K, y, C, tol), np.random.default_rng(random_state)
    n = len(dual.y)
    alpha = np.zeros(n)
    E = -dual.y  # The error cache. Platt keeps the non-bound rows'; in NumPy, all is as quick.

    def non_bound() -> list[int]:
        return np.flatnonzero((alpha > 0) & (alpha < C)).tolist()

    def partners(i: int) -> Iterator[int]:
        """The most promising first. In case it cannot move, the rest from a random start."""
        if free := non_bound():
            yield free[np.abs(E[i] - E[free]).argmax()]
        for rows in (free, range(n)):
            start = rng.integers(len(rows) + 1)
            yield from chain(rows[start:], rows[:start])

    examine_all = True
    while True:
        n_moves = 0
        for i in range(n) if examine_all else non_bound():
            if not dual.violates(i, alpha, E[i]):
                continue
            for j in partners(i):
                if move := dual.best_move(i, j, alpha, E[i], E[j]):
                    new_i, new_j, shift = move
                    E += (new_i - alpha[i]) * dual.y[i] * dual.K[i] + shift
                    E += (new_j - alpha[j]) * dual.y[j] * dual.K[j]
                    alpha[i], alpha[j] = new_i, new_j
                    n_moves += 1
                    yield Step(i, j, alpha.copy(), dual)
                    break
        if examine_all and n_moves == 0:
            break
        examine_all = not examine_all and n_moves == 0
    dual.warn_if_stalled(alpha)


class _Dual(NamedTuple):
    """The problem, and the mathematics that both methods share."""

    K: Floats
    y: Floats
    C: float
    tol: float

    def violates(self, i: int, alpha: Floats, E_i: float) -> bool:
        """A row inside its margin needs alpha = C, and one beyond it needs alpha = 0."""
        beyond = self.y[i] * E_i  # y f - 1
        allowed = self.tol / 2  # tol is for a pair of rows.
        return (beyond < -allowed and alpha[i] < self.C) or (beyond > allowed and alpha[i] > 0)

    def best_move(
        self, i: int, j: int, alpha: Floats, E_i: float, E_j: float
    ) -> tuple[float, float, float] | None:
        """The pair's best alphas and the change in b, or None if it cannot move."""
        K, y, C, _ = self
        # To keep the sum, the pair moves along a line, which leaves the box at L and H.
        if y[i] == y[j]:
            L, H = max(0, alpha[i] + alpha[j] - C), min(C, alpha[i] + alpha[j])
        else:
            L, H = max(0, alpha[j] - alpha[i]), min(C, C + alpha[j] - alpha[i])
        slope, eta = y[j] * (E_i - E_j), K[i, i] + K[j, j] - 2 * K[i, j]
        if i == j or slope == 0:
            return None
        # With no curvature, as between equal rows, the objective rises all the way to an end.
        peak = alpha[j] + slope / eta if eta > 0 else math.copysign(math.inf, slope)
        new_j = min(max(peak, L), H)
        noise = _ROUNDING * (alpha[i] + alpha[j] + new_j)
        if abs(new_j - alpha[j]) <= noise:
            return None
        new_i = alpha[i] + y[i] * y[j] * (alpha[j] - new_j)
        new_i, new_j = (0 if a < noise else C if a > C - noise else a for a in (new_i, new_j))

        # A non-bound row lies on its margin, so b must cancel its new error.
        d_i, d_j = y[i] * (new_i - alpha[i]), y[j] * (new_j - alpha[j])
        b_i = -(E_i + d_i * K[i, i] + d_j * K[i, j])
        b_j = -(E_j + d_i * K[i, j] + d_j * K[j, j])
        return new_i, new_j, b_i if 0 < new_i < C else b_j if 0 < new_j < C else (b_i + b_j) / 2

    def intercept_limits(self, alpha: Floats) -> tuple[float, float]:
        """Each row's condition bounds b from below, above or both. At the optimum, they agree."""
        on_margin = self.y - self.K @ (alpha * self.y)  # The b that puts each row on its margin.
        from_below = np.where(self.y > 0, alpha < self.C, alpha > 0)
        from_above = np.where(self.y > 0, alpha > 0, alpha < self.C)
        return float(on_margin[from_below].max()), float(on_margin[from_above].min())

    def kkt_violation(self, alpha: Floats) -> float:
        lowest, highest = self.intercept_limits(alpha)
        return max(lowest - highest, 0.0)

    def warn_if_stalled(self, alpha: Floats) -> None:
        if (violation := self.kkt_violation(alpha)) > self.tol:
            warnings.warn(
                f"SMO stalled with a KKT violation of {violation:.2g} (tol={self.tol}): its steps "
                "are lost in rounding. Scale the features, lower C or raise tol.",
                ConvergenceWarning,
                stacklevel=3,
            )

    @classmethod
    def checked(cls, K: ArrayLike, y: ArrayLike, C: float, tol: float) -> "_Dual":
        matrix, labels = check_X_y(K, y, dtype=np.float64, order="C")
        if len(matrix) != matrix.shape[1] or (
            np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max()
        ):
            raise ValueError(
                f"K must be a square, symmetric kernel matrix; this one of shape {matrix.shape} is "
                "not. For the linear kernel of rows X, pass X @ X.T."
            )
        classes, index = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(f"y must have two classes; it has {len(classes)}.")
        if not (0 < C < math.inf and 0 < tol < 2):  # At alpha = 0 the violation is 2.
            raise ValueError(f"C must be finite and > 0, and tol in (0, 2); got {C=} and {tol=}.")
        return cls(matrix, 2.0 * index - 1, C, tol)


@dataclass(frozen=True, eq=False)
class Step:
    """The state after a move. Each property is worked out from `alpha` when it is read.

    Attributes
    ----------
    i, j : int
        The rows whose variables moved.
    alpha : ndarray of shape (n_samples,)
        All the dual variables. Later steps do not change this array.
    """

    i: int
    j: int
    alpha: Floats = field(repr=False)
    _dual: _Dual = field(repr=False)

    @property
    def dual_coef(self) -> Floats:
        """``alpha * y``. The decision values are ``K @ dual_coef + intercept``."""
        return self.alpha * self._dual.y

    @property
    def intercept(self) -> float:
        """The b that least violates the optimality conditions.

        SMO's running b looks at two rows only, and can end far off if no variable is non-bound.
        """
        return sum(self._dual.intercept_limits(self.alpha)) / 2

    @property
    def objective(self) -> float:
        """The dual objective. It rises with each step, towards `SVC`'s `objective_`."""
        return float(self.alpha.sum() - self.dual_coef @ self._dual.K @ self.dual_coef / 2)

    @property
    def dual_gap(self) -> float:
        """The primal objective less the dual one. The optimum lies between them."""
        K, y, C, _ = self._dual
        product = K @ self.dual_coef
        slack = np.maximum(1 - y * (product + self.intercept), 0)
        return max(float(self.dual_coef @ product + C * slack.sum() - self.alpha.sum()), 0.0)

    @property
    def kkt_violation(self) -> float:
        """The violation that `tol` bounds, as in `SVC`'s `kkt_violation_`."""
        return self._dual.kkt_violation(self.alpha)
