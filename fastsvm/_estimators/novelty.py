"""OneClassSVM and SVDD."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from fastsvm._estimators.blockwise import blockwise
from fastsvm._estimators.callable_kernel import count_rows, self_similarity
from fastsvm._estimators.docstrings import documented
from fastsvm._estimators.kernel_machine import KernelMachine
from fastsvm._estimators.validation import check_weights
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.ball import squared_distances
from fastsvm._model.model import KernelModel
from fastsvm._model.probability import inlier_probability
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor
from fastsvm._train.task import Task


class NoveltyDetector(OutlierMixin, KernelMachine):
    _balanced = False
    _machine: ClassVar[str]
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

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Find the region that holds most of the rows of X. `y` is ignored."""
        return super().fit(X, y, sample_weight, **params)

    def _check_X(self, X: Any, kernel: Any, *, reset: bool) -> Any:
        if self._machine == "ball" and kernel == "precomputed":
            raise ValueError(
                "SVDD needs k(x, x) for each new row, which a precomputed kernel does not give. "
                "Pass the kernel as a function, or use OneClassSVM."
            )
        return super()._check_X(X, kernel, reset=reset)

    def _task(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Task:
        return Task(self._machine, check_weights(sample_weight, count_rows(X)), nu=float(self.nu))

    def _store(self, model: KernelModel, X: Any, matrix: KernelMatrix) -> str | None:
        model = self._interpret(model)
        self._store_model(model, X, matrix)
        return self._store_outcomes(model.outcomes, as_arrays=False)

    def _interpret(self, model: KernelModel) -> KernelModel:
        """Set `offset_`, and put the solution in this estimator's scale."""
        self.offset_ = -model.intercept
        return model

    def _decide(self, model: KernelModel, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        return model.values(X, n_threads, monitor)[0]

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Zero on the boundary, positive inside it and negative outside."""
        model = self._fitted_model()
        return self._map_batches(model, partial(self._decide, model), X)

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
    _machine = "one_class"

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
    _machine = "ball"

    def _store_model(self, model: KernelModel, X: Any, matrix: KernelMatrix) -> None:
        super()._store_model(model, X, matrix)
        if self._kernel == "linear":  # It was solved on centred rows.
            model.outcomes["squared_norm"] = sp.csr_array(self.coef_).power(2).sum()
            self.intercept_ = -(self.offset_ + model.outcomes["squared_norm"]) / 2
            self._model = self._model._replace(intercept=self.intercept_)

    def _interpret(self, model: KernelModel) -> KernelModel:
        total, outcomes = model.dual_coef.sum(), model.outcomes.copy()
        for field, factor in (("squared_norm", 1), ("dual_objective", 2), ("duality_gap", 2)):
            outcomes[field] = factor * outcomes[field] / total**2
        squared_radius = outcomes["squared_norm"] + 2 * model.intercept / total
        self.radius_ = float(np.sqrt(max(squared_radius[0], 0)))
        self.offset_ = -squared_radius
        coef, intercept = model.dual_coef / total, model.intercept / total
        return model._replace(dual_coef=coef, intercept=intercept, outcomes=outcomes)

    def _decide(self, model: KernelModel, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        if callable(self._kernel):
            diagonal = self_similarity(self._kernel, X)
        elif self._kernel == "linear":
            return -self.offset_ - squared_distances(X, model.coef(), self.radius_)
        else:
            diagonal = model.expansion.self_similarity(X)
        return 2 * model.values(X, n_threads, monitor)[0] - diagonal
