"""Passes over the rows: each computes their raw features a chunk at a time, for several requests.

Chunks, tasks and the order of every sum depend on the requests alone, never on the thread count.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np
import scipy.sparse as sp

from fastsvm._linear.compiled import loops
from fastsvm._linear.streamed import BIAS, Kind, Request, Stream
from fastsvm._linear.tiled import TiledAlgebra, by_rows
from fastsvm._nystroem.cache import FeatureCache
from fastsvm._nystroem.feature_map import FeatureMap, whiten
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor, run_tasks

# A chunk of raw features should stay in the CPU's last cache while the requests read it.
_CHUNK_ENTRIES = 1 << 19
_SURVEY_ENTRIES = 1 << 18
# A pass is cut into at least this many tasks, if they are neither too short nor too long.
_N_TASKS, _LONGEST_TASK = 16, 8192
# A task that makes a matrix has to be long enough to pay for adding that matrix to the others.
_SHORTEST_TASK, _SHORTEST_GRAM_TASK = 128, 1024
# A stored sample is an eighth of the rows, or up to half to have this many for each feature.
_SAMPLE_ROWS = 20

_Result = TypeVar("_Result")


class Source(Protocol):
    """The training rows, wherever they are."""

    shape: tuple[int, int]
    cache_bytes: float  # The most that this process should spend on features.

    def survey(self, function: Callable[[Any], _Result]) -> list[_Result]:
        """Apply a function to each block of rows, as it is stored."""

    def take(self, index: Indices) -> Matrix:
        """A few rows, by rising index."""

    def use(self, feature_map: FeatureMap) -> None:
        """Say which features later requests are about."""

    def features(self, index: Indices) -> Floats:
        """Those of a few rows, whitened."""

    def answer(self, requests: Sequence[Request]) -> list[Floats]:
        """Make one pass over the rows that any of the requests lists."""


class FeatureStream(Stream):
    def __init__(self, source: Source, feature_map: FeatureMap, algebra: TiledAlgebra) -> None:
        super().__init__(
            source.shape[0],
            algebra,
            factor=feature_map.factor,
            whitener=feature_map.whitener,
            mean_square=feature_map.mean_square,
        )
        self.source = source

    def answer(self, requests: Sequence[Request]) -> list[Floats]:
        return self.source.answer(requests)

    def sample(self, seed: int) -> tuple[Indices, Floats]:
        n_rows, width = self.shape
        wanted = max(n_rows // 8, min(n_rows // 2, _SAMPLE_ROWS * width))
        size = int(min(wanted, self.source.cache_bytes / (8 * width)))
        if size < 2 * width:  # Too few to say anything of the others.
            return np.arange(0), np.empty((0, width))
        chosen = np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))
        return chosen, self.source.features(chosen)


def as_matrix(rows: Any) -> Matrix:
    """Rows of any numeric type and layout, as a `Matrix`."""
    dtype = np.float32 if rows.dtype == np.float32 else np.float64
    if sp.issparse(rows):
        return rows.astype(dtype, copy=False)
    return np.require(np.asarray(rows), dtype, ("C", "A"))


def join(kinds: Sequence[Kind], parts: Sequence[list[Any]]) -> list[Any]:
    """Merge the answers for consecutive rows. None stands for a request with no rows there."""
    joined = []
    for kind, *answers in zip(kinds, *parts, strict=True):
        found = [answer for answer in answers if answer is not None]
        if len(found) > 1:
            found = [_total(found) if kind.is_sum else np.concatenate(found)]
        joined.append(found[0] if found else None)
    return joined


def _total(parts: list[Floats]) -> Floats:
    """The parts stay as they are, since Dask may use them again."""
    return by_rows(parts[0].shape, lambda i: reduce(np.add, (part[i] for part in parts)), Monitor())


class LocalSource:
    """An array, memory map or CSR matrix. Only a chunk of it is ever converted or copied."""

    def __init__(self, X: Any, cache_bytes: float, n_threads: int, monitor: Monitor) -> None:
        self.X, self.shape = X, X.shape
        self.cache_bytes, self.n_threads, self.monitor = cache_bytes, n_threads, monitor
        # X.size counts the stored entries.
        self.block_height = max(_SURVEY_ENTRIES * X.shape[0] // max(X.size, 1), 1)

    def survey(self, function: Callable[[Any], _Result]) -> list[_Result]:
        results = []
        for first in range(0, self.shape[0], self.block_height):
            self.monitor.check()
            results.append(function(self.X[first : first + self.block_height]))
        return results

    def take(self, index: Indices) -> Matrix:
        return as_matrix(self.X[index])

    def use(self, feature_map: FeatureMap) -> None:
        self.map, self.width = feature_map, len(feature_map.whitener)
        self.cache = FeatureCache(self.shape[0], self.width, self.cache_bytes)
        self.chunk_height = max(min(_CHUNK_ENTRIES // self.width, 4 * self.block_height), 128)
        self.n_threads = self.n_threads if feature_map.raw.allows_threads else 1

    def features(self, index: Indices) -> Floats:
        features, height = np.empty((len(index), self.width)), self.chunk_height

        def fill(chunk: int, worker: int) -> None:
            part = slice(chunk * height, (chunk + 1) * height)
            raw = self.map.raw(self.take(index[part]), self.monitor)
            with np.errstate(all="ignore"):  # An overflow shows in the solver's certificate.
                features[part] = whiten(raw, self.map.whitener)

        run_tasks(fill, -(-len(index) // height), self.n_threads, self.monitor)
        return features

    def answer(self, requests: Sequence[Request]) -> list[Floats]:
        rows, kinds = self._union(requests), [request.kind for request in requests]
        is_new = self.cache.admit(rows)
        makes_matrix = any(kind.is_gram for kind in kinds)
        shortest = _SHORTEST_GRAM_TASK if makes_matrix else _SHORTEST_TASK
        n_tasks = max(min(_N_TASKS, len(rows) // shortest), -(-len(rows) // _LONGEST_TASK))
        n_tasks += n_tasks % 2 if len(rows) >= shortest else 0
        edges = np.arange(n_tasks + 1) * len(rows) // n_tasks
        # Waves keep few matrices alive. `join` adds from the left, so they change no bits.
        wave, answers = self.n_threads if makes_matrix else n_tasks, [None] * len(kinds)
        for first in range(0, n_tasks, wave):

            def task(position: int, worker: int, first: int = first) -> list[Any]:
                part = slice(*edges[first + position : first + position + 2])
                with np.errstate(all="ignore"):
                    return self._answer_part(requests, rows[part], is_new[part])

            parts = run_tasks(task, min(wave, n_tasks - first), self.n_threads, self.monitor)
            answers = join(kinds, [answers, *parts])
        return answers  # type: ignore[return-value]

    def _union(self, requests: Sequence[Request]) -> Indices:
        if len(requests) == 1:
            return requests[0].index
        is_wanted = np.zeros(self.shape[0], dtype=bool)
        for request in requests:
            is_wanted[request.index] = True
        return np.flatnonzero(is_wanted)

    def _answer_part(self, requests: Sequence[Request], rows: Indices, is_new: Any) -> list[Any]:
        parts = [request.between(rows[0], rows[-1] + 1) for request in requests]
        answers = [
            part.zeros(self.width, self.monitor) if len(part.index) else None for part in parts
        ]
        for chunk, raw, places in self._chunks(rows, is_new):
            for part, answer in zip(parts, answers, strict=True):
                if answer is not None:
                    positions = np.searchsorted(part.index[:-1], chunk)
                    is_listed = part.index[positions] == chunk
                    self._add(part, positions[is_listed], raw, places[is_listed], answer)
        return answers

    def _chunks(self, rows: Indices, is_new: Any) -> Iterator[tuple[Indices, Floats, Indices]]:
        """Some of the rows, a matrix that holds their raw features, and their places in it."""
        slots, height = self.cache.slot[rows], self.chunk_height
        is_cached = (slots >= 0) & ~is_new
        cached, missing = np.flatnonzero(is_cached), np.flatnonzero(~is_cached)
        for first in range(0, len(cached), height):
            chunk = cached[first : first + height]
            yield rows[chunk], self.cache.values, slots[chunk]
        room = np.empty((min(height, len(missing)), self.width))
        for first in range(0, len(missing), height):
            chunk = missing[first : first + height]
            raw = self.map.raw(self.take(rows[chunk]), self.monitor, room)
            kept = np.flatnonzero(is_new[chunk])
            self.cache.values[slots[chunk[kept]]] = raw if len(kept) == len(raw) else raw[kept]
            yield rows[chunk], raw, np.arange(len(chunk))

    def _add(
        self, request: Request, positions: Indices, raw: Floats, places: Indices, answer: Floats
    ) -> None:
        """Account for the request's rows at `positions`, whose raw features are raw[places]."""
        if request.kind is Kind.FEATURES:
            answer[positions] = whiten(raw[places], self.map.whitener)
            return
        if request.kind is Kind.WHITENED_GRAM:
            raw, places = whiten(raw[places], self.map.whitener), np.arange(len(places))
        rows = loops.DesignMatrix(raw, BIAS, self.monitor)
        if request.kind is Kind.SCORES:
            answer[positions] = rows.multiply(places, request.values)
        elif request.kind is Kind.SUM:
            answer += rows.combine(places, request.values[positions, None])
        else:
            for sign in (1.0, -1.0):
                cost = sign * request.values[positions]
                loops.add_to_gram(rows, places[cost > 0], cost[cost > 0], sign, answer)
