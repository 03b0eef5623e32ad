"""What the Nystroem estimators share: from X to features, and from a fit to attributes."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, assert_all_finite, check_array
from sklearn.utils.validation import check_is_fitted

from fastsvm._estimators.base import KernelModelSVM
from fastsvm._estimators.blockwise import is_dask_array, whole_rows
from fastsvm._estimators.callable_kernel import evaluate
from fastsvm._estimators.linear_base import SCORES_OVERFLOW, Fit, LinearSolverSVM
from fastsvm._estimators.parameters import (
    KERNEL_RULES,
    POSITIVE,
    Rule,
    integer,
    one_of,
)
from fastsvm._estimators.validation import check_samples
from fastsvm._kernels.gamma import resolve_gamma
from fastsvm._kernels.moments import Moments, moments, pooled
from fastsvm._kernels.table import Kernel, needs_non_negative
from fastsvm._linear.streamed import BIAS, Stream
from fastsvm._linear.tiled import TiledAlgebra
from fastsvm._model.model import KernelModel
from fastsvm._nystroem.feature_map import AnyKernel, FeatureMap
from fastsvm._nystroem.landmarks import choose_landmarks
from fastsvm._nystroem.source import FeatureStream, LocalSource, Source, as_matrix
from fastsvm._runtime.arrays import Floats, Matrix
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor

NYSTROEM_RULES = {
    **KERNEL_RULES,
    "n_components": integer(1),
    "landmarks": one_of("auto", "kmeans", "random")
    | Rule("an array of rows", lambda rows: sp.issparse(rows) or np.ndim(rows) == 2),
    "kernel": KERNEL_RULES["kernel"]._replace(
        description="a kernel that SVC takes, other than 'precomputed'",
        accepts=lambda kernel: KERNEL_RULES["kernel"].accepts(kernel) and kernel != "precomputed",
    ),
    "C": POSITIVE,
    "cache_size": one_of("auto") | KERNEL_RULES["cache_size"],
    "max_iter": integer(-1),
}

# With short rows, a kernel value is nearly as quick to compute again as to read from memory.
_LONG_ROW, _SHORT_ROW_CACHE, _LONG_ROW_CACHE = 100, 200, 1024
# A fit holds several matrices of this number squared, which is then 3 GB each.
_MOST_LANDMARKS = 20_000
_BATCH_ENTRIES = 1 << 20


def _is_read_in_place(X: Any) -> bool:
    """Whether X is an array of numbers, such as a memory map, that can be checked by pieces."""
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub"


def _prepare_block(block: Any) -> Any:
    if _is_read_in_place(block) or block.shape[0] == 0:
        return block
    return check_samples(BaseEstimator(), block, reset=True)


def _check_values(rows: Matrix, non_negative: bool) -> Matrix:
    assert_all_finite(rows, input_name="X")
    if non_negative and rows.min() < 0:
        raise ValueError("Negative values in data: the chi2 kernel needs X >= 0.")
    return rows


def _check_count(n_landmarks: int) -> None:
    if n_landmarks > _MOST_LANDMARKS:
        raise ValueError(
            f"At most {_MOST_LANDMARKS:,} landmarks are supported; got {n_landmarks:,}. Their "
            "memory grows with the square of their number: use fewer, or the exact SVC or SVR."
        )


def _inspect(non_negative: bool, rows: Any) -> Moments:
    return moments(_check_values(as_matrix(rows), non_negative))


class BaseNystroem(KernelModelSVM, LinearSolverSVM):
    n_components: int
    landmarks: Any
    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    cache_size: float | str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = needs_non_negative(self.kernel)
        return tags

    def _source(self, X: Any, monitor: Monitor) -> Source:
        """The rows, checked for all but their values."""
        if is_dask_array(X):
            from fastsvm._nystroem.dask_source import DaskSource

            source = DaskSource(whole_rows(X), _prepare_block, self._cache_bytes(0), monitor)
            check_samples(self, np.ones((min(source.shape[0], 1), X.shape[1])), reset=True)
            return source
        if _is_read_in_place(X):
            check_samples(self, X[:1], reset=True)
        else:
            X = check_samples(self, X, reset=True)
        cache_bytes = self._cache_bytes(X.size / X.shape[0])
        return LocalSource(X, cache_bytes, thread_count(self.n_jobs), monitor)

    def _cache_bytes(self, row_length: float) -> float:
        if self.cache_size != "auto":
            return float(self.cache_size) * 2**20
        return (_LONG_ROW_CACHE if row_length >= _LONG_ROW else _SHORT_ROW_CACHE) * 2**20

    def _features(
        self, source: Source, weights: Floats, monitor: Monitor
    ) -> tuple[Floats | Stream, FeatureMap]:
        """Fix the kernel and the landmarks. The features are stored only if they fit the cache."""
        blocks = source.survey(partial(_inspect, needs_non_negative(self.kernel)))
        # Later changes to the parameters must not change a fitted model.
        self._kernel = clone(self.kernel) if hasattr(self.kernel, "get_params") else self.kernel
        self._degree, self._coef0 = int(self.degree), float(self.coef0)
        self._gamma = resolve_gamma(self.gamma, *source.shape, partial(pooled, blocks))
        with single_blas_thread():
            landmarks = self._landmarks(source, weights, monitor)
            algebra = TiledAlgebra(thread_count(self.n_jobs), monitor)
            feature_map = FeatureMap(self._fitted_kernel(), landmarks, algebra)
            source.use(feature_map)
            if isinstance(source, LocalSource) and source.cache.holds_everything:
                return source.features(np.arange(source.shape[0])), feature_map
            return FeatureStream(source, feature_map, algebra), feature_map

    def _landmarks(self, source: Source, weights: Floats, monitor: Monitor) -> Matrix:
        if isinstance(self.landmarks, str):
            count, n_threads = int(self.n_components), thread_count(self.n_jobs)
            _check_count(min(count, int(np.count_nonzero(weights))))
            return choose_landmarks(
                source, weights, count, self.landmarks, self._seed(), n_threads, monitor
            )
        given = check_array(self.landmarks, accept_sparse=True, input_name="landmarks")
        _check_count(given.shape[0])
        if given.shape[1] != source.shape[1]:
            raise ValueError(
                f"landmarks has {given.shape[1]} features, but X has {source.shape[1]}."
            )
        given = check_samples(BaseEstimator(), given, reset=True).astype(np.float64)
        return _check_values(given, needs_non_negative(self.kernel))

    def _solve(self, fit: Fit, feature_map: FeatureMap, monitor: Monitor) -> str | None:
        model = self._run(fit, monitor, bias=BIAS, l1=False, start=None, keep_duals=False)
        self.landmarks_ = feature_map.raw.landmarks
        with single_blas_thread():
            self.dual_coef_ = model.weights[:, :-1] @ feature_map.whitener.T
        self.intercept_ = BIAS * model.weights[:, -1]
        self._model = self._build_model()
        return self._explain(model)

    def _fitted_kernel(self) -> AnyKernel:
        if callable(self._kernel):
            return partial(evaluate, self._kernel)
        return Kernel(self._kernel, self._gamma, self._degree, self._coef0)

    def _build_model(self) -> KernelModel:
        support, n_support = (
            np.arange(self.dual_coef_.shape[1]),
            np.array(self.dual_coef_.shape[1:]),
        )
        solution = self.dual_coef_, self.intercept_, self._fitted_kernel(), self.landmarks_
        return KernelModel(support, n_support, *solution).compiled()

    def _scores(self, X: Any) -> Floats:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if not _is_read_in_place(X) or X.size <= _BATCH_ENTRIES:
            X = check_samples(self, X, reset=False)
            height, is_checked = self._model.expansion.batch_size(X), True
        else:
            check_samples(self, X[:1], reset=False)
            height = min(self._model.expansion.batch_size(X), _BATCH_ENTRIES // X.shape[1] + 1)
            is_checked = False
        n_threads, monitor, n = thread_count(self.n_jobs), Monitor(), X.shape[0]
        scores = np.empty((n, len(self.intercept_)))
        with np.errstate(over="ignore", invalid="ignore"):
            for first in range(0, n, height):
                batch = X if n <= height else X[first : first + height]
                if not is_checked or needs_non_negative(self._kernel):
                    batch = _check_values(as_matrix(batch), needs_non_negative(self._kernel))
                scores[first : first + height] = self._model.expansion.values(
                    batch, n_threads, monitor
                ).T
            scores += self.intercept_
        if not np.isfinite(scores).all():
            raise ValueError(SCORES_OVERFLOW)
        return scores
