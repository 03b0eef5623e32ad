"""The expansion of a built-in kernel."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.rounding import RoundedRows
from fastsvm._kernels.samples import Samples
from fastsvm._kernels.table import Kernel
from fastsvm._model.expansion import Ballot, Expansion, outputs
from fastsvm._model.few_rows import FEW, FewRows
from fastsvm._model.pairs import output_weights
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor

# A block of kernel values should stay in the CPU cache. But the support vectors are laid out again
# for each, which only a few hundred queries pay for.
_BLOCK_BYTES, _LARGEST_BLOCK_BYTES = 4 << 20, 32 << 20
_QUERIES_PER_LAYOUT = 512
# With more, a block of kernel values is worth writing out, for BLAS or for a tournament.
_MOST_WEIGHTS_PER_VECTOR = 8
# With fewer kernel values than this, an estimate saves less than its error bound costs.
_FEWEST_TO_ESTIMATE = 1 << 17
# Rounding the vectors pays from this many queries, if no more than this share go on to float64.
_FEWEST_TO_ROUND, _MOST_DOUBTFUL, _TRIAL_QUERIES = 500, 0.22, 64

Source: TypeAlias = FormulaMatrix | RoundedRows


class FormulaExpansion(Expansion):
    """`balanced` says that each output's weights sum to zero, which lets a linear kernel centre."""

    def __init__(
        self, dual_coef: Floats, n_support: Indices, kernel: Kernel, vectors: Matrix, balanced: bool
    ) -> None:
        super().__init__(dual_coef, n_support)
        self.kernel, self.vectors, self.balanced = kernel, vectors, balanced
        self.n_vectors = dual_coef.shape[1]
        self._idle: dict[int, FewRows] = {}
        self._sizes: dict[Source, Floats] = {}
        self._rounds: bool | None = None

    @cached_property
    def matrix(self) -> FormulaMatrix:
        return FormulaMatrix(self.kernel, self.vectors, balanced=self.balanced)

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        values = self._sums(self.matrix.view(X), None, n_threads, monitor)
        if self._offset is not None:
            values += self._offset[:, None]
        return values

    def votes(self, X: Any, ballot: Ballot, n_threads: int, monitor: Monitor) -> Indices:
        n, source = X.shape[0], None
        if n <= FEW:
            if self.n_vectors and self._offset is None:  # Python is most of such a call.
                kernel = self._few_rows(self.matrix.view(X), n_threads)
                return outputs.vote_on_kernel(
                    self.coefficients, kernel, *ballot[:2], None, n_threads
                )
        elif (
            ballot.quick
            and n * self.n_vectors >= _FEWEST_TO_ESTIMATE
            and self.matrix.allows_float32
        ):
            source = self._estimator(X, ballot, n_threads, monitor)
        return self._vote(X, source, ballot, n_threads, monitor)

    def _estimator(self, X: Any, ballot: Ballot, n_threads: int, monitor: Monitor) -> Source:
        """Rounded rows, unless they leave too many of the first queries that come in doubt."""
        is_large = X.shape[0] >= _FEWEST_TO_ROUND and not sp.issparse(X)
        rounded = self.matrix.rounded(n_threads) if is_large and self._rounds is not False else None
        if rounded and self._rounds is None:
            few = X[:: len(X) // _TRIAL_QUERIES].copy()
            trial = self._vote(few, rounded, ballot, n_threads, monitor)
            self._rounds = bool(np.mean(trial < 0) <= _MOST_DOUBTFUL)
        return rounded if rounded and self._rounds else self.matrix

    def _vote(
        self, X: Any, source: Source | None, ballot: Ballot, n_threads: int, monitor: Monitor
    ) -> Indices:
        """On estimates from a `source`, or else in float64."""
        queries, errors = (source or self.matrix).view(X, n_threads), None
        n, (intercept, ranks, _) = queries.n_samples, ballot
        intercept = intercept if self._offset is None else intercept + self._offset
        if source:  # Every entry is allowed its worst error at once.
            if source not in self._sizes:
                self._sizes[source] = self.coefficients.weigh_sizes(source.error_scale)
            errors = self._sizes[source], source.query_errors(queries, n_threads)
        if errors and isinstance(source, RoundedRows) and self._is_one_rbf_sum():
            sums, bounds = source.estimate(self.dual_coef[0], queries, n_threads, monitor)
            errors = np.ones(1), np.fmin(bounds, errors[0] * errors[1])
            return outputs.vote_on_values(sums + intercept[:, None], ranks, errors, n_threads)
        if n > FEW and self._tile_weights is not None:
            values = self._sums(queries, source, n_threads, monitor)
            values += intercept[:, None]
            return outputs.vote_on_values(values, ranks, errors, n_threads)
        labels = np.empty(n, dtype=np.intp)
        for span, kernel in self._blocks(queries, source, n_threads, monitor):
            part = errors and (errors[0], errors[1][span])
            labels[span] = outputs.vote_on_kernel(
                self.coefficients, kernel, intercept, ranks, part, n_threads
            )
        return labels

    def _is_one_rbf_sum(self) -> bool:
        term, function = self.kernel.term, self.kernel.function
        return self.n_outputs == 1 and (term, function) == ("squared_difference", "decay")

    def self_similarity(self, X: Any) -> Floats:
        return self.matrix.kernel.diagonal(self.matrix.view(X).squared_norms())

    @cached_property
    def _tile_weights(self) -> Any:
        """Weights to apply to each tile while it is in the CPU cache, if they are few enough."""
        if self.n_outputs == 1:
            return np.ascontiguousarray(self.dual_coef[0])
        n_weights = np.count_nonzero(self.dual_coef) + 4 * self.n_outputs
        is_few = n_weights <= _MOST_WEIGHTS_PER_VECTOR * self.n_vectors
        return output_weights(self.dual_coef, self.n_support) if is_few else None

    def _votes_without_values(self) -> bool:
        return self._tile_weights is None

    @cached_property
    def _offset(self) -> Floats | None:
        """What centring the queries takes from each sum."""
        if self.matrix.centre is None:
            return None
        origin = self.matrix.view(np.zeros((1, self.matrix.n_features)))
        rows, evaluator = (
            np.arange(self.n_vectors),
            self.matrix.evaluator(False, 1, Monitor(), rows=origin),
        )
        with single_blas_thread():
            return -self.coefficients.weigh(evaluator.block(np.arange(1), rows), 1)[:, 0]

    def _sums(
        self, queries: Samples, source: Source | None, n_threads: int, monitor: Monitor
    ) -> Floats:
        n, matrix, single = queries.n_samples, source or self.matrix, source is not None
        if n <= FEW or self._tile_weights is None:
            blocks = self._blocks(queries, source, n_threads, monitor)
            parts = [self._weigh(kernel, n_threads) for _, kernel in blocks]
            return parts[0] if len(parts) == 1 else np.hstack(parts)
        evaluator = matrix.evaluator(single, n_threads, monitor, columns=queries)
        totals = evaluator.product(np.arange(self.n_vectors), np.arange(n), self._tile_weights)
        return totals.reshape(self.n_outputs, n)

    def _blocks(
        self, queries: Samples, source: Source | None, n_threads: int, monitor: Monitor
    ) -> Iterator[tuple[slice, Any]]:
        """Spans of the queries, each with its kernel values, which the next will overwrite."""
        n, matrix, single = queries.n_samples, source or self.matrix, source is not None
        if n <= FEW and self.n_vectors:
            yield slice(None), self._few_rows(queries, n_threads)
            return
        dtype = np.dtype(np.float32 if single else np.float64)
        row_bytes = max(self.n_vectors, 1) * dtype.itemsize
        size = min(max(_BLOCK_BYTES, _QUERIES_PER_LAYOUT * row_bytes), _LARGEST_BLOCK_BYTES)
        height = -(-n // -(-n * row_bytes // size))
        room, columns = np.empty((height, self.n_vectors), dtype), np.arange(self.n_vectors)
        evaluator = matrix.evaluator(single, n_threads, monitor, rows=queries)
        for first in range(0, n, height):
            rows = np.arange(first, min(first + height, n))
            kernel = evaluator.block(rows, columns, out=room[: len(rows)])
            yield slice(first, first + height), kernel

    def _few_rows(self, queries: Samples, n_threads: int) -> Floats:
        layout = self._idle.pop(n_threads, None)  # Another thread may have it.
        layout = layout or FewRows(self.matrix.evaluator(False, n_threads, Monitor()))
        kernel = layout.kernel(queries)
        self._idle = {n_threads: layout}
        return kernel

    def _temporary_width(self, X: Any) -> int:
        if sp.issparse(X) != self.matrix.is_sparse:
            return X.shape[1]
        return X.shape[1] // 4 if self.matrix.allows_rounding else 1
