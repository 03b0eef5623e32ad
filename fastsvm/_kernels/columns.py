"""Renumbering the columns of very wide sparse data, whose scratch memory is per column."""

import numpy as np
import scipy.sparse as sp

from fastsvm._runtime.arrays import Indices, Matrix

_WIDEST = 1 << 20


def used_columns(X: Matrix) -> Indices | None:
    """The columns that have entries, or None if X is narrow enough as it is."""
    return np.unique(X.indices) if X.shape[1] > _WIDEST else None


def renumbered(X: Matrix, used: Indices | None) -> Matrix:
    """X with column used[i] at 2 i + 1. Others get the even numbers between, keeping the order."""
    if used is None:
        return X
    indices = np.searchsorted(used, X.indices) + np.searchsorted(used, X.indices, "right")
    return sp.csr_array((X.data, indices, X.indptr), shape=(X.shape[0], 2 * len(used) + 1))
