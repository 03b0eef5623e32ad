"""Solving a set of independent problems on the same rows, one problem per thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from fastsvm._linear.bases import RowBasis, take_columns, used_columns
from fastsvm._linear.compiled import loops
from fastsvm._linear.l1 import solve_l1, transpose_if_wide
from fastsvm._linear.l2 import solve_l2
from fastsvm._linear.lanes import descend_together, lane_groups, pack_columns
from fastsvm._linear.lockstep import Ask, run_in_step
from fastsvm._linear.problem import Loss, Problem
from fastsvm._linear.streamed import Stream, StreamedDesign, StreamedProblem, solve_streamed
from fastsvm._linear.tracker import ROUGH_TOL, LinearStop, Tracker
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor, run_tasks

# With fewer entries than this, threads would spend their time waiting for the GIL.
_MIN_THREADED_ENTRIES = 1e5
# Streamed problems share passes, as many at a time as have room in this many bytes.
_LOCKSTEP_BYTES = 1 << 30

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Start:
    """An earlier fit, of any data. It affects only how soon the optimum is found."""

    weights: Floats
    duals: Floats | None  # cost * alpha, with a row per sample and a column per output.
    n_iter: int = 0  # What it took, if it is part of this fit.

    def adapt(self, problem: Problem, outputs: slice, terms: loops.Terms) -> Floats:
        """Return the weights, and give the terms their residuals and a feasible alpha."""
        weights = np.array(self.weights[outputs], dtype=np.float64, order="C")
        problem.score(terms, weights)
        if self.duals is not None and self.duals.shape[1] == len(self.weights):
            n_old = np.searchsorted(problem.index, len(self.duals))
            duals = self.duals[problem.index[:n_old], outputs]
            terms.alpha[:n_old] = duals / problem.cost[:n_old, None]
            terms.alpha[:] = problem.loss.feasible(problem.target, terms.alpha)
        return weights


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

    def design(self, X: Matrix) -> loops.DesignMatrix:
        return loops.DesignMatrix(X, self.bias, self.monitor, self.n_threads)


@dataclass(frozen=True)
class LinearModel:
    weights: Floats
    duals: Floats | None
    objective: float
    gap: float
    n_iter: int
    stop: LinearStop
    sigmoids: Floats | None = None  # Platt's A and B for each output.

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


class Problems(NamedTuple):
    """Independent problems on the same rows."""

    loss: Loss
    pose: Callable[[int], tuple[Floats, Floats]]  # A problem's targets and costs, for every row.
    n_problems: int = 1
    n_outputs: int = 1  # Of each problem.


def solve_all(X: Matrix, problems: Problems, settings: LinearSettings) -> LinearModel:
    """Stack the problems' solutions.

    X may be a `Stream`, with one output, the l2 penalty and a bias of 1.
    """
    shape = problems.n_problems * problems.n_outputs, X.shape[1] + 1
    if settings.start and settings.start.weights.shape != shape:
        settings = replace(settings, start=None)
    with single_blas_thread():
        if isinstance(X, Stream):
            return _solve_stream(X, problems, settings)
        rows = settings.design(X)
        if (used := used_columns(rows)) is not None:
            return _solve_on_columns(X, used, problems, settings)
        may_reduce = settings.max_iter > 0 and not settings.l1
        if may_reduce and (basis := RowBasis.if_worthwhile(rows, shape[0])):
            settings = replace(settings, start=_solve_in_basis(basis, problems, settings))
        return _Batch(rows, problems, settings).run()


def _solve_on_columns(
    X: Matrix, used: Indices, problems: Problems, settings: LinearSettings
) -> LinearModel:
    kept = np.append(used, X.shape[1])
    if start := settings.start:
        settings = replace(settings, start=replace(start, weights=start.weights[:, kept]))
    model = _Batch(settings.design(take_columns(X, used)), problems, settings).run()
    weights = np.zeros((len(model.weights), X.shape[1] + 1), order="F")
    weights[:, kept] = model.weights
    return replace(model, weights=weights)


def _solve_in_basis(basis: RowBasis, problems: Problems, settings: LinearSettings) -> Start:
    start = settings.start and replace(settings.start, weights=basis.reduce(settings.start.weights))
    settings = replace(settings, start=start, keep_duals=True)
    model = _Batch(settings.design(basis.coordinates), problems, settings).run()
    return Start(basis.expand(model.weights), model.duals, model.n_iter)


def _trackers(n_problems: int, settings: LinearSettings) -> list[Tracker]:
    if settings.shows_progress:
        settings.monitor.expect(n_problems)
    tasks = range(n_problems) if settings.shows_progress else [None] * n_problems
    return [Tracker(settings.tol, settings.max_iter, settings.monitor, task) for task in tasks]


def _streamed_start(
    stream: Stream, problems: Problems, settings: LinearSettings
) -> tuple[Floats, int]:
    """Weights, and the number of rows behind them. A stored sample allows far cheaper steps."""
    if settings.start:
        return settings.start.weights, stream.shape[0]
    chosen, features = stream.sample(settings.seed)
    if not len(chosen):
        return np.zeros((problems.n_problems, stream.shape[1] + 1)), 0

    def pose_sample(task: int) -> tuple[Floats, Floats]:
        target, cost = problems.pose(task)
        # In full proportion, the costs would make the sample's fit follow its noise.
        return target[chosen], cost[chosen] * (len(cost) / len(chosen)) ** 0.5

    max_iter = min(settings.max_iter, 100)
    rough = replace(settings, tol=ROUGH_TOL, max_iter=max_iter, shows_progress=False)
    batch = _Batch(rough.design(features), problems._replace(pose=pose_sample), rough)
    return batch.run().weights, len(chosen)


def _solve_stream(stream: Stream, problems: Problems, settings: LinearSettings) -> LinearModel:
    loss, pose, n_problems, _ = problems
    (starts, n_seen), seed = _streamed_start(stream, problems, settings), settings.seed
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
        self, rows: loops.DesignMatrix, problems: Problems, settings: LinearSettings
    ) -> None:
        self.rows, self.settings, self.start = rows, settings, settings.start
        self.loss, self.pose, n_problems, self.n_outputs = problems
        self.n_workers = settings.n_threads if rows.matrix.size >= _MIN_THREADED_ENTRIES else 1
        self.columns = transpose_if_wide(rows) if settings.l1 else None
        self.weights = np.empty((n_problems * self.n_outputs, rows.width))
        keep_duals = settings.keep_duals and not settings.l1
        self.duals = np.zeros((rows.n_rows, len(self.weights))) if keep_duals else None
        self.trackers = _trackers(n_problems, settings)
        self.head_starts: dict[int, Floats] = {}

    def run(self) -> LinearModel:
        trackers = self.trackers
        groups = [] if self.start or self.settings.l1 else lane_groups(self.rows, len(trackers))
        if groups:
            self.packed = pack_columns(self.rows)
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

        run_tasks(task, len(items), self.n_workers, self.settings.monitor)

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
        weights, terms = None, problem.terms()
        if task in self.head_starts:
            terms.alpha[:, 0] = self.head_starts.pop(task)[index]
        elif self.start:
            loss_at_zero, tracker.n_iter = self.loss.measure(terms)[0], self.start.n_iter
            weights = self.start.adapt(problem, outputs, terms)
            if not (tracker.exhausted or self.loss.measure(terms)[0] < loss_at_zero):
                weights, terms = None, problem.terms()
        if not len(index):
            tracker.certify(np.zeros((self.n_outputs, self.rows.width)), 0.0, 0.0)
        elif self.settings.l1:
            solve_l1(problem, self.columns, weights, tracker, seed=seed)
        else:
            solve_l2(problem, terms, weights, tracker, seed=seed)
        self.weights[outputs] = tracker.weights
        del tracker.weights
        if self.duals is not None:
            self.duals[index, outputs] = problem.cost[:, None] * terms.alpha
