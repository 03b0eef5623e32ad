"""K-means clustering, which also places the landmarks of the Nystroem estimators."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from fastsvm._estimators.base import AutoRequestMixin
from fastsvm._estimators.blockwise import blockwise
from fastsvm._estimators.parameters import (
    COMMON_RULES,
    NON_NEGATIVE,
    Rule,
    check_parameters,
    integer,
    one_of,
)
from fastsvm._estimators.validation import check_samples, check_weights
from fastsvm._kmeans.lloyd import Clustering, Points, lloyd, plus_plus
from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor

__all__ = ["KMeans"]

_RULES: Mapping[str, Rule] = {
    **COMMON_RULES,
    "n_clusters": integer(1),
    "init": one_of("k-means++", "random")
    | Rule("an array of centres", lambda init: np.ndim(init) == 2 and not sp.issparse(init)),
    "n_init": one_of("auto") | integer(1),
    "max_iter": integer(1),
    "tol": NON_NEGATIVE,
}


class KMeans(
    AutoRequestMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """K-means by Lloyd's iterations. From the same start it gives scikit-learn's result.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres.
    init : {"k-means++", "random"} or array of shape (n_clusters, n_features), default="k-means++"
        Start from rows that lie far apart, from rows drawn at random, or from these centres.
    n_init : "auto" or int, default="auto"
        The number of starts, of which the best is kept. "auto" is 10 with "random", and else 1.
    max_iter : int, default=300
        The most iterations from each start.
    tol : float, default=1e-4
        Stop once the centres' squared moves sum to this share of the features' mean variance.
    random_state : int, RandomState or None, default=None
        Seeds the start. None is the same as 0.
    n_jobs : int, default=None
        The number of threads; None means every core. It does not change the result.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    initial_centers_ : ndarray of shape (n_clusters, n_features)
        Where each of them started.
    labels_ : ndarray of shape (n_samples,)
        The nearest centre of each training row.
    inertia_ : float
        The weighted sum of their squared distances from it.
    n_iter_ : int
        The iterations taken.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from fastsvm.cluster import KMeans
    >>> model = KMeans(2, init=[[0], [1]]).fit([[0], [2], [10], [12]])
    >>> model.cluster_centers_.tolist(), model.inertia_
    ([[1.0], [11.0]], 4.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres. If this raises or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to cluster.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self : object
        """
        check_parameters("KMeans", vars(self), _RULES)
        before = vars(self).copy()
        try:
            X = check_samples(self, X, reset=True)
            with single_blas_thread():
                best = self._cluster(X, check_weights(sample_weight, X.shape[0]))
        except BaseException:
            self.__dict__ = before
            raise
        self.initial_centers_ = best.start.astype(X.dtype)
        self.cluster_centers_ = best.centres.astype(X.dtype)
        self.labels_ = best.labels.astype(np.int32)
        self.inertia_, self.n_iter_ = best.inertia, best.n_iter
        self._n_features_out = self.n_clusters
        if (n_found := np.count_nonzero(np.bincount(best.labels))) < self.n_clusters:
            message = (
                f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
                f"({self.n_clusters}). X may have too few different rows."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @blockwise
    def predict(self, X: Any) -> NDArray[np.int32]:
        """Return the index of the nearest centre for each row of X."""
        points, centres = self._points_and_centres(X)
        with single_blas_thread():
            return points.nearest(centres).astype(np.int32)

    @blockwise
    def transform(self, X: Any) -> NDArray[Any]:
        """Return the distances from each row of X to the centres, in a column for each."""
        points, centres = self._points_and_centres(X)
        with single_blas_thread():
            return points.distances(centres).T.astype(points.X.dtype, copy=False)

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of X, so that higher is better."""
        points, centres = self._points_and_centres(X)
        with single_blas_thread():
            errors = points.squared_errors(centres, points.nearest(centres))
            return -float(errors @ check_weights(sample_weight, len(errors)))

    def _points_and_centres(self, X: Any) -> tuple[Points, Floats]:
        check_is_fitted(self)
        X = check_samples(self, X, reset=False)
        centres = np.ascontiguousarray(self.cluster_centers_, dtype=np.float64)
        return Points(X, thread_count(self.n_jobs), Monitor(), centres), centres

    def _cluster(self, X: Any, weights: Floats) -> Clustering:
        if X.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={self.n_clusters}.")
        points = Points(X, thread_count(self.n_jobs), Monitor())
        if not isinstance(self.init, str):
            return lloyd(points, weights, self._given_start(X.shape[1]), self.max_iter, self.tol)
        random = check_random_state(self.random_state or 0)
        n_init = (10 if self.init == "random" else 1) if self.n_init == "auto" else int(self.n_init)
        starts = (self._drawn_start(points, weights, random) for _ in range(n_init))
        runs = (lloyd(points, weights, start, self.max_iter, self.tol) for start in starts)
        return min(runs, key=lambda run: run.inertia)

    def _given_start(self, n_features: int) -> Floats:
        start = np.array(self.init, dtype=np.float64, order="C")
        if start.shape != (shape := (self.n_clusters, n_features)):
            raise ValueError(
                f"The shape of the initial centers {start.shape} does not match "
                f"(n_clusters, n_features) = {shape}."
            )
        if not np.isfinite(start).all():
            raise ValueError("Input init contains NaN or infinity.")
        return start

    def _drawn_start(
        self, points: Points, weights: Floats, random: np.random.RandomState
    ) -> Floats:
        if self.init == "k-means++":
            return plus_plus(points, weights, self.n_clusters, random)
        repeats = bool(np.count_nonzero(weights) < self.n_clusters)
        shares = weights / weights.sum()
        return points.rows(random.choice(len(weights), self.n_clusters, repeats, shares))
