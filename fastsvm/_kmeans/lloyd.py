"""Lloyd's k-means, and the greedy k-means++ start (Arthur and Vassilvitskii, 2007).

The nearest centre is the one with the least |c|^2 / 2 - x.c, so a tile of the linear kernel finds
it. A row is measured again only when the centres have moved far enough to use up its nearest one's
gap (Hamerly, 2010), which changes no label. The caller holds BLAS to one thread.
"""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.factory import evaluator_type
from fastsvm._kernels.samples import DenseSamples, Samples, SparseSamples, compress
from fastsvm._kernels.table import Kernel
from fastsvm._runtime import simd
from fastsvm._runtime.arrays import EPS32, EPS64, Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

if TYPE_CHECKING:
    from fastsvm._kmeans.simd import nearest as loops
else:
    loops = simd.load("_kmeans.simd.nearest")

_PRODUCT_FEATURES = 64
_ORIGIN_ROWS = 32
_BLOCK_ENTRIES = 1 << 18


class Clustering(NamedTuple):
    start: Floats
    centres: Floats
    labels: Indices
    inertia: float
    n_iter: int


class Points:
    """Rows to measure against centres. Dense ones count from a median of `typical`, by default X,
    so that neither an offset nor an outlier costs the others their digits."""

    def __init__(
        self, X: Matrix, n_threads: int, monitor: Monitor, typical: Floats | None = None
    ) -> None:
        self.X, self.n_threads, self.monitor = X, n_threads, monitor
        self.is_sparse, self.everyone = sp.issparse(X), np.arange(X.shape[0])
        if self.is_sparse:
            self.origin = np.zeros(X.shape[1])
        else:
            few = X if typical is None else typical
            few = np.sort(few[:: len(few) // _ORIGIN_ROWS + 1], axis=0)
            self.origin = few[len(few) // 2].astype(np.float64)
        self.samples = SparseSamples(X) if self.is_sparse else DenseSamples(X, self.origin)
        is_short = not self.is_sparse and X.shape[1] < _PRODUCT_FEATURES
        self.short_rows = X.view(np.uint8) if is_short else None
        self.norms = self.samples.squared_norms()
        largest = self.norms.max()
        if not largest < 1e300:
            raise ValueError("Squared distances overflow float64: X has very large values.")
        self.single = X.dtype == np.float32 and 1e-16 < largest < 1e16

    @cached_property
    def mean_variance(self) -> float:
        n, d = self.X.shape
        everything = _Clusters(self, np.ones(n), 1)
        everything.regroup(np.zeros(n, dtype=np.intp))
        mean = everything.sums / n
        return max(float(self.norms.mean() - np.vdot(mean, mean)), 0.0) / d

    def rows(self, index: Indices) -> Floats:
        rows = self.X[index]
        return np.ascontiguousarray(rows.toarray() if self.is_sparse else rows, dtype=np.float64)

    def nearest(self, centres: Floats) -> Indices:
        labels = np.empty_like(self.everyone)
        self.assign(centres, self.everyone, labels, np.empty(len(labels)))
        return labels

    def assign(self, centres: Floats, index: Indices, labels: Indices, gaps: Floats) -> None:
        """Update the labels and gaps of the rows in `index`."""
        view = self._view(centres)
        offsets = view.squared_norms() / 2
        single = self.single and offsets.max() < 1e30 and len(centres) < 2**24
        offsets = offsets.astype(np.float32) if single else offsets
        rounding = (EPS32 if single else EPS64) * (8 + 2 * self.samples.mean_length**0.5)
        evaluator = self._evaluator(view, single)
        has_cancelled = loops.assign(
            evaluator, self.short_rows, offsets, index, self.norms, rounding, labels, gaps
        )
        if has_cancelled and not self.is_sparse:
            self._assign_by_differences(centres, index[gaps[index] == -np.inf], labels)

    def _assign_by_differences(self, centres: Floats, index: Indices, labels: Indices) -> None:
        height = _BLOCK_ENTRIES // max(centres.shape) + 1
        for first in range(0, len(index), height):
            self.monitor.check()
            block = index[first : first + height]
            labels[block] = cdist(self.X[block], centres, "sqeuclidean").argmin(axis=1)

    def squared_distances(self, centres: Samples, index: Indices, norms: Floats) -> Floats:
        """From the centres in `index`, which have these squared norms, to every row."""
        distances = self._evaluator(centres, False).block(index, self.everyone)
        distances *= -2
        distances += self.norms
        distances += norms[:, None]
        return np.maximum(distances, 0, out=distances)

    def distances(self, centres: Floats) -> Floats:
        view = self._view(centres)
        return np.sqrt(self.squared_distances(view, np.arange(len(centres)), view.squared_norms()))

    def squared_errors(self, centres: Floats, labels: Indices) -> Floats:
        if not self.is_sparse:
            return loops.dense_distances(self.X, centres, labels)
        lengths = np.einsum("ij,ij->i", centres, centres)[labels]
        products = loops.own_products(self.samples, centres, labels)
        return np.maximum(self.norms - 2 * products + lengths, 0)

    def _view(self, centres: Floats) -> Samples:
        if self.is_sparse:
            return SparseSamples(sp.csr_array(compress(centres), shape=centres.shape))
        return DenseSamples(centres, self.origin)

    def _evaluator(self, centres: Samples, single: bool) -> Evaluator:
        linear = Kernel("linear")
        method = evaluator_type(linear, self.samples, products_from=_PRODUCT_FEATURES)
        return method(linear, centres, self.samples, single, self.n_threads, self.monitor)


class _Clusters:
    """Few rows change cluster after the first steps, so the sums are updated, not rebuilt."""

    def __init__(self, points: Points, weights: Floats, k: int) -> None:
        self.points, self.weights = points, weights
        self.members = np.full(len(weights), -1, dtype=np.intp)
        self.sums, self.totals = np.zeros((k, points.X.shape[1])), np.zeros((k, 2))

    def regroup(self, labels: Indices) -> int:
        samples, short_rows = self.points.samples, self.points.short_rows
        n_moved = loops.transfer(
            samples, short_rows, self.weights, labels, self.members, self.sums, self.totals
        )
        self.empty = (np.minimum(self.totals[:, 0], self.totals[:, 1]) <= 0).nonzero()[0]
        return n_moved

    def means(self) -> Floats:
        means = self.sums / np.where(self.totals[:, :1] > 0, self.totals[:, :1], 1)
        means += self.points.origin
        return means


def plus_plus(points: Points, weights: Floats, k: int, random: np.random.RandomState) -> Floats:
    """Draw a few rows by squared distance for each centre, and keep the one that helps most."""
    n, chosen = len(weights), []
    candidates, errors = random.choice(n, 1, p=weights / weights.sum()), np.full(n, np.inf)
    for _ in range(k):
        candidates = candidates.astype(np.intp)
        trials = points.squared_distances(points.samples, candidates, points.norms[candidates])
        best = np.argmin(np.minimum(trials, errors, out=trials) @ weights)
        chosen.append(candidates[best])
        if len(chosen) < k:
            errors = trials[best]
            running = np.cumsum(weights * errors)
            draws = running[-1] * random.uniform(size=2 + int(math.log(k)))
            candidates = np.minimum(np.searchsorted(running, draws), n - 1)
    return points.rows(np.array(chosen))


def lloyd(points: Points, weights: Floats, start: Floats, max_iter: int, tol: float) -> Clustering:
    """Stop when no label changes, or the centres' squared move is `tol` of a feature's variance."""
    centres, clusters = start, _Clusters(points, weights, len(start))
    doubtful = points.everyone
    labels, gaps = np.empty_like(doubtful), np.empty(len(doubtful))
    least_move = tol * points.mean_variance if tol else 0.0
    n_iter = 0
    while n_iter < max_iter and not points.monitor.halted:
        n_iter += 1
        points.assign(centres, doubtful, labels, gaps)
        n_moved = clusters.regroup(labels)
        if len(empty := clusters.empty):
            clusters.regroup(_fill_empty(points, weights, centres, labels, empty))
        means = clusters.means()
        means[clusters.empty] = centres[clusters.empty]
        steps, centres = means - centres, means
        moves = np.sqrt(np.einsum("ij,ij->i", steps, steps))
        doubtful = loops.lower_gaps(gaps, labels, moves)
        if n_moved == 0 or moves @ moves <= least_move:
            break
    points.assign(centres, doubtful, labels, gaps)
    inertia = float(points.squared_errors(centres, labels) @ weights)
    return Clustering(start, centres, labels, inertia, n_iter)


def _fill_empty(
    points: Points, weights: Floats, centres: Floats, labels: Indices, empty: Indices
) -> Indices:
    """The labels, with the rows that are farthest from their centres moved to empty clusters."""
    errors = points.squared_errors(centres, labels) * (weights > 0)
    farthest = np.argpartition(errors, -len(empty))[::-1][: len(empty)]
    members = labels.copy()
    members[farthest] = np.where(errors[farthest] > 0, empty, labels[farthest])
    return members
