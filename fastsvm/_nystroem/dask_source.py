"""Passes over the blocks of a Dask array, each made where its block is.

Tasks are pure functions of a block and a request, so the scheduler can repeat those of a lost
worker. This module is imported only once the user has passed a Dask array.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import dask
import numpy as np
import scipy.sparse as sp
from dask.base import get_scheduler

from fastsvm._linear.streamed import Kind, Request
from fastsvm._nystroem.feature_map import FeatureMap
from fastsvm._nystroem.source import LocalSource, as_matrix, join
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor

_FAN_IN = 8
# Requests carry a number or two for each row, which Dask would take for data sent by mistake.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}

_Result = TypeVar("_Result")


class DaskSource:
    def __init__(
        self, X: Any, prepare: Callable[[Any], Any], cache_bytes: float, monitor: Monitor
    ) -> None:
        """`prepare` checks a block, and returns it as an array or a CSR matrix."""
        self.cache_bytes, self.monitor = cache_bytes, monitor
        # Without a cluster, to persist would be to load the whole array into this process.
        self.on_cluster = hasattr(
            getattr(get_scheduler(collections=[X]), "__self__", None), "submit"
        )
        blocks = [dask.delayed(prepare)(block) for block in X.to_delayed().ravel()]
        blocks = self._keep(*blocks)
        heights = X.chunks[0]
        if np.isnan(X.shape[0]):
            heights = dask.compute(*[block.shape[0] for block in blocks])
        self.blocks = [block for block, height in zip(blocks, heights, strict=True) if height]
        self.edges = np.unique(np.cumsum([0, *heights]))
        self.shape = int(self.edges[-1]), X.shape[1]

    def survey(self, function: Callable[[Any], _Result]) -> list[_Result]:
        parts = self._compute([_task(_survey, function, block) for block in self.blocks])
        return [result for part in parts for result in part]

    def take(self, index: Indices) -> Matrix:
        pieces = np.split(index, np.searchsorted(index, self.edges[1:-1]))
        parts = self._compute(
            [
                _task(_take, piece - first, block)
                for block, piece, first in zip(self.blocks, pieces, self.edges, strict=False)
                if len(piece)
            ]
        )
        return sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.vstack(parts)

    def use(self, feature_map: FeatureMap) -> None:
        (self.map,) = self._keep(dask.delayed(feature_map, traverse=False))

    def features(self, index: Indices) -> Floats:
        return self.answer([Request(Kind.FEATURES, index, np.zeros(0))])[0]

    def answer(self, requests: Sequence[Request]) -> list[Floats]:
        kinds, tasks = [request.kind for request in requests], []
        for block, first, stop in zip(self.blocks, self.edges, self.edges[1:], strict=False):
            parts = [request.between(first, stop) for request in requests]
            if any(len(part.index) for part in parts):
                parts = [part._replace(index=part.index - first) for part in parts]
                tasks.append(_task(_answer, parts, block, self.map))
        while len(tasks) > 1:
            groups = (tasks[at : at + _FAN_IN] for at in range(0, len(tasks), _FAN_IN))
            tasks = [_task(join, kinds, group) for group in groups]
        return self._compute(tasks)[0]

    def _keep(self, *tasks: Any) -> list[Any]:
        with dask.config.set(_LARGE_GRAPHS):
            return list(dask.persist(*tasks) if self.on_cluster else tasks)

    def _compute(self, tasks: list[Any]) -> list[Any]:
        self.monitor.check()
        with dask.config.set(_LARGE_GRAPHS):
            return list(dask.compute(*tasks, optimize_graph=False))


def _task(function: Callable[..., Any], constant: Any, *inputs: Any) -> Any:
    """Binding the constant keeps Dask from searching it for tasks."""
    return dask.delayed(partial(function, constant), pure=False)(*inputs)


def _survey(function: Callable[[Any], _Result], block: Any) -> list[_Result]:
    return LocalSource(block, 0, 1, Monitor()).survey(function)


def _take(index: Indices, block: Any) -> Matrix:
    return as_matrix(block[index])


def _answer(requests: Sequence[Request], block: Any, feature_map: FeatureMap) -> list[Floats]:
    """On one thread, since a worker runs as many tasks at once as it has threads."""
    source = LocalSource(block, 0, 1, Monitor())
    source.use(feature_map)
    with single_blas_thread():
        return source.answer(requests)
