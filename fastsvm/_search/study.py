"""Fitting and scoring a search's candidates in one process.

The user's code (earlier steps, scorers, other estimators, kernel functions) may not be
thread-safe, so only the calling thread runs it. Lanes run our own solvers.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from traceback import format_exception
from typing import Any, NamedTuple

import sklearn

from fastsvm._runtime.arrays import Indices
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor
from fastsvm._search.folds import Data, Fold
from fastsvm._search.lanes import Lanes
from fastsvm._search.plan import Group, Job, Path
from fastsvm._search.results import Result
from fastsvm._search.scoring import FittedEstimator, Scoring
from fastsvm._search.sharing import Attempt, SharedFold, attempt
from fastsvm._search.tables import Tables


class _Task(NamedTuple):
    path: Path
    shared: SharedFold
    split: int
    seconds: float  # Each candidate's share of the time spent on setting up.


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """Everything that a process needs to run any job of a search."""

    data: Data
    splits: list[tuple[Indices, Indices]]
    groups: list[Group]
    scoring: Scoring
    score_train: bool
    config: dict[str, Any]  # scikit-learn's.

    @property
    def budget(self) -> float:
        """Bytes for the folds in progress and the tables of distances."""
        return self.config["working_memory"] * 2**20

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.budget)

    def run(
        self, jobs: Sequence[Job], n_threads: int, on_poll: Callable[[], None] = lambda: None
    ) -> Iterator[Result]:
        """Yield a result for each candidate of each job, in any order."""
        paths = (self.groups[job.group].paths[k] for job in jobs for k in job.paths)
        n_shared = sum(path.parameter is not None for path in paths)
        n_lanes = max(1, min(n_threads, n_shared))
        # Lanes limit BLAS for the whole process. Unless that holds throughout, the rounding of
        # the earlier steps would depend on timing.
        with single_blas_thread() if n_shared else nullcontext(), Lanes(n_lanes, on_poll) as lanes:
            for job in jobs:
                yield from self._submit(job, lanes, n_threads, n_threads // n_lanes)
            while lanes.pending:
                yield from self._score(*lanes.take())

    def _submit(
        self, job: Job, lanes: Lanes, n_threads: int, lane_threads: int
    ) -> Iterator[Result]:
        """Set a fold up and give its paths to the lanes, scoring earlier ones to make room."""
        start, group = time.perf_counter(), self.groups[job.group]
        fold = Fold(self.data, group, *self.splits[job.split], score_train=self.score_train)
        shared = SharedFold(self, group, fold, n_threads, lane_threads)
        paths, monitor = [group.paths[k] for k in job.paths], Monitor(lambda _: lanes.on_poll())
        fold_seconds = (time.perf_counter() - start) / sum(len(path.values) for path in paths)
        for path in paths:
            start = time.perf_counter()
            pieces = shared.tasks(path, monitor)
            seconds = fold_seconds + (time.perf_counter() - start) / len(path.values)
            while pieces:
                piece, solve = pieces.pop()
                lanes.submit(partial(attempt, solve), _Task(piece, shared, job.split, seconds))
                while len(lanes.pending) >= lanes.most_pending:
                    yield from self._score(*lanes.take())
        room = self.budget - sum(table.sums.nbytes for table in self.tables.tables.values())
        while lanes.pending:
            folds = {task.shared for task in lanes.pending.values()}
            if sum(held.n_bytes for held in folds) + shared.n_bytes <= room:
                break  # There is room for another fold like this one.
            yield from self._score(*lanes.take())

    def _score(self, task: _Task, attempts: list[Attempt]) -> Iterator[Result]:
        path, fold = task.path, task.shared.fold
        attempts.reverse()  # Each is let go once it is scored.
        for position, candidate in enumerate(path.candidates):
            start = time.perf_counter()
            try:
                if attempts:
                    fitted, unconverged, seconds = attempts.pop()
                else:
                    fitted, unconverged = _fit_alone(path.at(position), fold), None
                    seconds = time.perf_counter() - start
            except Exception as error:
                if self.scoring.error_score == "raise":
                    raise
                seconds = task.seconds + time.perf_counter() - start
                yield Result(candidate, task.split, seconds, error="".join(format_exception(error)))
                continue
            score = partial(self.scoring, fitted, fold, is_ours=path.parameter is not None)
            start = time.perf_counter()
            test_score = score(fold.parts[0])
            times = task.seconds + seconds, time.perf_counter() - start
            scores = (test_score, *map(score, fold.parts[1:]))
            yield Result(candidate, task.split, *times, scores, None, unconverged)


def run_remotely(study: Study, job: Job) -> list[Result]:
    """Run a job as one task of a cluster or a pool of processes, on one thread."""
    with sklearn.config_context(**study.config):
        return list(study.run([job], 1))


def _fit_alone(estimator: Any, fold: Fold) -> FittedEstimator:
    if fold.error is not None:
        raise fold.error.with_traceback(fold.traceback)
    # Another library's estimator may overwrite its input, which the next candidate needs.
    is_ours = type(estimator).__module__ == "fastsvm"
    X = fold.X if is_ours else deepcopy(fold.X)
    estimator.fit(*((X,) if fold.y is None else (X, fold.y)), **fold.fit_params)
    return FittedEstimator(estimator)
