"""Evaluating a model: weighted sums of kernel values against its support vectors.

`weights` is a vector for one output, or a CSR matrix with a column for each. Results have a row
for each output and a column for each query, and leave out the intercept.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsvm._kernels.columns import renumbered, used_columns
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.table import Kernel
from fastsvm._model.few_rows import FEW, FewRows
from fastsvm._model.weights import OutputWeights
from fastsvm._runtime.arrays import EPS32, Floats, Indices, Matrix, dense
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor, run_tasks

# Queries go in batches whose temporary arrays have about this many entries.
_BATCH_ENTRIES = 1 << 22
# BLAS starts no threads for a product this small, and limiting them takes longer than it does.
_TINY = 4096


class Estimate(NamedTuple):
    """values[output, query] is within output_error[output] * query_error[query] of the truth."""

    values: Floats
    output_error: Floats
    query_error: Floats


class Expansion:
    def __init__(self, weights: Any) -> None:
        self.weights = weights
        self.n_outputs = 1 if weights.ndim == 1 else weights.shape[1]

    def batch_size(self, X: Any) -> int:
        return max(1, _BATCH_ENTRIES // max(self.n_outputs, self._temporary_width(X)))

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        raise NotImplementedError

    def estimate(self, X: Any, n_threads: int, monitor: Monitor) -> Estimate:
        """`values`, or something quicker with a bound on its error."""
        values = self.values(X, n_threads, monitor)
        return Estimate(values, np.zeros(len(values)), np.zeros(values.shape[1]))

    def _temporary_width(self, X: Any) -> int:
        return 1

    def _by_output(self, columns: Indices | None = None) -> OutputWeights:
        weights = self.weights[:, None] if self.weights.ndim == 1 else self.weights
        return OutputWeights(sp.csc_array(weights), columns)


class GivenExpansion(Expansion):
    """For kernel values that are not ours to compute. `kernel(X)` gives those between X and the
    support vectors. Without it X holds them, in its columns `support`."""

    def __init__(
        self, weights: Any, support: Indices, kernel: Callable[[Any], Floats] | None = None
    ) -> None:
        super().__init__(weights)
        self.kernel, self.by_output = kernel, self._by_output(None if kernel else support)

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        return self.by_output.apply(self.kernel(X) if self.kernel else X, n_threads)

    def _temporary_width(self, X: Any) -> int:
        return self.weights.shape[0] // (1 if self.kernel else 16)  # Batches also let Ctrl-C in.


class LinearExpansion(Expansion):
    """Dense support vectors add up to one row of coefficients for each output."""

    def __init__(self, vectors: Floats, weights: Any, centre: Floats | None) -> None:
        """`centre` is the solver's. The weights sum to zero only up to rounding, and large
        features would magnify the difference that any other centre makes."""
        super().__init__(weights)
        vectors = vectors if centre is None else vectors - centre
        if weights.ndim == 1:
            self._coef = np.einsum("i,ij->j", weights, vectors)[None]
        else:
            self._coef = weights.T @ vectors

    def coef(self) -> Matrix:
        return self._coef.copy()

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        with single_blas_thread() if X.shape[0] * self._coef.size > _TINY else nullcontext():
            return np.ascontiguousarray(self._coef @ X.T)

    def _temporary_width(self, X: Any) -> int:
        return 1 if sp.issparse(X) else X.shape[1]


class SparseLinearExpansion(LinearExpansion):
    """Keeps coefficients only for the features in use, in a row for each."""

    def __init__(self, vectors: Matrix, weights: Any) -> None:
        Expansion.__init__(self, weights)
        self.n_features = vectors.shape[1]
        self.used = used_columns(vectors)
        weights = sp.csr_array(weights[:, None]) if weights.ndim == 1 else weights
        # Unlike an array, a matrix narrows its indices, and so those of the product.
        weights = sp.csr_matrix((weights.data, weights.indices, weights.indptr), weights.shape)
        self._coef = sp.csr_array(renumbered(vectors, self.used).T.tocsr() @ weights)

    def coef(self) -> Matrix:
        coef = self._coef.T.tocsr()
        columns = coef.indices if self.used is None else self.used[coef.indices // 2]
        return sp.csr_array((coef.data, columns, coef.indptr), (self.n_outputs, self.n_features))

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        X = renumbered(sp.csr_array(X), self.used)
        height = max(256, X.shape[0] // (8 * n_threads))

        def piece(index: int, worker: int) -> Floats:
            return (X[index * height : (index + 1) * height] @ self._coef).toarray().T

        pieces = run_tasks(piece, -(-X.shape[0] // height), n_threads, monitor)
        return np.ascontiguousarray(np.hstack(pieces))


class FormulaExpansion(Expansion):
    def __init__(self, kernel: Kernel, vectors: Matrix, weights: Any) -> None:
        super().__init__(weights)
        self.matrix = FormulaMatrix(kernel, vectors, balanced=False)
        self.rows = np.arange(vectors.shape[0])
        self._idle: list[FewRows] = []

    def _output_error(self) -> Floats:
        """Every entry is allowed its worst error at once, which real errors stay far below."""
        weights, scale = self.weights, self.matrix.error_scale
        if weights.ndim == 1:
            sizes = np.sum(np.abs(weights) * scale, keepdims=True)
        else:
            terms = np.abs(weights.data) * scale.repeat(np.diff(weights.indptr))
            sizes = np.bincount(weights.indices, terms, self.n_outputs)
        return EPS32 * (8 + 2 * self.matrix.row_length**0.5) * sizes

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        queries = self.matrix.view(X)
        if queries.n_samples > FEW or not len(self.rows):
            return self._sum(queries, False, n_threads, monitor)
        try:
            evaluator = self._idle.pop()
        except IndexError:  # It is not built yet, or another thread has it.
            evaluator = self._few_rows()
        values = evaluator.values(queries)
        self._idle[:] = [evaluator]
        return values

    def _few_rows(self) -> FewRows:
        """So few queries would leave most SIMD lanes empty, so those go to the vectors."""
        evaluator = self.matrix.evaluator(False, 1, Monitor(), few_rows=True)
        return FewRows(evaluator, self._by_output())

    def estimate(self, X: Any, n_threads: int, monitor: Monitor) -> Estimate:
        n = X.shape[0]
        if n <= FEW or n * len(self.rows) < 1 << 17 or not self.matrix.allows_float32:
            return super().estimate(X, n_threads, monitor)
        queries = self.matrix.view(X)
        norms = queries.squared_norms()
        with np.errstate(over="ignore"):
            error = np.where(norms < 1e16, self.matrix.scale_of_errors(norms), np.inf)
        return Estimate(self._sum(queries, True, n_threads, monitor), self._output_error(), error)

    def self_similarity(self, X: Any) -> Floats:
        return self.matrix.kernel.diagonal(self.matrix.view(X).squared_norms())

    def _sum(self, queries: Any, single: bool, n_threads: int, monitor: Monitor) -> Floats:
        matrix, columns = self.matrix, np.arange(queries.n_samples)
        evaluator = matrix.evaluator(single, n_threads, monitor, columns=queries)
        with single_blas_thread() if matrix.uses_blas else nullcontext():
            return evaluator.product(self.rows, columns, self.weights).reshape(self.n_outputs, -1)

    def _temporary_width(self, X: Any) -> int:
        return X.shape[1] if sp.issparse(X) != self.matrix.is_sparse else 1


def expansion_of(
    kernel: Kernel, vectors: Matrix, weights: Any, centre: Floats | None = None
) -> Expansion:
    if not kernel.is_linear:
        return FormulaExpansion(kernel, vectors, weights)
    if centre is None and sp.issparse(vectors):
        return SparseLinearExpansion(vectors, weights)
    return LinearExpansion(dense(vectors), weights, centre)


def _widened(X: Matrix, width: int) -> Matrix:
    """X with columns of zeros added."""
    if X.shape[1] == width:
        return X
    X = sp.csr_array(X)
    return sp.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))


class AnyWidthExpansion(Expansion):
    """For LIBSVM's models, which have no feature count: whatever either side lacks is zero."""

    def __init__(self, kernel: Kernel, vectors: Matrix, weights: Any) -> None:
        super().__init__(weights)
        self.kernel, self.vectors = kernel, vectors
        self.own = self._at_width(vectors.shape[1])
        self._wider = 0, self.own

    def _at_width(self, width: int) -> Expansion:
        vectors = _widened(self.vectors, width)
        return expansion_of(self.kernel, vectors, self.weights)

    def _for(self, X: Matrix) -> Expansion:
        if X.shape[1] <= self.vectors.shape[1]:
            return self.own
        width, expansion = self._wider
        if width != X.shape[1]:
            expansion = self._at_width(X.shape[1])
            self._wider = X.shape[1], expansion
        return expansion

    def _padded(self, X: Matrix) -> Matrix:
        return _widened(X, max(X.shape[1], self.vectors.shape[1]))

    def batch_size(self, X: Matrix) -> int:
        return self._for(X).batch_size(self._padded(X[:1]))

    def values(self, X: Matrix, n_threads: int, monitor: Monitor) -> Floats:
        return self._for(X).values(self._padded(X), n_threads, monitor)

    def estimate(self, X: Matrix, n_threads: int, monitor: Monitor) -> Estimate:
        return self._for(X).estimate(self._padded(X), n_threads, monitor)
