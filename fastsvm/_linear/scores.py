"""The scores X @ coef.T of a fitted linear model."""

import numpy as np
import scipy.sparse as sp

from fastsvm._runtime.arrays import Floats, Matrix
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor, run_tasks

_PRODUCTS_PER_BLOCK = 3_000_000


def linear_scores(X: Matrix, coef: Matrix, n_jobs: int | None) -> Floats:
    """BLAS has its own threads for dense rows. Sparse ones go to ours, in blocks."""
    if sp.issparse(coef):
        scores = X @ coef.T
        return scores.toarray() if sp.issparse(scores) else scores
    n_products = X.size * (coef.size // X.shape[1])
    if not sp.issparse(X) or n_products < 2 * _PRODUCTS_PER_BLOCK:
        return X @ coef.T
    weights = np.ascontiguousarray(coef.T)
    size = max(1, X.shape[0] * _PRODUCTS_PER_BLOCK // n_products)

    def score(block: int, worker: int) -> Floats:
        return X[block * size : (block + 1) * size] @ weights

    return np.concatenate(run_tasks(score, -(-X.shape[0] // size), thread_count(n_jobs), Monitor()))
