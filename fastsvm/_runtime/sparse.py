"""Checking a sparse matrix before any loop trusts its indices."""

from typing import Any

import numpy as np
import scipy
import scipy.sparse as sp

from fastsvm._runtime.checks import is_canonical


def is_csr_layout(X: Any) -> bool:
    """Whether the arrays have the types and sizes of a CSR matrix's, whatever they hold."""
    return bool(
        X.format == "csr"
        and X.indices.dtype == X.indptr.dtype in (np.int32, np.int64)
        and X.indptr.shape == (X.shape[0] + 1,)
        and X.data.shape == X.indices.shape == (X.data.size,)
        and all(part.flags.c_contiguous for part in (X.data, X.indices, X.indptr))
    )


def sparse_vector(values: Any) -> Any:
    """A sparse array of one dimension: CSR, or COO in SciPy 1.13, which has no other."""
    row = sp.coo_array(values.reshape(1, -1))
    columns = row.col.astype(np.int32 if row.shape[1] < 2**31 else np.int64)
    vector = sp.coo_array((row.data, (columns,)), shape=row.shape[1:])
    return vector if scipy.__version__.startswith("1.13.") else vector.tocsr()


def canonical_csr(X: Any) -> Any:
    """CSR with sorted, unique and valid indices. SciPy's own loops trust them, so check first."""
    if is_csr_layout(X) and is_canonical(X.indices, X.indptr, X.shape[1]):
        return X
    try:
        if X.format in ("csr", "csc", "bsr"):
            # A new object on the same arrays, with none of the caller's cached flags.
            arrays = (np.ascontiguousarray(part) for part in (X.data, X.indices, X.indptr))
            X = type(X)(tuple(arrays), shape=X.shape)
            X.check_format(full_check=True)
            if np.any(np.diff(X.indptr) < 0):  # SciPy skips this when the last pointer is 0.
                raise ValueError("indptr must not decrease")
        elif X.format == "coo":
            X = type(X)((X.data, (X.row, X.col)), shape=X.shape)
    except ValueError as error:
        raise ValueError(f"X is a sparse matrix with a broken structure: {error}.") from error
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
