"""Sharing kernel values between the pairs of many classes.

Alone, each pair would compute its two classes' own blocks of K again, and in pieces too small to be
quick. Here those are stored, and classes form groups, whose pairs train together on one block.
"""

from collections.abc import Callable

import numpy as np

from fastsvm._dual.batches import ROUNDED_TARGET
from fastsvm._dual.problem import Outcomes
from fastsvm._dual.trainer import Settings
from fastsvm._kernels.class_blocks import ClassBlockEvaluator
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.pairs import pair_index
from fastsvm._runtime.arrays import EPS32, EPS64, Indices, Matrix
from fastsvm._runtime.threads import Monitor, run_tasks
from fastsvm._train.pairs import Pairs

# A group's block should be large enough to compute at full speed, and stay in the CPU cache.
_GROUP_ROWS = 384
# Up to this size a pair is solved in float64 and in a batch, which saves more than float32 would.
_LARGEST_EXACT_PAIR = 800
# A larger pair needs only some of its rows. Computing all its block pays if entries cost much, and
# the classes are not so large that few of their rows matter.
_COSTLY_ROW, _LARGEST_PAIR = 80, 1400
# With short rows, reading an entry is about as slow as computing it, and only tiny pairs gain.
_SHORT_ROW, _TINY_PAIR = 32, 200
_FEWEST_PAIRS = 6
_MOST_OWN_SHARE = 0.6
# Trying float32 on one pair pays with this many pairs, and this many products in all their blocks.
_FEWEST_TRIED, _LEAST_TRIED_WORK = 20, 2e8
# Most pairs' errors are within this many times those of the one that is tried.
_HARDER_PAIRS = 1.5
_N_PROBES = 64


class ClassBlockMatrix(KernelMatrix):
    """`source`, shared in one precision. It still computes the other."""

    def __init__(
        self, source: KernelMatrix, pairs: Pairs, single: bool, n_threads: int, monitor: Monitor
    ) -> None:
        self.source, self.allows_float32, self.is_stored = source, single, not single
        self.diagonal, self.error_scale = source.diagonal, source.error_scale
        self.rank, self.allows_threads = source.rank, source.allows_threads
        self.order, counts = pairs.by_class, pairs.counts
        self.position_of = np.zeros(len(self.diagonal), dtype=np.intp)
        self.position_of[self.order] = np.arange(len(self.order))
        self.class_at = np.arange(len(counts)).repeat(counts)
        self.class_starts = pairs.class_starts
        self.own_starts = np.concatenate([[0], np.square(counts).cumsum()])
        self.group_starts = _group_starts(counts)
        spans = self.class_starts[np.c_[self.group_starts[:-1], self.group_starts[1:]]]
        self.group_spans = spans.repeat(np.diff(self.group_starts), axis=0)
        self.own = np.empty(self.own_starts[-1], np.float32 if single else np.float64)
        n_workers = n_threads if source.allows_threads else 1
        evaluators = [
            source.evaluator(single, n_threads, monitor) for _ in range(min(n_workers, 4))
        ]

        def compute_own(c: int, worker: int) -> None:
            rows = self.order[self.class_starts[c] : self.class_starts[c + 1]]
            out = self.own[self.own_starts[c] : self.own_starts[c + 1]]
            evaluators[worker].block(rows, rows, True, out.reshape(len(rows), len(rows)))

        run_tasks(compute_own, len(counts), len(evaluators), monitor, n_workers)

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        source = self.source.evaluator(single, n_threads, monitor)
        return (
            ClassBlockEvaluator(self, source, monitor) if single == self.allows_float32 else source
        )

    def features(self, rows: Indices) -> Matrix:
        return self.source.features(rows)

    @property
    def n_tiles(self) -> int:
        return len(self.group_starts) * (len(self.group_starts) - 1) // 2

    def pairs_of_tile(self, index: int) -> Indices:
        """The pairs of classes between two groups, or within one."""
        second = int(((8 * index + 1) ** 0.5 - 1) / 2)
        first = index - second * (second + 1) // 2
        i, j = (np.arange(*self.group_starts[group : group + 2]) for group in (first, second))
        return pair_index(i[:, None], j, len(self.class_starts) - 1)[i[:, None] < j]


def _group_starts(counts: Indices) -> Indices:
    starts, n_rows = [0], 0
    for index, count in enumerate(counts.tolist()):
        if n_rows and n_rows + count > _GROUP_ROWS:
            starts.append(index)
            n_rows = 0
        n_rows += count
    return np.array([*starts, len(counts)])


def _float32_error(matrix: KernelMatrix, rows: Indices, monitor: Monitor) -> float:
    """Twice the worst of a sample of entries, in units of their scales. Errors are largest between
    rows that are alike, so neighbours in a class are taken, and each row with itself."""
    firsts = np.linspace(0, len(rows) - 2, _N_PROBES // 2).astype(np.intp)
    probes = rows[np.c_[firsts, firsts + 1].ravel()]
    rounded, exact = (
        matrix.evaluator(single, 1, monitor).block(probes, probes) for single in (True, False)
    )
    scales = np.maximum(matrix.error_scale[probes], 1e-100)
    return max(2 * float((np.abs(rounded - exact) / scales / scales[:, None]).max()), EPS32 / 2)


def shared_by_pairs(
    matrix: KernelMatrix,
    pairs: Pairs,
    settings: Settings,
    monitor: Monitor,
    solve_one: Callable[[], Outcomes] | None,
) -> tuple[KernelMatrix, Settings]:
    """The matrix to train on, and the settings less what it takes from the cache.

    `solve_one` solves a typical pair, to show whether pairs could do in float32 without an audit.
    """
    is_costly = matrix.row_length >= _COSTLY_ROW
    if len(pairs.sizes) < (3 if is_costly else _FEWEST_PAIRS) or matrix.is_stored:
        return matrix, settings
    sizes = pairs.counts.astype(np.float64)
    typical = 2 * (sizes @ sizes) / sizes.sum()  # The pair of an average row.
    if is_costly:
        largest = _LARGEST_PAIR if matrix.allows_threads else np.inf  # Python's entries cost most.
    else:
        largest = _LARGEST_EXACT_PAIR if matrix.row_length >= _SHORT_ROW else _TINY_PAIR
    if typical > largest:
        return matrix, settings
    error, work = None, len(pairs.sizes) * typical**2 * matrix.row_length
    if (
        solve_one
        and matrix.allows_float32
        and (is_costly or typical > _TINY_PAIR / 4)
        and work > _LEAST_TRIED_WORK
        and len(pairs.sizes) >= _FEWEST_TRIED
    ):
        error, found = _float32_error(matrix, pairs.by_class, monitor), solve_one()
        room = (1 - ROUNDED_TARGET) * found["tolerance"]
        error = error if _HARDER_PAIRS * 2 * error / EPS64 * found["noise"] <= room else None
    single = bool(error or (matrix.allows_float32 and typical > _LARGEST_EXACT_PAIR))
    own_bytes = (4 if single else 8) * int(sizes @ sizes)
    if own_bytes > _MOST_OWN_SHARE * settings.cache_bytes:
        return matrix, settings
    shared = ClassBlockMatrix(matrix, pairs, single, settings.n_threads, monitor)
    shared.stored_error = error
    return shared, settings._replace(cache_bytes=settings.cache_bytes - own_bytes)
