"""OneClassSVM and SVDD."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from fastsvm._dual.trainer import Outcome
from fastsvm._estimators.blockwise import blockwise
from fastsvm._estimators.callable_kernel import self_similarity
from fastsvm._estimators.docstrings import documented
from fastsvm._estimators.kernel_machine import KernelMachine
from fastsvm._estimators.validation import check_weights
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.expansion import FormulaExpansion
from fastsvm._model.probability import inlier_probability
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor
from fastsvm._train.training import Solution, train_detector


class NoveltyDetector(OutlierMixin, KernelMachine):
    _balanced = False
    _is_ball: ClassVar[bool]
    nu: float

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the region that holds most of the rows of X. `y` is ignored."""
        return super().fit(X, y, sample_weight)

    def _check_X(self, X: Any, kernel: Any, *, reset: bool) -> Any:
        if self._is_ball and kernel == "precomputed":
            raise ValueError(
                "SVDD needs k(x, x) for each new row, which a precomputed kernel does not give. "
                "Pass the kernel as a function, or use OneClassSVM."
            )
        return super()._check_X(X, kernel, reset=reset)

    def _prepare(self, y: Any, sample_weight: ArrayLike | None, n_samples: int) -> tuple[Any, ...]:
        return (check_weights(sample_weight, n_samples),)

    def _train(self, targets: tuple[Any, ...], matrix: KernelMatrix, monitor: Monitor) -> Solution:
        [weights] = targets
        start = self._previous_solution(1, len(weights))
        start = None if start is None else start[0]
        return train_detector(
            matrix, weights, float(self.nu), self._is_ball, self._settings(), monitor, start
        )

    def _store_solution(self, X: Any, matrix: KernelMatrix, model: Solution) -> str | None:
        coef, outcome = self._interpret(model.dual_coef, model.outcomes)
        self._store_model(X, matrix, model.support, coef, outcome.intercept.copy(), model.n_support)
        return self._store_outcomes(outcome, as_arrays=False)

    def _interpret(self, coef: Floats, outcome: Outcome) -> tuple[Floats, Outcome]:
        """Set `offset_`, and put the solution in this estimator's scale."""
        self.offset_ = -outcome.intercept
        return coef, outcome

    def _decide(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        return self._values(X, n_threads, monitor)[0]

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Zero on the boundary, positive inside it and negative outside."""
        return self._map_batches(X, self._decide)

    @blockwise
    def score_samples(self, X: Any) -> Floats:
        """``decision_function(X) + offset_``. The lower, the more unusual."""
        return self.decision_function(X) + self.offset_

    @blockwise
    def predict(self, X: Any) -> Indices:
        """1 for a row inside or on the boundary, and -1 for an outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1).astype(np.intp, copy=False)

    @blockwise
    def slack(self, X: Any) -> Floats:
        """How far each row lies outside the boundary: ``max(0, -decision_function(X))``."""
        return np.maximum(-self.decision_function(X), 0)


@documented
class OneClassSVM(NoveltyDetector):
    """Novelty detection by a hyperplane between the data and the origin of feature space.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastsvm import OneClassSVM
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    __module__ = "fastsvm"
    _is_ball = False

    @available_if(lambda self: "density_marks" in self._imported)
    @blockwise
    def predict_proba(self, X: Any) -> Floats:
        """Columns for outlier and inlier. Only a LIBSVM model trained with ``-b 1`` has this."""
        inlier = inlier_probability(self.decision_function(X), self._imported["density_marks"])
        return np.column_stack([1 - inlier, inlier])


@documented
class SVDD(NoveltyDetector):
    """Novelty detection by the smallest ball around most of the data, in feature space.

    The ball's centre is the sum of the support vectors weighted by `dual_coef_`, which sums to 1.
    The decision value is the squared radius less the squared distance from the centre.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastsvm import SVDD
    >>> ball = SVDD(kernel="linear", nu=0.1).fit([[0], [1], [4]])
    >>> round(ball.radius_, 3), ball.predict([[3], [5]])
    (2.0, array([ 1, -1]))
    """

    __module__ = "fastsvm"
    _is_ball = True

    def _interpret(self, coef: Floats, outcome: Outcome) -> tuple[Floats, Outcome]:
        total = coef.sum()
        squared_centre = outcome.squared_norm / total**2
        squared_radius = squared_centre + 2 * outcome.intercept / total
        self.radius_ = float(np.sqrt(max(squared_radius[0], 0)))
        self.offset_ = -squared_radius
        return coef / total, outcome._replace(
            intercept=outcome.intercept / total,
            dual_objective=2 * outcome.dual_objective / total**2,
            duality_gap=2 * outcome.duality_gap / total**2,
            squared_norm=squared_centre,
        )

    def _decide(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        if callable(self._kernel):
            diagonal = self_similarity(self._kernel, X)
        elif isinstance(self._expansion, FormulaExpansion):
            diagonal = self._expansion.self_similarity(X)
        else:
            X = X.astype(np.float64, copy=False)
            diagonal = np.asarray((X.multiply(X) if sp.issparse(X) else X * X).sum(axis=1)).ravel()
        return 2 * super()._decide(X, n_threads, monitor) - diagonal
