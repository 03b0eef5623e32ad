"""Kernels given as Python functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing  # Public API, despite the name.

from fastsvm._kernels.matrices import CallbackMatrix, KernelMatrix, StoredMatrix
from fastsvm._runtime.arrays import Floats, Indices

# Up to this many rows, one call for the whole matrix is quicker than many for blocks.
_WHOLE_MATRIX_ROWS = 1024
_DIAGONAL_BLOCK = 64


def take_rows(X: Any, rows: Indices | slice) -> Any:
    """Rows of an array, sparse matrix, data frame or list, in the same kind of container."""
    return X[rows] if type(X) is np.ndarray else _safe_indexing(X, rows)


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def evaluate(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Floats:
    shape = (count_rows(left), count_rows(right))
    if 0 in shape:
        return np.zeros(shape)
    values = function(left, right)
    values = np.ascontiguousarray(values.toarray() if sp.issparse(values) else values, np.float64)
    if values.shape != shape:
        raise ValueError(
            f"The kernel function was given {shape[0]} and {shape[1]} rows, so it must return "
            f"a matrix of shape {shape}; it returned one of shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values


def self_similarity(function: Callable[[Any, Any], Any], X: Any) -> Floats:
    n = count_rows(X)
    pieces = (take_rows(X, rows) for rows in np.array_split(np.arange(n), n // _DIAGONAL_BLOCK + 1))
    return np.concatenate([evaluate(function, rows, rows).diagonal().copy() for rows in pieces])


def callable_matrix(function: Callable[[Any, Any], Any], X: Any) -> KernelMatrix:
    if count_rows(X) <= _WHOLE_MATRIX_ROWS:
        return StoredMatrix(evaluate(function, X, X))

    def block(rows: Indices, columns: Indices) -> Floats:
        return evaluate(function, take_rows(X, rows), take_rows(X, columns))

    return CallbackMatrix(block, self_similarity(function, X))
