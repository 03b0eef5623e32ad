"""Solving a set of independent problems on the same rows, one problem per thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.l1 import solve_l1, transpose_if_wide
from fastsvm._linear.l2 import solve_l2
from fastsvm._linear.lanes import descend_together, lane_groups, pack_columns
from fastsvm._linear.lockstep import Ask, run_in_step
from fastsvm._linear.problem import Loss, Problem
from fastsvm._linear.streamed import Stream, StreamedDesign, StreamedProblem, solve_streamed
from fastsvm._linear.tracker import ROUGH_TOL, LinearStop, Tracker
from fastsvm._runtime.arrays import Floats, Matrix
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor, run_tasks

# With fewer entries than this, threads would spend their time waiting for the GIL.
_MIN_THREADED_ENTRIES = 1e5
# Streamed problems share passes, as many at a time as have room in this many bytes.
_LOCKSTEP_BYTES = 1 << 30

# Given a problem's number, returns its targets and costs for every row.
Pose: TypeAlias = Callable[[int], tuple[Floats, Floats]]
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Start:
    """An earlier fit, of any data. It affects only how soon the optimum is found."""

    weights: Floats
    duals: Floats | None  # cost * alpha, with a row per sample and a column per output.

    def adapt(self, problem: Problem, outputs: slice, keep: bool) -> tuple[Floats | None, Floats]:
        """Weights and a feasible alpha, unless the weights fit the rows worse than zero does.

        With `keep`, even those are returned.
        """
        weights = np.array(self.weights[outputs], dtype=np.float64, order="C")
        terms = problem.terms()
        alpha = terms.alpha
        loss_at_zero = problem.loss.measure(terms)[0]
        problem.score(terms, weights)
        if not (keep or problem.loss.measure(terms)[0] < loss_at_zero):
            return None, alpha
        if self.duals is not None and self.duals.shape[1] == len(self.weights):
            n_old = np.searchsorted(problem.index, len(self.duals))
            alpha[:n_old] = self.duals[problem.index[:n_old], outputs] / problem.cost[:n_old, None]
        return weights, problem.loss.feasible(problem.target, alpha)


@dataclass(frozen=True)
class LinearSettings:
    bias: float  # The constant feature behind the intercept; 0 for none.
    l1: bool
    tol: float
    max_iter: int
    seed: int
    n_threads: int
    start: Start | None
    keep_duals: bool
    monitor: Monitor
    shows_progress: bool = True


@dataclass(frozen=True)
class LinearModel:
    weights: Floats
    duals: Floats | None
    objective: float
    gap: float
    n_iter: int
    stop: LinearStop

    @classmethod
    def of(cls, weights: Floats, duals: Floats | None, trackers: list[Tracker]) -> "LinearModel":
        return cls(
            weights=weights,
            duals=duals,
            objective=sum(tracker.objective for tracker in trackers),
            gap=sum(tracker.gap for tracker in trackers),
            n_iter=max(tracker.n_iter for tracker in trackers),
            stop=max(tracker.stop for tracker in trackers),
        )


def solve_all(
    X: Matrix, loss: Loss, pose: Pose, shape: tuple[int, int], settings: LinearSettings
) -> LinearModel:
    """Stack the solutions of `shape[0]` problems, each with `shape[1]` outputs.

    X may be a `Stream`, with one output, the l2 penalty, a bias of 1 and no start.
    """
    with single_blas_thread():
        if isinstance(X, Stream):
            return _solve_stream(X, loss, pose, shape[0], settings)
        return _Batch(X, loss, pose, shape, settings).run()


def _trackers(n_problems: int, settings: LinearSettings) -> list[Tracker]:
    settings.monitor.expect(n_problems)
    tasks = range(n_problems) if settings.shows_progress else [None] * n_problems
    return [Tracker(settings.tol, settings.max_iter, settings.monitor, task) for task in tasks]


def _fit_stored_sample(
    stream: Stream, loss: Loss, pose: Pose, n_problems: int, settings: LinearSettings
) -> tuple[Floats, int]:
    """Rough weights, and the number of rows behind them. Stored rows allow far cheaper steps."""
    chosen, features = stream.sample(settings.seed)
    if not len(chosen):
        return np.zeros((n_problems, stream.shape[1] + 1)), 0

    def pose_sample(task: int) -> tuple[Floats, Floats]:
        target, cost = pose(task)
        # In full proportion, the costs would make the sample's fit follow its noise.
        return target[chosen], cost[chosen] * (len(cost) / len(chosen)) ** 0.5

    max_iter = min(settings.max_iter, 100)
    rough = replace(settings, tol=ROUGH_TOL, max_iter=max_iter, shows_progress=False)
    return _Batch(features, loss, pose_sample, (n_problems, 1), rough).run().weights, len(chosen)


def _solve_stream(
    stream: Stream, loss: Loss, pose: Pose, n_problems: int, settings: LinearSettings
) -> LinearModel:
    seed = settings.seed
    starts, n_seen = _fit_stored_sample(stream, loss, pose, n_problems, settings)
    trackers, (n_rows, n_features) = _trackers(n_problems, settings), stream.shape

    def solve(task: int, ask: Ask) -> None:
        problem = StreamedProblem.posed(StreamedDesign(stream, ask), loss, *pose(task))
        if not len(problem.index):
            trackers[task].certify(np.zeros((1, n_features + 1)), 0.0, 0.0)
            return
        with single_blas_thread(), np.errstate(all="ignore"):
            solve_streamed(problem, starts[[task]], trackers[task], n_seen=n_seen, seed=seed)

    solves = [partial(solve, task) for task in range(n_problems)]
    most_at_once = max(_LOCKSTEP_BYTES // (160 * n_rows + 96 * n_features**2), 1)
    run_in_step(solves, stream.answer, settings.monitor, most_at_once, n_threads=settings.n_threads)
    return LinearModel.of(np.vstack([tracker.weights for tracker in trackers]), None, trackers)


class _Batch:
    def __init__(
        self, X: Matrix, loss: Loss, pose: Pose, shape: tuple[int, int], settings: LinearSettings
    ) -> None:
        self.loss, self.pose, self.settings, self.monitor = loss, pose, settings, settings.monitor
        n_problems, self.n_outputs = shape
        self.n_workers = settings.n_threads if X.size >= _MIN_THREADED_ENTRIES else 1
        self.rows = loops.DesignMatrix(
            X, settings.bias, self.monitor, 1 if n_problems > 1 else self.n_workers
        )
        self.columns = transpose_if_wide(self.rows, self.monitor) if settings.l1 else None
        self.weights = np.empty((n_problems * self.n_outputs, self.rows.width))
        keep_duals = settings.keep_duals and not settings.l1
        self.duals = np.zeros((X.shape[0], len(self.weights))) if keep_duals else None
        self.start = settings.start
        if self.start and self.start.weights.shape != self.weights.shape:
            self.start = None
        self.trackers = _trackers(n_problems, settings)
        self.head_starts: dict[int, Floats] = {}

    def run(self) -> LinearModel:
        trackers = self.trackers
        groups = [] if self.start or self.settings.l1 else lane_groups(self.rows, len(trackers))
        if groups:
            self.packed = pack_columns(self.rows, self.monitor)
        else:
            self._map(self._solve, range(len(trackers)))
        # A few groups at a time, since each holds an alpha for every row and problem.
        for first in range(0, len(groups), self.n_workers):
            wave = groups[first : first + self.n_workers]
            self._map(self._give_head_start, wave)
            self._map(self._solve, range(wave[0].start, wave[-1].stop))
        return LinearModel.of(self.weights, self.duals, trackers)

    def _map(self, work: Callable[[_Item], None], items: Sequence[_Item]) -> None:
        def task(position: int, worker: int) -> None:
            with np.errstate(all="ignore"):  # An overflow shows in the certificate.
                work(items[position])

        run_tasks(task, len(items), self.n_workers, self.monitor)

    def _give_head_start(self, group: range) -> None:
        target, cost = map(np.column_stack, zip(*map(self.pose, group), strict=True))
        trackers = self.trackers[group.start : group.stop]
        seed = self.settings.seed
        alpha = descend_together(self.packed, self.loss, target, cost, trackers=trackers, seed=seed)
        self.head_starts.update(zip(group, alpha.T, strict=True))

    def _solve(self, task: int) -> None:
        problem = Problem.posed(self.rows, self.loss, *self.pose(task))
        index, tracker, seed = problem.index, self.trackers[task], self.settings.seed
        outputs = slice(task * self.n_outputs, (task + 1) * self.n_outputs)
        weights, alpha = None, np.zeros(problem.target.shape)
        if task in self.head_starts:
            alpha[:, 0] = self.head_starts.pop(task)[index]
        elif self.start:
            weights, alpha = self.start.adapt(problem, outputs, self.settings.max_iter == 0)
        if not len(index):
            tracker.certify(np.zeros((self.n_outputs, self.rows.width)), 0.0, 0.0)
        elif self.settings.l1:
            solve_l1(problem, self.columns, weights, tracker, seed=seed)
        else:
            solve_l2(problem, weights, alpha, tracker, seed=seed)
        self.weights[outputs] = tracker.weights
        del tracker.weights
        if self.duals is not None:
            self.duals[index, outputs] = problem.cost[:, None] * alpha
