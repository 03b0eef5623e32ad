"""Arrays that are elsewhere: lazy prediction on Dask's, and copies from a device.

Dask is never imported here: a user who has such an array has.
"""

import copy
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

_Method = TypeVar("_Method", bound=Callable[..., Any])


def is_dask_array(X: Any) -> bool:
    return type(X) is not np.ndarray and isinstance(
        X, getattr(sys.modules.get("dask.array"), "Array", ())
    )


def is_foreign_array(X: Any) -> bool:
    """Whether X is another library's array, and scikit-learn is set to leave those in place."""
    return (
        not isinstance(X, np.ndarray)
        and hasattr(X, "__dlpack__")
        and hasattr(X, "device")
        and get_config()["array_api_dispatch"]
    )


def off_device(values: Any) -> Any:
    if not is_foreign_array(values):
        return values
    from fastsvm._kernels.device import to_host

    return to_host(values)


def on_host(values: Any) -> Any:
    """Targets or weights, which are kept in this process even when X is not."""
    return values.compute() if is_dask_array(values) else off_device(values)


def whole_rows(X: Any) -> Any:
    """A Dask array whose blocks have all the columns."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D Dask array, got one of shape {X.shape}.")
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    return X.rechunk({1: -1})


def blockwise(method: _Method) -> _Method:
    """Make `method(self, X)` return a lazy Dask array when X is one, or answer on X's device."""

    @wraps(method)
    def wrapper(self: Any, X: Any) -> Any:
        if type(X) is np.ndarray:
            return method(self, X)
        if is_foreign_array(X) and hasattr(self, "_answer_on_device"):
            return self._answer_on_device(method.__name__, X)
        if is_dask_array(X):
            return _lazily(self, method.__name__, X)
        return method(self, off_device(X))

    return cast(_Method, wrapper)


class BlockwiseClassifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of ``predict(X)``."""
        from sklearn.metrics import accuracy_score  # Its import takes longer than many a fit.

        return _score(accuracy_score, y, self.predict(X), sample_weight)


class BlockwiseRegressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R^2, of ``predict(X)``."""
        from sklearn.metrics import r2_score

        return _score(r2_score, y, self.predict(X), sample_weight)


def _score(metric: Callable[..., float], *columns: Any) -> float:
    """A metric needs lengths, which a Dask array may not know until it is computed."""
    if any(map(is_dask_array, columns)):
        columns = sys.modules["dask"].compute(*columns, traverse=False)
    y, predicted, sample_weight = map(on_host, columns)
    return metric(y, predicted, sample_weight=sample_weight)


def _lazily(estimator: Any, name: str, X: Any) -> Any:
    check_is_fitted(estimator)
    X = whole_rows(X)
    # One made-up row gives the result's type and width, and raises now what every block would.
    empty = np.asarray(getattr(estimator, name)(np.ones((1, X.shape[1]), X.dtype)))[:0]
    # The copy keeps a later fit from changing the result. Dask runs a block on each thread.
    model = copy.copy(estimator)
    model.n_jobs = estimator.n_jobs or 1
    if hasattr(model, "feature_names_in_"):
        del model.feature_names_in_  # Their absence from X has been warned of once, just above.
    return X.map_blocks(
        _apply,
        name,
        sys.modules["dask"].delayed(model, traverse=False),
        empty,
        chunks=(X.chunks[0], *[(width,) for width in empty.shape[1:]]),
        drop_axis=1 if empty.ndim == 1 else [],
        meta=empty,
    )


def _apply(block: Any, name: str, model: Any, empty: Any) -> Any:
    return np.asarray(getattr(model, name)(block)) if block.shape[0] else empty
