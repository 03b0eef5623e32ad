"""Products with K on the workers of a Dask cluster, each for the rows that it holds.

The rows of the solver's focus are fetched, and K between them is computed here. Those that moved
are then sent with their steps, and a bit for each row that says if it is active. Tasks are pure
functions, so the scheduler can repeat those of a lost worker. This module is imported only for a
Dask array.
"""

import copy
import uuid
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import dask
import distributed
import numpy as np
import scipy.sparse as sp
from dask.sizeof import sizeof

from fastsvm._kernels.channel import Channel, RemoteMatrix, RemoteRows
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.gamma import resolve_gamma
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.moments import Moments, moments, pooled
from fastsvm._kernels.remote import RemoteEvaluator
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

# A product with fewer columns is computed here sooner than a request would return.
LATENT_FROM = 16_384
_POLL_SECONDS = 0.1
# Requests carry rows, which Dask would take for data sent by mistake.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}


def _stack(pieces: Any) -> Matrix:
    if any(map(sp.issparse, pieces)):
        return sp.vstack([sp.csr_array(piece) for piece in pieces], format="csr")
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _release(futures: list[Any]) -> None:
    """A traceback, even of a time-out that was caught, would keep them and their results alive."""
    for future in futures:
        future.release()


class Part:
    """Rows in one process's memory, with the kernel on them."""

    def __init__(self, kernel: Kernel, *blocks: Matrix) -> None:
        self.kernel, self.X = kernel, _stack(blocks)

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.kernel, self.X)

    def __sizeof__(self) -> int:
        """Dask weighs this when it places tasks and spills to disk."""
        return int(sizeof(self.X))

    @cached_property
    def matrix(self) -> FormulaMatrix:
        return FormulaMatrix(self.kernel, self.X, balanced=False)


class Request(NamedTuple):
    rows: Matrix
    weights: Floats | None  # Without them, the block itself is wanted.
    single: bool
    rounded: bool = False


@sizeof.register(Request)
def _size_of_request(request: Request) -> int:
    """Dask moves a task's lighter inputs. With a request's true size it could move the parts to it,
    and have one worker answer for all."""
    return 0


class ClusterRows(RemoteRows):
    """The rows of a Dask array, as one `Part` for each worker. `close` frees the workers."""

    def __init__(
        self, X: Any, check: Callable[[Any], Matrix], client: Any, monitor: Monitor
    ) -> None:
        """`check` turns a block into a `Matrix`."""
        self.client, self.monitor, self.n_features = client, monitor, X.shape[1]
        self.parts: list[Any] = []
        with dask.config.set(_LARGE_GRAPHS):
            self.blocks = client.compute([dask.delayed(check)(b) for b in X.to_delayed().ravel()])

    def survey(self) -> None:
        found = self.run(_survey, dict(enumerate(self.blocks)))
        self.heights = np.array([height for height, _, _ in found])
        self.shape = int(self.heights.sum()), self.n_features
        self.n_bytes = sum(size for _, size, _ in found)
        self.moments = [each for _, _, each in found if each]

    def gather(self) -> Matrix:
        return _stack(self.wait(self.blocks))

    def matrix(self, kernel: Kernel) -> RemoteMatrix:
        gamma = resolve_gamma(kernel.gamma, *self.shape, partial(pooled, self.moments))
        self._share_out(kernel := kernel._replace(gamma=gamma))
        return ClusterMatrix(self, kernel)

    def _share_out(self, kernel: Kernel) -> None:
        """Give the workers rows in proportion to their threads, moving few blocks."""
        threads, holders = self.client.nthreads(), self.client.who_has(self.blocks)
        workers, heights = sorted(threads) or [None], self.heights
        order = np.argsort([min(holders[b.key], default="") for b in self.blocks], kind="stable")
        order = order[heights[order] > 0]
        shares = np.cumsum([threads.get(worker, 1) for worker in workers])
        middles = heights[order].cumsum() - heights[order] / 2
        homes = np.searchsorted(shares * self.shape[0] / shares[-1], middles)
        for home in np.unique(homes):
            blocks = [self.blocks[k] for k in order[homes == home]]
            where = {"workers": workers[home], "allow_other_workers": bool(threads), "pure": False}
            self.parts.append(self.client.submit(partial(Part, kernel), *blocks, **where))
        # With the parts laid end to end, row i is at place[i].
        firsts = np.empty_like(heights)
        firsts[order] = heights[order].cumsum() - heights[order]
        self.place = np.arange(self.shape[0]) + (firsts - heights.cumsum() + heights).repeat(
            heights
        )
        self.edges = np.r_[firsts[order][np.unique(homes, return_index=True)[1]], self.shape[0]]
        _release(self.blocks)

    def take(self, index: Indices) -> Matrix:
        if not len(index):
            return self.take(np.zeros(1, np.intp))[:0]
        answers, order = self.ask(_take, index)
        return _stack(answers)[order]

    def ask(
        self, function: Callable[..., Any], index: Indices, *request: Request
    ) -> tuple[list[Any], Indices]:
        """Run `function` on each part that has some of these rows. Also returns where each row
        will be in the joined answers."""
        places, wanted = self.place[index], np.zeros(self.shape[0], bool)
        wanted[places] = True
        masks = dict(enumerate(np.split(wanted, self.edges[1:-1])))
        masks = {k: np.packbits(mask) for k, mask in masks.items() if mask.any()}
        order = np.empty(self.shape[0], np.intp)
        order[wanted] = np.arange(np.count_nonzero(wanted))
        inputs = {k: self.parts[k] for k in masks}
        return self.run(function, inputs, masks, *request), order[places]

    def run(
        self,
        function: Callable[..., Any],
        inputs: dict[int, Any],
        masks: dict[int, Any] | None = None,
        request: Request | None = None,
    ) -> list[Any]:
        """One round trip. The request is sent once, and workers pass it on to each other.

        A name that no other tasks have keeps the scheduler from taking these for roots, which it
        places without regard to their inputs.
        """
        name = f"fastsvm-{uuid.uuid4().hex}"
        # Binding the arguments keeps Dask from searching them for tasks.
        shared = {f"request-{name}": (partial(Request, *request),)} if request else {}
        graph = {
            (name, k): (partial(function, masks[k]) if masks else function, source, *shared)
            for k, source in inputs.items()
        }
        with dask.config.set(_LARGE_GRAPHS):
            futures = self.client.get(graph | shared, list(graph), sync=False)
        try:
            return self.wait(futures)
        finally:
            _release(futures)

    def wait(self, futures: list[Any]) -> list[Any]:
        while not all(future.done() for future in futures):
            try:
                distributed.wait(futures, timeout=_POLL_SECONDS)
            except TimeoutError:
                self.monitor.check()
        self.monitor.check()
        return list(self.client.gather(futures))

    def close(self) -> None:
        _release([*self.parts, *self.blocks])


class ClusterMatrix(RemoteMatrix):
    coarseness = 0.0  # As in `RoundedRows`, if it stands in for those.

    def __init__(self, rows: ClusterRows, kernel: Kernel) -> None:
        self.rows, self.kernel, self.gamma = rows, kernel, float(kernel.gamma)
        found = rows.run(_describe, dict(enumerate(rows.parts)))
        diagonals, scales, lengths, allow_float32 = zip(*found, strict=True)
        self.diagonal = np.concatenate(diagonals)[rows.place]
        self.error_scale = np.concatenate(scales)[rows.place]
        self.row_length, self.allows_float32 = float(np.mean(lengths)), all(allow_float32)

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        return RemoteEvaluator(ClusterChannel(self, single, n_threads, monitor), self.row_length)

    def rounded(self, n_threads: int, *, on_grid: bool = False) -> Any:
        return None if on_grid else self._rounded

    @cached_property
    def _rounded(self) -> "ClusterMatrix":
        """The same matrix, whose remote entries are from 16-bit rows."""
        twin = copy.copy(self)
        twin.coarseness = max(1.0, *self.rows.run(_coarseness, dict(enumerate(self.rows.parts))))
        return twin


class ClusterChannel(Channel):
    """Holds the rows of its last few requests, since the next one mostly needs the same."""

    def __init__(
        self, matrix: ClusterMatrix, single: bool, n_threads: int, monitor: Monitor
    ) -> None:
        super().__init__(single, monitor)
        self.cluster, self.kernel, self.n_threads = matrix.rows, matrix.kernel, n_threads
        self.latent_from, n = LATENT_FROM, matrix.rows.shape[0]
        self.coarseness = matrix.coarseness
        self.is_held, self.place = np.zeros(n, bool), np.empty(n, np.intp)
        self.held: Any = None

    def block(self, rows: Indices, columns: Indices) -> Any:
        if len(columns) >= self.latent_from:
            return self._ask(rows, None, columns)
        rows, columns = self._hold(rows, columns)
        return self._evaluator().block(rows, columns, np.array_equal(rows, columns))

    def product(self, rows: Indices, weights: Floats, columns: Indices) -> Floats:
        if len(columns) >= self.latent_from:
            return self._ask(rows, weights, columns)
        rows, columns = self._hold(rows, columns)
        return self._evaluator().product(rows, columns, weights)

    def expect(self, samples: Indices) -> None:
        self._hold(samples, keeps=False)

    def _evaluator(self) -> Any:
        matrix = self.held.matrix
        rounded = matrix.rounded(self.n_threads) if self.coarseness else None
        if rounded and rounded.coarseness <= 2 * self.coarseness:
            return rounded.evaluator(True, self.n_threads, self.monitor)
        return matrix.evaluator(self.single and matrix.allows_float32, self.n_threads, self.monitor)

    def _ask(self, rows: Indices, weights: Floats | None, columns: Indices) -> Any:
        [rows] = self._hold(rows)
        request = Request(self.held.X[rows], weights, self.single, self.coarseness > 0)
        answers, order = self.cluster.ask(_answer, columns, request)
        return np.concatenate(answers, axis=-1)[..., order]

    def _hold(self, *lists: Indices, keeps: bool = True) -> list[Indices]:
        """Where in `held` each list's rows are, after fetching any that it lacks."""
        if not all(self.is_held[each].all() for each in lists):
            wanted = self.is_held & (keeps and np.count_nonzero(self.is_held) < self.latent_from)
            wanted[np.concatenate(lists)] = True
            needed = wanted.nonzero()[0]
            old, new = needed[self.is_held[needed]], needed[~self.is_held[needed]]
            kept = [self.held.X[self.place[old]]] if len(old) else []
            self.held = Part(self.kernel, *kept, self.cluster.take(new))
            self.is_held[:] = False
            self.is_held[needed], self.place[np.r_[old, new]] = True, np.arange(len(needed))
        return [self.place[each] for each in lists]


def _survey(block: Matrix) -> tuple[int, int, Moments | None]:
    return block.shape[0], sizeof(block), moments(block) if block.shape[0] else None


def _describe(part: Part) -> tuple[Floats, Floats, float, bool]:
    matrix = part.matrix
    return matrix.diagonal, matrix.error_scale, matrix.row_length, matrix.allows_float32


def _coarseness(part: Part) -> float:
    rounded = part.matrix.rounded(distributed.get_worker().state.nthreads)
    return rounded.coarseness if rounded else np.inf


def _take(mask: Any, part: Part) -> Matrix:
    return part.X[np.unpackbits(mask).nonzero()[0]]


def _answer(mask: Any, part: Part, request: Request) -> Any:
    worker = distributed.get_worker()
    n_threads = worker.state.nthreads
    matrix: Any = part.matrix.rounded(n_threads) if request.rounded else part.matrix
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled(_: Monitor) -> None:
        if task.state == "cancelled":  # Dask cannot stop a running task.
            raise InterruptedError("The fit was interrupted.")

    evaluator = matrix.evaluator(
        request.single,
        n_threads,
        Monitor(stop_if_cancelled),
        rows=matrix.view(request.rows, n_threads),
    )
    rows, columns = np.arange(request.rows.shape[0]), np.unpackbits(mask).nonzero()[0]
    if request.weights is None:
        return evaluator.block(rows, columns)
    return evaluator.product(rows, columns, request.weights)
