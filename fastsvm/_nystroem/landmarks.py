"""Choosing the landmarks, and the default gamma, without holding all the rows at once."""

import numpy as np
import scipy.sparse as sp

from fastsvm._kmeans.lloyd import Clustering, Points, lloyd
from fastsvm._nystroem.source import Source
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

# A rough clustering of a sample does nearly as well as a good one (Zhang, Tsang and Kwok, 2008).
_ROWS_PER_LANDMARK = 10
_ITERATIONS = 8
# Means of wide, mostly zero rows are dense, and would make every kernel value many times dearer.
_WIDE, _MOSTLY_ZERO = 256, 0.05


def choose_landmarks(
    source: Source,
    weights: Floats,
    count: int,
    method: str,
    seed: int,
    n_threads: int,
    monitor: Monitor,
) -> Matrix:
    """`method` is "kmeans", "random" or "auto". Rows without weight play no part."""
    usable, random = np.flatnonzero(weights), np.random.default_rng(seed)
    if len(usable) <= count:
        return source.take(usable).astype(np.float64)
    drawn = random.choice(usable, min(len(usable), _ROWS_PER_LANDMARK * count), replace=False)
    start = source.take(np.sort(drawn[:count])).astype(np.float64)
    if method == "random" or (method == "auto" and _is_wide_and_sparse(start)):
        return start
    drawn.sort()
    sample = source.take(drawn)
    start = start.toarray() if sp.issparse(start) else start
    points = Points(sample.astype(np.float64, copy=False), n_threads, monitor)
    clustering = lloyd(points, weights[drawn], start, _ITERATIONS, 0.0)
    if method == "auto" and sample.shape[1] <= _WIDE:
        return points.X[_central_rows(points, clustering)]
    centres = clustering.centres
    # Rounding can leave a mean of zeros just below zero, where the chi2 kernel is undefined.
    return np.maximum(centres, 0) if sample.min() >= 0 else centres


def _central_rows(points: Points, clustering: Clustering) -> Indices:
    """Each cluster's row nearest its centre. Centres of narrow data can lose to random rows."""
    errors = points.squared_errors(clustering.centres, clustering.labels)
    # The two rows of a pair are equally near, and rounding must not choose between them.
    order = np.argsort(errors * np.linspace(1, 1.001, len(errors)), kind="stable")
    return order[np.unique(clustering.labels[order], return_index=True)[1]]


def _is_wide_and_sparse(X: Matrix) -> bool:
    n_entries = np.count_nonzero(X.data if sp.issparse(X) else X)
    return bool(X.shape[1] > _WIDE and n_entries < _MOSTLY_ZERO * X.shape[0] * X.shape[1])
