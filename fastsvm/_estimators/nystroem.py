"""NystroemSVC and NystroemSVR: an approximate kernel, and the linear problem solved to `tol`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastsvm._estimators.blockwise import BlockwiseRegressor, blockwise, on_host
from fastsvm._estimators.docstrings import documented
from fastsvm._estimators.linear_classifier import LinearClassifier
from fastsvm._estimators.nystroem_base import NYSTROEM_RULES, BaseNystroem
from fastsvm._estimators.parameters import BOOLEAN, Rule, one_of
from fastsvm._estimators.validation import check_targets, check_weights
from fastsvm._linear.formulations import fit_regressor
from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.threads import Monitor


@documented
class NystroemSVC(LinearClassifier, BaseNystroem):
    """Approximate kernel classification, for more rows than `SVC` can take.

    The kernel is replaced by its Nystroem approximation on `n_components` landmarks, and
    `LinearSVC`'s problem is solved on those features, one class against the rest. The features
    are computed chunk by chunk, so X can be a memory map or a Dask array.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from fastsvm import NystroemSVC
    >>> X, y = make_circles(2000, noise=0.05, factor=0.5, random_state=0)
    >>> NystroemSVC(n_components=20).fit(X, y).score(X, y)
    1.0
    """

    __module__ = "fastsvm"
    _rules: ClassVar[Mapping[str, Rule]] = {
        **NYSTROEM_RULES,
        "loss": one_of("hinge", "squared_hinge"),
        "probability": BOOLEAN,
    }

    def __init__(
        self,
        *,
        n_components: int = 1000,
        landmarks: str | ArrayLike = "auto",
        C: float = 1.0,
        loss: str = "squared_hinge",
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        cache_size: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        probability: bool = False,
        verbose: bool | int = False,
        max_iter: int = 1000,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.landmarks = landmarks
        self.C = C
        self.loss = loss
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.probability = probability
        self.verbose = verbose
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, monitor: Monitor) -> str | None:
        source = self._source(X, monitor)
        weights = check_weights(on_host(sample_weight), source.shape[0])
        task = self._classification(X, on_host(y), weights, self.loss)
        features, feature_map = self._features(source, weights, monitor)
        return self._solve(partial(task.fit, features), feature_map, monitor)


@documented
class NystroemSVR(BlockwiseRegressor, BaseNystroem):
    """Approximate kernel regression, for more rows than `SVR` can take.

    The kernel is replaced by its Nystroem approximation on `n_components` landmarks, and
    `LinearSVR`'s problem is solved on those features, for the targets less their median. The
    features are computed chunk by chunk, so X can be a memory map or a Dask array.

    {parameters}

    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from fastsvm import NystroemSVR
    >>> X = np.linspace(-3, 3, 2000)[:, None]
    >>> model = NystroemSVR(n_components=20, epsilon=0.01).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[-1.57], [0.52]]).round(1).tolist()
    [-1.0, 0.5]
    """

    __module__ = "fastsvm"
    _rules: ClassVar[Mapping[str, Rule]] = {
        **NYSTROEM_RULES,
        "loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def __init__(
        self,
        *,
        n_components: int = 1000,
        landmarks: str | ArrayLike = "auto",
        C: float = 1.0,
        epsilon: float = 0.1,
        loss: str = "epsilon_insensitive",
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        cache_size: float | str = "auto",
        verbose: bool | int = False,
        max_iter: int = 1000,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.landmarks = landmarks
        self.C = C
        self.epsilon = epsilon
        self.loss = loss
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, monitor: Monitor) -> str | None:
        source = self._source(X, monitor)
        y = check_targets(self, on_host(y), source.shape[0])
        weights = check_weights(on_host(sample_weight), source.shape[0])
        # The intercept is penalised, and without this an offset in y would change the fit.
        median = _weighted_median(y, weights)
        features, feature_map = self._features(source, weights, monitor)
        fit = partial(
            fit_regressor,
            features,
            y - median,
            float(self.C) * weights,
            squared=self.loss.startswith("squared"),
            epsilon=float(self.epsilon),
        )
        unconverged = self._solve(fit, feature_map, monitor)
        self.intercept_ += median
        return unconverged

    @blockwise
    def predict(self, X: Any) -> Floats:
        """Compute ``kernel(X, landmarks_) @ dual_coef_[0] + intercept_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        return self._scores(X)[:, 0]


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(running, running[-1] / 2)]])
