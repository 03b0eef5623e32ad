"""Kernels given as Python functions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing  # Public API, despite the name.

from fastsvm._kernels.matrices import CallbackMatrix, KernelMatrix, StoredMatrix
from fastsvm._kernels.symmetry import is_symmetric, symmetric_part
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


def _diagonal_blocks(function: Callable[[Any, Any], Any], X: Any) -> Iterator[Floats]:
    n = count_rows(X)
    for piece in np.array_split(np.arange(n), n // _DIAGONAL_BLOCK + 1):
        rows = take_rows(X, piece)
        yield evaluate(function, rows, rows)


def self_similarity(function: Callable[[Any, Any], Any], X: Any) -> Floats:
    return np.concatenate([block.diagonal().copy() for block in _diagonal_blocks(function, X)])


def callable_matrix(function: Callable[[Any, Any], Any], X: Any) -> KernelMatrix:
    """Its symmetric part. On many rows, the blocks on the diagonal tell whether that differs."""
    if count_rows(X) <= _WHOLE_MATRIX_ROWS:
        return StoredMatrix(symmetric_part(evaluate(function, X, X)))
    seen = [(K.diagonal().copy(), is_symmetric(K)) for K in _diagonal_blocks(function, X)]
    diagonals, are_symmetric = zip(*seen, strict=True)
    needs_mirror = not all(are_symmetric)

    def block(rows: Indices, columns: Indices) -> Floats:
        left, right = take_rows(X, rows), take_rows(X, columns)
        values = evaluate(function, left, right)
        return (values + evaluate(function, right, left).T) / 2 if needs_mirror else values

    return CallbackMatrix(block, np.concatenate(diagonals))
