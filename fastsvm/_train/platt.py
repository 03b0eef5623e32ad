"""Platt's (1999) sigmoids, fitted to decision values from models that did not see the row.

A row may stand for several observations, its copies, which are dealt to the folds one by one. A
fold then holds out only a share of the row's weight, just as if the row had been repeated.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsvm._dual.problem import Solved
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._train.sigmoids import fit_sigmoids

N_FOLDS = 5
# Up to here, float64 holds every whole number.
_LARGEST_COUNT = 2.0**53
# Another solution has seen a fold's held-out rows, and up to tol of its decision values can survive
# in a fit that starts from it. So they must span many times that, which at a small C they do not.
_LEAST_SPAN_IN_TOLS = 300


class Folds(NamedTuple):
    # The share of each row that each fold holds out, and in a last row the share that none does.
    shares: Floats
    weights: Floats  # In the sigmoid, where the classes' weights play no part.
    copies: Floats


def _count_copies(X: Any, labels: Indices, weights: Floats) -> NDArray[np.int64]:
    """Whole numbers are counts, less a factor common to the class, which is only its importance.

    Other weights say how much one observation matters, unless X has the row more than once. It is
    then a table of frequencies, where holding a whole row out would leave only its contradiction.
    """
    if weights.max() <= _LARGEST_COUNT and not np.any(weights % 1):
        counts, factors = weights.astype(np.int64), np.zeros(labels.max() + 1, dtype=np.int64)
        np.gcd.at(factors, labels, counts)
        return counts // np.maximum(factors, 1)[labels]
    if not (sp.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f")):
        return np.ones(len(labels), dtype=np.int64)
    direction = np.random.default_rng(0).random(min(X.shape[1], 1 << 16))
    if sp.issparse(X):
        terms = X.data * direction[X.indices % len(direction)]
        keys = sp.csr_array((terms, X.indices, X.indptr), X.shape).sum(axis=1)
    else:
        keys = np.einsum("ij,j->i", X, np.resize(direction, X.shape[1]))
    _, kinds, repeats = np.unique(keys, return_inverse=True, return_counts=True)
    return np.where(repeats[kinds] > 1, N_FOLDS, 1)


def draw_folds(X: Any, labels: Indices, weights: Floats, random: np.random.RandomState) -> Folds:
    """Deal each class's copies round the folds, so that every fold trains on every class.

    A class's only copy is in no fold.
    """
    copies = _count_copies(X, labels, weights) * (weights > 0)
    rows = random.permutation(weights.nonzero()[0])
    rows = rows[np.argsort(labels[rows], kind="stable")]
    classes, (rounds, extra) = labels[rows], np.divmod(copies[rows], N_FOLDS)
    dealt = extra.cumsum() - extra
    first_fold = dealt - dealt[np.searchsorted(classes, classes)]
    gets_extra = (np.arange(N_FOLDS)[:, None] - first_fold) % N_FOLDS < extra
    is_dealt = np.bincount(labels, copies)[classes] > 1
    shares = np.zeros((N_FOLDS + 1, len(labels)))
    shares[:-1, rows], shares[-1, rows] = is_dealt * (rounds + gets_extra) / copies[rows], ~is_dealt
    return Folds(shares, weights / weights.max(), copies.astype(np.float64))


def are_sharp(solved: Solved, starts: Indices) -> NDArray[np.bool_]:
    """Whether a fold may start from each problem's solution."""
    [products], [outcomes] = solved.products, solved.outcomes
    spans = np.maximum.reduceat(products, starts[:-1]) - np.minimum.reduceat(products, starts[:-1])
    return (spans > _LEAST_SPAN_IN_TOLS * outcomes["tolerance"]) & (outcomes["stop"] == 0)


def calibrate(
    folds: Folds,
    rows: Indices,
    positive: NDArray[np.bool_],
    starts: Indices,
    values: Floats,
    refit: Callable[[Floats], Floats],
) -> Floats:
    """A and B for each of several models of each problem, with shape (models, 2, problems).

    Problem k is on rows[starts[k]:starts[k + 1]]. `values` has each model's decision values, and
    `refit(shares)` gives those of the models that are trained on these shares of the weights.
    """
    shares = folds.shares[:, rows]
    held_out = np.stack([*(refit(1 - share) for share in shares[:-1]), values], axis=1)
    weights, copies = shares * folds.weights[rows], folds.copies[rows]
    return np.array([fit_sigmoids(each, weights, copies, positive, starts) for each in held_out])
