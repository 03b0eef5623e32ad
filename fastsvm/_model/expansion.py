"""A model's weighted sums of kernel values against its support vectors, and its votes.

Sums have a row for each output and a column for each query, and leave out the intercept.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastsvm._runtime import simd
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor

if TYPE_CHECKING:
    from fastsvm._model.simd import outputs
else:
    outputs = simd.load("_model.simd.outputs")

# Queries go in batches whose temporary arrays have about this many entries.
BATCH_ENTRIES = 1 << 22


class Ballot(NamedTuple):
    """What a vote needs beside the sums."""

    intercept: Floats
    ranks: Indices  # Of the classes. Ties go to the lowest.
    quick: bool  # Values may be estimates, with a label of -1 where their errors could change it.


class Expansion:
    columns: Indices | None = None  # Where the vectors' kernel values are, if not in order.

    def __init__(self, dual_coef: Floats, n_support: Indices) -> None:
        self.dual_coef, self.n_support = dual_coef, n_support
        self.n_outputs = len(n_support) * (len(n_support) - 1) // 2 or len(dual_coef)

    @cached_property
    def coefficients(self) -> "outputs.Coefficients":
        return outputs.Coefficients(self.dual_coef, self.n_support, self.columns)

    def batch_size(self, X: Any, *, for_votes: bool = False) -> int:
        n_outputs = 1 if for_votes and self._votes_without_values() else self.n_outputs
        return max(1, BATCH_ENTRIES // max(n_outputs, self._temporary_width(X)))

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        raise NotImplementedError

    def votes(self, X: Any, ballot: Ballot, n_threads: int, monitor: Monitor) -> Indices:
        """Each row's class, or -1 if its values overflow."""
        values = self.values(X, n_threads, monitor)
        values += ballot.intercept[:, None]
        return outputs.vote_on_values(values, ballot.ranks, None, n_threads)

    def _votes_without_values(self) -> bool:
        return False

    def _temporary_width(self, X: Any) -> int:
        return 1

    def _weigh(self, kernel: Any, n_threads: int) -> Floats:
        with single_blas_thread() if self.coefficients.uses_blas else nullcontext():
            return self.coefficients.weigh(kernel, n_threads)


class EmptyExpansion(Expansion):
    """LIBSVM trains on a single label too, which has no pairs of classes and so no outputs."""

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        return np.zeros((0, X.shape[0]))


class GivenExpansion(Expansion):
    """For kernel values that are not ours to compute. `kernel(X)` gives those between X and the
    support vectors. Without it X holds them, in its columns `support`."""

    def __init__(
        self,
        dual_coef: Floats,
        n_support: Indices,
        support: Indices,
        kernel: Callable[[Any], Floats] | None = None,
    ) -> None:
        super().__init__(dual_coef, n_support)
        self.kernel, self.columns = kernel or np.ascontiguousarray, None if kernel else support

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        return self._weigh(self.kernel(X), n_threads)

    def votes(self, X: Any, ballot: Ballot, n_threads: int, monitor: Monitor) -> Indices:
        return outputs.vote_on_kernel(
            self.coefficients, self.kernel(X), *ballot[:2], None, n_threads
        )

    def _votes_without_values(self) -> bool:
        return True

    def _temporary_width(self, X: Any) -> int:
        # A precomputed kernel has no temporary, but batches let Ctrl-C in.
        return self.dual_coef.shape[1] // (1 if self.columns is None else 16)
