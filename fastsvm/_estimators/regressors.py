"""SVR and NuSVR."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from fastsvm._estimators.blockwise import BlockwiseRegressor, blockwise, off_device
from fastsvm._estimators.callable_kernel import count_rows
from fastsvm._estimators.docstrings import documented
from fastsvm._estimators.kernel_machine import KernelMachine
from fastsvm._estimators.parameters import KERNEL_RULES, POSITIVE
from fastsvm._estimators.validation import check_targets, check_weights
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.model import KernelModel
from fastsvm._runtime.arrays import Floats
from fastsvm._train.task import Task


class KernelRegressor(BlockwiseRegressor, KernelMachine):
    C: float

    def _epsilon_and_nu(self) -> tuple[float, float | None]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _task(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Task:
        targets = np.atleast_2d(check_targets(self, y, count_rows(X), multi_output=True).T)
        weights, (epsilon, nu) = check_weights(sample_weight, count_rows(X)), self._epsilon_and_nu()
        return Task("regressor", weights, targets, (float(self.C),), nu, epsilon)

    def _store(self, model: KernelModel, X: Any, matrix: KernelMatrix) -> str | None:
        widths = self._epsilon_and_nu()[0] - model.outcomes["width"]
        self.epsilon_ = widths if len(widths) > 1 else widths.item()
        self._store_model(model, X, matrix)
        return self._store_outcomes(model.outcomes, as_arrays=len(widths) > 1)

    def _output(self, method: str, model: KernelModel, values: Floats, n_threads: int) -> Any:
        return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)

    @property
    def laplace_scale_(self) -> float:
        """The spread of the errors. Only a LIBSVM model trained with ``-b 1`` has this."""
        if "sigma" not in self._imported:
            raise AttributeError("laplace_scale_ comes only with a LIBSVM model trained with -b 1")
        return self._imported["sigma"]

    @blockwise
    def predict(self, X: Any) -> Floats:
        """A value for each row, or a column for each target if there are several."""
        return self._apply("predict", X)

    def slack(self, X: Any, y: ArrayLike) -> Floats:
        """How far each target lies outside the tube: ``max(0, |y - predict(X)| - epsilon_)``."""
        predictions = off_device(self.predict(X))
        targets = check_targets(self, y, len(predictions), multi_output=True)
        if targets.shape != predictions.shape:
            raise ValueError(f"y must have shape {predictions.shape}; got {targets.shape}.")
        return np.maximum(np.abs(targets - predictions) - self.epsilon_, 0)


@documented
class SVR(KernelRegressor):
    """Support vector regression, of one target or several.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastsvm import SVR
    >>> SVR(kernel="linear", epsilon=0).fit([[0], [1], [2]], [1, 2, 3]).predict([[4]]).round(2)
    array([5.])
    """

    __module__ = "fastsvm"
    epsilon: float

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _epsilon_and_nu(self) -> tuple[float, float | None]:
        return float(self.epsilon), None


@documented
class NuSVR(KernelRegressor):
    """Support vector regression in which `nu` sets the tube's width.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastsvm import NuSVR
    >>> NuSVR(kernel="linear", C=9).fit([[0], [1], [2]], [1, 2, 3]).predict([[4]]).round(2)
    array([5.])
    """

    __module__ = "fastsvm"
    _rules = KERNEL_RULES | {"C": POSITIVE}  # The dual variables sum to a multiple of C.
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _epsilon_and_nu(self) -> tuple[float, float | None]:
        return 0.0, float(self.nu)
