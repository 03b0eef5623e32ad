"""The kernel matrix of a set of rows: how to evaluate it, and how accurate float32 would be."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsvm._kernels.callback import CallbackEvaluator
from fastsvm._kernels.columns import renumbered, used_columns
from fastsvm._kernels.dense import BlasEvaluator, DirectEvaluator
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.samples import DenseSamples, PackedSamples, Samples, SparseSamples, compress
from fastsvm._kernels.sparse import IndexedEvaluator, MergedEvaluator
from fastsvm._kernels.stored import Store, StoredEvaluator
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

EPS32 = float(np.finfo(np.float32).eps)
EPS64 = float(np.finfo(np.float64).eps)

OVERFLOW = (
    "The dual coefficients or intercepts are not finite: values overflow float64. "
    "Scale the data, or lower C, gamma or degree."
)
_DISTANCE_KERNELS = ("rbf", "laplacian", "chi2")
# With fewer features than this, the direct loop is faster than BLAS.
_BLAS_FEATURES = 80
# With fewer non-zeros than this share, the sparse loops are faster still.
_SPARSE_SHARE = 0.3
# Expanding a distance into norms loses about gamma * |x|^2 rounding errors.
_LARGEST_EXPANDED_NORM = 1e5


class Kernel(NamedTuple):
    name: str
    gamma: float | str = 1.0  # A `FormulaMatrix` resolves "scale" and "auto".
    degree: int = 3
    coef0: float = 0.0


def _is_better_sparse(kernel: Kernel, X: Matrix) -> bool:
    n, d = X.shape
    is_tiny = n * d <= 1 << 15 and d <= 1024  # Queries are stored alike, so width matters too.
    if sp.issparse(X):
        return bool(2 * X.nnz <= n * d) and not is_tiny
    if is_tiny or n == 0 or d < _BLAS_FEATURES or kernel.name == "linear":
        return False
    sample = X[:: n // 64 + 1]
    if np.count_nonzero(sample) > _SPARSE_SHARE * sample.size:
        return False
    # Sparse rows are not centred, so a column that is never zero must not carry an offset.
    full = sample[:, sample.all(axis=0)]
    return bool(np.all(np.abs(full[0]) <= 10 * np.ptp(full, axis=0)))


def _stored(X: Matrix, sparse: bool) -> Matrix:
    if sp.issparse(X):
        return X if sparse else X.toarray()
    return sp.csr_array(compress(X), shape=X.shape) if sparse else X


class KernelMatrix:
    """K between the training rows."""

    diagonal: Floats
    # An entry's rounding error is about eps * error_scale[row] * error_scale[column].
    error_scale: Floats
    # The rows that will be used, in the order in which problems list them.
    layout: Indices
    allows_float32 = False
    allows_threads = True
    uses_blas = False
    rank = np.inf  # A bound on it, if the features are at hand.
    row_length = 1.0  # Features that an entry sums over.

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        raise NotImplementedError

    def features(self, rows: Indices) -> Matrix:
        """F with F F' = K on these rows, where `rank` is finite."""
        raise NotImplementedError


class StoredMatrix(KernelMatrix):
    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.diagonal = matrix.diagonal().astype(np.float64)
        self.error_scale = np.sqrt(np.abs(self.diagonal))

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        return StoredEvaluator(Store(self.matrix), False, n_threads, monitor)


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

    def __init__(self, kernel: Kernel, X: Matrix, *, balanced: bool) -> None:
        self.n_features = X.shape[1]
        self.is_sparse = _is_better_sparse(kernel, X)
        X = _stored(X, self.is_sparse)
        self.used_columns = used_columns(X) if self.is_sparse else None
        self.is_centred = not self.is_sparse and (
            kernel.name in ("rbf", "laplacian") or (kernel.name == "linear" and balanced)
        )
        self.X = self.conform(X)
        with np.errstate(over="ignore", invalid="ignore"):
            self.centre = np.zeros(0 if self.is_sparse else X.shape[1])
            if self.is_centred and len(X):
                self.centre = np.add.reduce(X, axis=0, dtype=np.float64) / len(X)
            self.samples = self.view(self.X)
            self.row_length = self.samples.mean_length
            self.norms = self.samples.squared_norms()
            self.gamma = self._resolve(kernel.gamma)
            self.kernel = kernel._replace(gamma=self.gamma)
            self.diagonal = self.self_similarity(self.norms)
            self.method = self._choose_method()
            self.error_scale = self.scale_of_errors(self.norms)
            largest = self.error_scale.max(initial=0)
        if not np.isfinite(largest):
            raise ValueError(OVERFLOW)
        self.uses_blas = self.method is BlasEvaluator
        self.rank = self.X.shape[1] if kernel.name == "linear" else np.inf
        self.allows_float32 = bool(
            self.method is not MergedEvaluator
            and 1e-8 < largest < (100 if kernel.name in _DISTANCE_KERNELS else 1e8)
            and 1e-16 < self.norms.max() < 1e16
        )

    def conform(self, X: Matrix) -> Matrix:
        """Other rows, stored as these are."""
        return renumbered(_stored(X, self.is_sparse), self.used_columns)

    def view(self, X: Matrix) -> Samples:
        return SparseSamples(X) if self.is_sparse else DenseSamples(X, self.centre)

    def self_similarity(self, norms: Floats) -> Floats:
        """k(x, x) for rows with these squared norms."""
        if self.kernel.name in _DISTANCE_KERNELS:
            return np.ones_like(norms)
        if self.kernel.name == "linear":
            return norms
        argument = self.gamma * norms + self.kernel.coef0
        return argument**self.kernel.degree if self.kernel.name == "poly" else np.tanh(argument)

    def scale_of_errors(self, norms: Floats) -> Floats:
        name, degree = self.kernel.name, self.kernel.degree
        if name == "linear":
            return np.sqrt(norms)
        reach = self.gamma * norms
        if name == "poly":
            return max(degree, 1) ** 0.5 * (reach + abs(self.kernel.coef0)) ** (degree / 2)
        if name == "sigmoid":
            return np.sqrt(reach + abs(self.kernel.coef0))
        if name == "rbf":
            return (1 + reach) ** (
                0.25 if self.method in (DirectEvaluator, MergedEvaluator) else 0.5
            )
        return np.sqrt(1 + self.gamma * np.sqrt(norms))

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        evaluator = self.method(self.kernel, self.samples, self.samples, single, n_threads, monitor)
        if single and self.uses_blas and self.X.dtype == np.float64:
            evaluator.packed = self._packed
        return evaluator

    def features(self, rows: Indices) -> Matrix:
        return self.X[rows].astype(np.float64) if self.is_sparse else self.X[rows] - self.centre

    @cached_property
    def _packed(self) -> PackedSamples:
        """Long rows are read again in every round, so a half-size copy that BLAS can use pays."""
        return PackedSamples(self.samples, self.layout)

    def _resolve(self, gamma: float | str) -> float:
        if not isinstance(gamma, str):
            return float(gamma)
        if gamma == "auto":
            return 1 / self.n_features
        variance = self._variance()
        return 1 / (self.n_features * variance) if variance else 1.0

    def _variance(self) -> float:
        """Of all the entries of X. What rounding leaves of a constant counts as zero."""
        size = float(len(self.norms)) * self.n_features
        if self.is_sparse:
            mean = self.X.data.sum(dtype=np.float64) / size
            spread = np.square(self.X.data - mean).sum() + (size - self.X.nnz) * mean**2
            variance = spread / size
        elif self.is_centred:
            mean = self.centre.sum() / self.n_features
            between_columns = np.square(self.centre - mean).sum() / self.n_features
            variance = self.norms.sum() / size + between_columns
        else:
            mean = self.X.sum(dtype=np.float64) / size
            deviations = DenseSamples(self.X, np.full(self.n_features, mean))
            variance = deviations.squared_norms().sum() / size
        if not np.isfinite(variance):
            raise ValueError(OVERFLOW)
        return float(variance) if variance**0.5 > len(self.norms) * EPS64 * abs(mean) else 0.0

    def _choose_method(self) -> Any:
        name, largest = self.kernel.name, self.norms.max(initial=0)
        cancels = name in _DISTANCE_KERNELS and (
            self.gamma * (largest if name == "rbf" else largest**0.5) > _LARGEST_EXPANDED_NORM
        )
        if self.is_sparse:
            return MergedEvaluator if cancels else IndexedEvaluator
        if cancels or name in ("laplacian", "chi2") or self.n_features < _BLAS_FEATURES:
            return DirectEvaluator
        return BlasEvaluator
