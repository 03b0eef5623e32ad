"""Checks of data at the public edge. Nothing here changes the caller's arrays.

Arrays and pandas objects of plain numbers skip scikit-learn's checks, which take longer than a
small fit. Anything else goes through them, so conversions, warnings and errors are scikit-learn's.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import validate_data

from fastsvm._estimators.blockwise import off_device
from fastsvm._kernels.table import needs_non_negative
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.checks import all_finite, encode_small_labels
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.sparse import canonical_csr

_FLOATS = (np.float64, np.float32)
_LARGE = 1 << 19


def check_samples(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix:
    """Return X as a `Matrix`, and record (`reset`) or compare its width and feature names."""
    rows = values = without_pandas(X)
    if type(rows) is np.ndarray and rows.ndim == 2 and rows.dtype in _FLOATS:
        rows = values = np.ascontiguousarray(rows)
    elif sp.issparse(X) and X.ndim == 2:
        rows = X = canonical_csr(X)
        values = X.data
    if _is_plain(values, getattr(estimator, "n_jobs", 1)) and rows.ndim == 2:
        check_columns(estimator, X, reset=reset)
        return rows
    X = off_device(X)
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=_FLOATS, order="C")
    return X if sp.issparse(X) else np.require(np.asarray(X), requirements=("C", "A"))


def check_columns(estimator: BaseEstimator, X: Any, *, reset: bool) -> None:
    """Record (`reset`) or compare the width and the feature names of a two-dimensional X."""
    given, known = getattr(X, "columns", None), getattr(estimator, "feature_names_in_", None)
    if given is None or known is None:
        width = getattr(estimator, "n_features_in_", X.shape[1])
        agrees = given is known and (reset or X.shape[1] == width)
    else:
        agrees = given.tolist() == list(known)
    if not agrees:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.n_features_in_ = X.shape[1]


def without_pandas(values: Any) -> Any:
    """The array in a series or data frame of NumPy's numbers, and anything else as it is."""
    if type(values) is np.ndarray or (pandas := sys.modules.get("pandas")) is None:
        return values
    is_frame = isinstance(values, pandas.DataFrame)
    if not (is_frame or isinstance(values, pandas.Series)):
        return values
    kinds = set(values.dtypes.tolist()) if is_frame else {values.dtype}
    if not (kinds and all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in kinds)):
        return values
    is_single = np.result_type(*kinds) == np.float32
    return values.to_numpy((np.float32 if is_single else np.float64) if is_frame else None)


def check_sign(kernel: Any, X: Matrix) -> None:
    if needs_non_negative(kernel) and X.min() < 0:
        raise ValueError(f"Negative values in data: the {kernel} kernel needs X >= 0.")


def without_wide_floats(X: Any) -> Any:
    """Integers as float32 if that holds them exactly, which halves the copy that they need."""
    if not (type(X) is np.ndarray or (sp.issparse(X) and X.ndim == 2)) or X.dtype.kind not in "iub":
        return X
    X = canonical_csr(X) if sp.issparse(X) else X
    values = X.data if sp.issparse(X) else X
    if (
        X.dtype.itemsize > 2
        and not -(2**24) <= values.min(initial=0) <= values.max(initial=0) <= 2**24
    ):
        return X
    return X.astype(np.float32) if sp.issparse(X) else X.astype(np.float32, order="C")


def as_csr(*arguments: Any, **keywords: Any) -> Any:
    """A sparse array or matrix, whichever scikit-learn is set to return."""
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    return (sp.csr_array if as_array else sp.csr_matrix)(*arguments, **keywords)


def _is_plain(values: Any, n_jobs: int | None = 1) -> bool:
    """Whether this is a contiguous array of finite floats."""
    return (
        type(values) is np.ndarray
        and values.dtype in _FLOATS
        and values.size > 0
        and values.flags.c_contiguous
        and values.flags.aligned
        and all_finite(values, thread_count(n_jobs) if values.size > _LARGE else 1)
    )


def _without_series(y: Any) -> Any:
    return without_pandas(y) if getattr(y, "ndim", None) == 1 else y


def _require_targets(estimator: BaseEstimator, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, "
            "but the target y is None."
        )


def check_length(name: str, values: NDArray[Any], n_samples: int) -> None:
    if len(values) != n_samples:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_samples} "
            f"and {name} has {len(values)}."
        )


def check_labels(estimator: BaseEstimator, y: Any, n_samples: int) -> tuple[NDArray[Any], Indices]:
    """Return the sorted classes, of which there are at least two, and each row's index in them."""
    _require_targets(estimator, y)
    y = _without_series(y)
    is_vector = type(y) is np.ndarray and y.ndim == 1
    if is_vector and len(y) == n_samples and (found := encode_small_labels(y)):
        return found
    if getattr(y, "shape", None) == (n_samples,) and (found := _encode_strings(y)):
        return found
    if not (is_vector and y.dtype.kind in "iubU"):
        y = column_or_1d(off_device(y), warn=True)
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
    check_length("y", y, n_samples)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got {len(classes)} class."
        )
    return classes, labels


def _encode_strings(y: Any) -> tuple[NDArray[Any], Indices] | None:
    """As `np.unique`, if y holds several Python strings. Sorting them all takes longer than a
    linear fit."""
    holds_objects = getattr(getattr(y, "dtype", None), "kind", None) == "O"
    words = np.asarray(y).tolist() if holds_objects else []
    if set(map(type, words)) != {str}:
        return None
    codes = {word: code for code, word in enumerate(sorted(set(words)))}
    labels = np.fromiter(map(codes.get, words), np.intp, len(words))
    return (np.array(list(codes), dtype=object), labels) if len(codes) > 1 else None


def as_indicator(y: Any, n_samples: int) -> NDArray[np.bool_] | None:
    """A row for each label, if y is a matrix of zeros and ones with several columns."""
    if getattr(y, "ndim", None) == 1 or y is None or not is_multilabel(y):
        return None
    Y = check_array(off_device(y), accept_sparse="csr", dtype=None, input_name="y")
    Y = Y.toarray() if sp.issparse(Y) else Y
    check_length("y", Y, n_samples)
    if not np.isin(Y, (0, 1)).all():
        raise ValueError("With a column for each of several labels, y must hold only 0 and 1.")
    return np.ascontiguousarray(Y.T, dtype=bool)


def check_targets(
    estimator: BaseEstimator, y: Any, n_samples: int, *, multi_output: bool = False
) -> Floats:
    """Return finite targets: a vector, or with `multi_output` a matrix if y has several columns."""
    _require_targets(estimator, y)
    y = _without_series(y)
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub":
        y = np.ascontiguousarray(y, np.float64)
    if not (_is_plain(y) and y.ndim == 1):
        y = check_array(off_device(y), ensure_2d=False, dtype=np.float64, input_name="y")
        if not (multi_output and y.ndim == 2 and y.shape[1] > 1):
            y = column_or_1d(y, warn=not multi_output)
    check_length("y", y, n_samples)
    return y


def check_weights(sample_weight: ArrayLike | None, n_samples: int) -> Floats:
    """Return a new vector of weights. As in scikit-learn's SVMs, a negative one counts as zero."""
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_array(
        off_device(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be one-dimensional; got shape {weights.shape}.")
    check_length("sample_weight", weights, n_samples)
    if weights.max() <= 0:
        raise ValueError("Invalid input - all samples have zero or negative weights.")
    return np.maximum(weights, 0.0)


def class_weights(class_weight: Any, classes: NDArray[Any], labels: Indices) -> Floats:
    """The weight of each class. "balanced" counts rows and ignores their weights."""
    if class_weight is None:
        return np.ones(len(classes))
    weights = compute_class_weight(class_weight, classes=classes, y=classes[labels])
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError(f"class_weight must hold finite numbers >= 0; got {class_weight!r}.")
    return weights
