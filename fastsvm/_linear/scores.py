"""The scores X @ coef.T + intercept of a fitted linear model, in one pass over X."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm._linear.compiled import loops
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.checks import all_finite
from fastsvm._runtime.threads import Monitor, run_tasks

# A block of dense rows should stay in the cache, yet be tall enough to pay for reading the weights.
_BLOCK_ENTRIES, _LEAST_BLOCK_HEIGHT = 1 << 16, 24
# `matmul` keeps the GIL for up to this many results, however long the rows. `dot` may copy them.
_KEEPS_GIL = 500
# From this many scores on, NumPy finds a row's largest sooner than a plain loop does.
_LONG_ROW = 32


def best_columns(scores: Floats) -> Indices:
    return loops.best_columns(scores) if scores.shape[1] < _LONG_ROW else scores.argmax(axis=1)


def is_read_directly(X: Matrix) -> bool:
    """Whether the compiled loops can take this dense array as it is."""
    flags = X.flags
    return flags.c_contiguous and flags.aligned and X.dtype.isnative and X.dtype.char in "dfBb?"


def linear_scores(X: Matrix, coef: Floats, intercept: Floats, n_threads: int) -> Floats | None:
    """A column for each row of `coef`. X is an array of any numbers, or CSR floats.

    Return None if X holds NaN, infinity or an index out of bounds, or if a score overflows.
    """
    monitor = Monitor()
    if sp.issparse(X) or (len(coef) == 1 and is_read_directly(X)):
        rows = loops.DesignMatrix(X, 0.0, monitor, n_threads)
        return loops.score_rows(rows, np.ascontiguousarray(coef.T), intercept)
    scores = np.empty((len(X), len(coef)))
    n_blocks = max(min(X.size // _BLOCK_ENTRIES, len(X) // _LEAST_BLOCK_HEIGHT), 1)

    def score(block: int, worker: int) -> bool:
        rows = slice(len(X) * block // n_blocks, len(X) * (block + 1) // n_blocks)
        with np.errstate(all="ignore"):
            values = X[rows].astype(np.float64, copy=False)
            multiply: Any = np.matmul if scores[rows].size > _KEEPS_GIL else np.dot
            multiply(values, coef.T, out=scores[rows])
            scores[rows] += intercept
        return all_finite(scores[rows]) and (has_no_zeros or np.isfinite(values).all())

    # BLAS may skip a weight of zero, and with it a NaN.
    has_no_zeros = coef[0].all()
    with single_blas_thread():
        finite = run_tasks(score, n_blocks, n_threads, monitor)
    return scores if all(finite) else None
