"""The kernel matrix of a set of rows: how to evaluate it, and how accurate float32 would be."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from fastsvm._kernels.callback import CallbackEvaluator
from fastsvm._kernels.columns import renumbered, used_columns
from fastsvm._kernels.dense import ProductEvaluator
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.factory import evaluator_type
from fastsvm._kernels.gamma import OVERFLOW, resolve_gamma
from fastsvm._kernels.rounding import RoundedRows, find_grid
from fastsvm._kernels.samples import (
    MULTIPLIES_PAIRS,
    DenseSamples,
    Samples,
    SparseSamples,
    compress,
)
from fastsvm._kernels.sparse import IndexedEvaluator, MergedEvaluator
from fastsvm._kernels.stored import StoredEvaluator
from fastsvm._kernels.symmetry import symmetric_part
from fastsvm._kernels.table import Kernel
from fastsvm._kernels.tiles import FormulaEvaluator
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.simd import INSTRUCTION_SET
from fastsvm._runtime.threads import Monitor

# With fewer non-zeros than this share, the sparse loops are faster on rows of this length or more.
# They wait for memory, so wider vectors gain them less.
_SPARSE_SHARE, _SHORTEST_SPARSE = 0.15 if INSTRUCTION_SET == "avx512" else 0.3, 80
# Expanding a distance into norms loses about gamma * |x|^2 rounding errors.
_LARGEST_EXPANDED_NORM = 1e5
# Rounding a row takes as long as it saves in about a hundred entries. With short rows the product
# is a small part of an entry, and wide ones are best read in slices, without a copy.
_FEWEST_ROUNDED_ROWS, _SHORTEST_ROUNDED, _LONGEST_ROUNDED = 500, 48, 8192


def _is_better_sparse(kernel: Kernel, X: Matrix) -> bool:
    n, d = X.shape
    is_tiny = n * d <= 1 << 15 and d <= 1024  # Queries are stored alike, so width matters too.
    if sp.issparse(X):
        return bool(2 * X.nnz <= n * d) and not is_tiny
    if is_tiny or n == 0 or d < _SHORTEST_SPARSE or kernel.is_linear:
        return False
    if np.count_nonzero(X.flat[:: n * d // 512 | 1]) > 256:  # A glance settles most cases.
        return False
    sample = X[:: n // 64 + 1]
    if np.count_nonzero(sample) > _SPARSE_SHARE * sample.size:
        return False
    # Sparse rows are not centred, so a column that is never zero must not carry an offset.
    full = sample[:, sample.all(axis=0)]
    return bool(np.all(np.abs(full[0]) <= 10 * np.ptp(full, axis=0)))


def _largest(values: Floats) -> float:
    """Or NaN. On a few values `argmax` has less overhead than `max`."""
    return values.item(values.argmax()) if len(values) else 0.0


def _stored(X: Matrix, sparse: bool) -> Matrix:
    if sp.issparse(X):
        return X if sparse else X.toarray()
    return sp.csr_array(compress(X), shape=X.shape) if sparse else X


def cancels(kernel: Kernel, longest: float) -> bool:
    """Whether distances from norms would lose too much, with squared norms of up to `longest`."""
    reach = float(kernel.gamma) * kernel.sum_sizes(longest)
    return bool(kernel.term != "product" and reach > _LARGEST_EXPANDED_NORM)


def suits_float32(kernel: Kernel, largest_scale: float, longest: float) -> bool:
    most = 100 if kernel.function == "decay" else 1e8
    return bool(1e-8 < largest_scale < most and 1e-16 < longest < 1e16)


class KernelMatrix:
    """K between the training rows."""

    diagonal: Floats
    # An entry's rounding error is about eps * error_scale[row] * error_scale[column].
    error_scale: Floats
    allows_float32 = False
    allows_threads = True
    # If a float32 entry is read, not computed: the most that it is off, in units of the scales.
    stored_error: float | None = None
    is_stored = False  # Its float64 entries are read, not computed.
    is_indefinite = False  # As far as its kernel tells.
    rank = np.inf  # A bound on it, if the features are at hand.
    centre: Floats | None = None  # What was taken from every row, if that moves the intercept.
    row_length = 1.0  # Features that an entry sums over.

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        raise NotImplementedError

    def rounded(self, n_threads: int, *, on_grid: bool = False) -> RoundedRows | None:
        """The rows as 16-bit integers, if entries come sooner that way than in float32.

        With `on_grid`, only if they look as though that will not change them.
        """
        return None

    def features(self, rows: Indices) -> Matrix:
        """F with F F' = K on these rows, where `rank` is finite."""
        raise NotImplementedError


class StoredMatrix(KernelMatrix):
    """K, in which row i is at `places[i]`; or with a `kernel`, the sums that it comes from.

    If the values were computed from a `source`, it gives the precision that they lack.
    """

    def __init__(
        self,
        values: Matrix,
        places: Indices | None = None,
        source: KernelMatrix | None = None,
        kernel: Kernel | None = None,
    ) -> None:
        self.values, self.source, self.kernel = values, source, kernel
        self.is_stored = source is None or values.dtype == np.float64
        self.places = np.arange(len(values)) if places is None else places
        if source is None:
            self.diagonal = values.diagonal().astype(np.float64)
            self.error_scale = np.sqrt(np.abs(self.diagonal))
            return
        self.diagonal, self.error_scale = source.diagonal, source.error_scale
        self.rank, self.centre, self.is_indefinite = (
            source.rank,
            source.centre,
            source.is_indefinite,
        )
        self.allows_float32 = source.allows_float32 if kernel else values.dtype == np.float32

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        if self.source and not single and self.values.dtype == np.float32:
            return self.source.evaluator(single, n_threads, monitor)
        return StoredEvaluator(self.values, self.places, self.kernel, single, n_threads, monitor)

    def features(self, rows: Indices) -> Matrix:
        assert self.source is not None
        return self.source.features(rows)


class CallbackMatrix(KernelMatrix):
    """The user's function may not be thread-safe, so only the calling thread runs it."""

    allows_threads = False
    row_length = 1000.0  # Unknown, but Python makes an entry cost about as much as this.

    def __init__(self, block: Callable[[Indices, Indices], Floats], diagonal: Floats) -> None:
        self.block, self.diagonal = block, diagonal
        self.error_scale = np.sqrt(np.abs(diagonal))

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        return CallbackEvaluator(self.block, monitor)


class FormulaMatrix(KernelMatrix):
    """A built-in kernel on the rows of X.

    Dense rows are centred where that leaves the problem unchanged, so that offsets cost no
    precision. It does for the linear kernel only if sum(beta) is zero (`balanced`).
    """

    _rounded: RoundedRows | None = None

    def __init__(self, kernel: Kernel, X: Matrix, *, balanced: bool, n_threads: int = 1) -> None:
        self.n_features = X.shape[1]
        self.is_sparse = _is_better_sparse(kernel, X)
        X = _stored(X, self.is_sparse)
        self.used_columns = used_columns(X) if self.is_sparse else None
        self.X = renumbered(X, self.used_columns)
        self.origin = np.zeros(0 if self.is_sparse else self.n_features)
        self.samples = self._view(self.X)
        moments: Callable[[], tuple[float, float]] = self._sparse_moments
        if isinstance(self.samples, DenseSamples):
            rough_mean, level = self.samples.rough_mean()
            if kernel.ignores_shifts or (kernel.is_linear and balanced):
                self.origin[:] = rough_mean  # The samples read it from there.
                self.centre = self.origin if kernel.is_linear else None
            self.norms, mean, variance = self.samples.measure(level, n_threads)
            moments = lambda: (mean, variance)  # noqa: E731
        else:
            self.norms = self.samples.squared_norms()
        self.row_length, longest = self.samples.mean_length, _largest(self.norms)
        with np.errstate(over="ignore", invalid="ignore"):
            self.gamma = resolve_gamma(kernel.gamma, len(self.norms), self.n_features, moments)
            self.kernel = kernel = Kernel(kernel.name, self.gamma, kernel.degree, kernel.coef0)
            self.diagonal = kernel.diagonal(self.norms)
            term_by_term = cancels(kernel, longest)
            self.method = evaluator_type(kernel, self.samples, term_by_term=term_by_term)
            self.subtracts_norms = self.method in (ProductEvaluator, IndexedEvaluator)
            self.error_scale = kernel.error_scale(self.norms, subtracts_norms=self.subtracts_norms)
            largest = _largest(self.error_scale)
        if not math.isfinite(largest):
            raise ValueError(OVERFLOW)
        self.is_indefinite = kernel.is_indefinite
        if kernel.is_linear:
            self.rank = self.X.shape[1]
        is_merged = self.method is MergedEvaluator
        self.allows_float32 = not is_merged and suits_float32(kernel, largest, longest)

    def view(self, X: Matrix, n_threads: int = 1) -> Samples:
        """Other rows, stored and centred as these are."""
        return self._view(self._conform(X))

    def query_errors(self, queries: Samples, n_threads: int) -> Floats:
        """A float32 entry errs by at most this, for its query, times its row's `error_scale`."""
        return self.kernel.float32_errors(
            queries.squared_norms(n_threads), self.row_length, subtracts_norms=self.subtracts_norms
        )

    def evaluator(
        self,
        single: bool,
        n_threads: int,
        monitor: Monitor,
        *,
        rows: Samples | None = None,
        columns: Samples | None = None,
    ) -> FormulaEvaluator:
        """`rows` or `columns` are a `view` to take the place of X on that side."""
        sides = rows or self.samples, columns or self.samples
        return self.method(self.kernel, *sides, single, n_threads, monitor)

    @cached_property
    def _grid(self) -> tuple[Floats, float] | None:
        return find_grid(self.kernel, self.X, self.origin) if self.allows_rounding else None

    @property
    def allows_rounding(self) -> bool:
        n, d = self.X.shape
        return (
            MULTIPLIES_PAIRS
            and self.method is ProductEvaluator
            and self.allows_float32
            and n >= _FEWEST_ROUNDED_ROWS
            and _SHORTEST_ROUNDED <= d <= min(max(n, 1024), _LONGEST_ROUNDED)
        )

    def rounded(self, n_threads: int, *, on_grid: bool = False) -> RoundedRows | None:
        if not self._rounded and self._grid and (self._grid[1] or not on_grid):
            self._rounded = RoundedRows(self.kernel, self.X, *self._grid, n_threads)
        return self._rounded

    def features(self, rows: Indices) -> Matrix:
        return self.X[rows].astype(np.float64) if self.is_sparse else self.X[rows] - self.origin

    def _conform(self, X: Matrix) -> Matrix:
        return renumbered(_stored(X, self.is_sparse), self.used_columns)

    def _view(self, X: Matrix) -> Samples:
        return SparseSamples(X) if self.is_sparse else DenseSamples(X, self.origin)

    def _sparse_moments(self) -> tuple[float, float]:
        """The mean and the variance of all the entries of X."""
        size = float(len(self.norms)) * self.n_features
        mean = self.X.data.sum(dtype=np.float64) / size
        spread = np.square(self.X.data - mean).sum() + (size - self.X.nnz) * mean**2
        return mean, spread / size


def kernel_matrix(kernel: Kernel, X: Matrix, *, balanced: bool, n_threads: int = 1) -> KernelMatrix:
    """`balanced` says whether each problem's dual coefficients sum to zero."""
    if kernel.name == "precomputed":
        return StoredMatrix(symmetric_part(X))
    return FormulaMatrix(kernel, X, balanced=balanced, n_threads=n_threads)
