"""Fitting and scoring a search's candidates in one process.

The user's code (earlier steps, scorers, other estimators, kernel functions) may not be
thread-safe, so only the calling thread runs it. The pool runs our own solvers.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import nullcontext, suppress
from copy import deepcopy
from functools import partial
from traceback import format_exception
from typing import Any, NamedTuple

import sklearn

from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.thread_pool import most_workers
from fastsvm._runtime.threads import Monitor
from fastsvm._search.folds import Fold, Part
from fastsvm._search.plan import Job, Path
from fastsvm._search.pool import TaskPool
from fastsvm._search.results import Result
from fastsvm._search.scoring import Fitted, FittedEstimator
from fastsvm._search.sharing import BAD_INPUT, Attempt, SharedFold, attempt
from fastsvm._search.stacks import SharedRows, SolvedStack, Stack, StackedFold
from fastsvm._search.study import Study
from fastsvm._search.wrappers import NO_WRAPPERS


class _Task(NamedTuple):
    path: Path
    shared: SharedFold
    split: int
    seconds: float  # Each candidate's share of the time spent on setting up.


def run_jobs(
    study: Study, jobs: Sequence[Job], n_threads: int, on_poll: Callable[[], None] = lambda: None
) -> Iterator[Result]:
    """Yield a result for each candidate of each job, in any order."""
    paths = (study.groups[job.group].paths[k] for job in jobs for k in job.paths)
    n_shared = sum(path.parameter is not None for path in paths)
    n_workers = max(1, min(n_threads, n_shared, most_workers()))
    # Tasks limit BLAS for the whole process. Unless that holds throughout, the rounding of
    # the earlier steps would depend on timing.
    with single_blas_thread() if n_shared else nullcontext(), TaskPool(n_workers, on_poll) as pool:
        left = yield from _run_stacks(study, jobs, pool, n_threads, n_threads // n_workers)
        for job in left:
            yield from _submit(study, job, pool, n_threads, n_threads // n_workers)
        while pool.pending:
            yield from _score(study, *pool.take())


def _run_stacks(
    study: Study, jobs: Sequence[Job], pool: TaskPool, n_threads: int, task_threads: int
) -> Generator[Result, None, list[Job]]:
    """Run the jobs that are stacks. Return the others, and the folds that the stacks left out."""
    shared = SharedRows(study, n_threads, Monitor(lambda _: pool.on_poll()))
    left: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    others = []

    def score_next() -> Iterator[Result]:
        (job, splits, seconds), (solved, more_seconds) = pool.take()
        path = study.groups[job.group].paths[job.paths[0]]
        seconds = (seconds + more_seconds) / (len(splits) * len(path.values))
        for split in splits:
            if not (solved and all(split in stack.firsts for stack in solved)):
                left[job.group, split] += job.paths
                continue
            scored, y = (
                study.splits[split].scored(with_train=study.score_train),
                study.splits[split].y,
            )
            parts = [Part(study.data, y, rows, None, NO_WRAPPERS) for rows in scored]
            for candidate, stack in zip(path.candidates, solved, strict=True):
                timed = _timed_scores(study, StackedFold(stack, split, parts), parts, is_ours=True)
                yield Result(candidate, split, seconds, *timed)

    for job in jobs:
        start, group = time.perf_counter(), study.groups[job.group]
        if (path := group.paths[job.paths[0]]).height == 1:
            others.append(job)
            continue
        splits, stacks = range(len(study.splits))[job.split : job.split + path.height], []
        with suppress(*BAD_INPUT):
            outlines = map(path.at, range(len(path.values)))
            stacks = [shared.stack(group, outline, splits, task_threads) for outline in outlines]
        pool.submit(partial(_solve_stacks, stacks), (job, splits, time.perf_counter() - start))
        while len(pool.pending) >= pool.most_pending:
            yield from score_next()
    while pool.pending:
        yield from score_next()
    return others + [Job(*place, sorted(paths)) for place, paths in sorted(left.items())]


def _solve_stacks(stacks: list[Stack], monitor: Monitor) -> tuple[list[SolvedStack], float]:
    start, solved = time.perf_counter(), []
    with suppress(*BAD_INPUT):
        solved = [stack.solve(monitor) for stack in stacks]
    return solved, time.perf_counter() - start


def _submit(
    study: Study, job: Job, pool: TaskPool, n_threads: int, task_threads: int
) -> Iterator[Result]:
    """Set a fold up and give its paths to the pool, scoring earlier ones to make room."""
    start, group = time.perf_counter(), study.groups[job.group]
    fold = Fold(study.data, group, study.splits[job.split], score_train=study.score_train)
    shared = SharedFold(study, group, fold, n_threads, task_threads)
    paths, monitor = [group.paths[k] for k in job.paths], Monitor(lambda _: pool.on_poll())
    fold_seconds = (time.perf_counter() - start) / sum(len(path.values) for path in paths)
    for path in paths:
        start = time.perf_counter()
        pieces = shared.tasks(path, monitor)
        seconds = fold_seconds + (time.perf_counter() - start) / len(path.values)
        while pieces:
            piece, solve = pieces.pop()
            pool.submit(partial(attempt, solve), _Task(piece, shared, job.split, seconds))
            while len(pool.pending) >= pool.most_pending:
                yield from _score(study, *pool.take())
    room = study.budget - sum(table.sums.nbytes for table in study.tables.tables.values())
    while pool.pending:
        folds = {task.shared for task in pool.pending.values()}
        if sum(held.n_bytes for held in folds) + shared.n_bytes <= room:
            break  # There is room for another fold like this one.
        yield from _score(study, *pool.take())


def _score(study: Study, task: _Task, attempts: list[Attempt]) -> Iterator[Result]:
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
            if study.scoring.error_score == "raise":
                raise
            seconds = task.seconds + time.perf_counter() - start
            yield Result(candidate, task.split, seconds, error="".join(format_exception(error)))
            continue
        timed = _timed_scores(study, fitted, fold.parts, is_ours=path.parameter is not None)
        model = fold.parts[0].wrappers.around(fitted.estimator()) if study.keep_models else None
        yield Result(
            candidate, task.split, task.seconds + seconds, *timed, None, unconverged, model
        )


def _timed_scores(
    study: Study, fitted: Fitted, parts: list[Part], *, is_ours: bool
) -> tuple[float, tuple[Any, ...]]:
    """The seconds spent on the first part, and the scores of all."""
    start = time.perf_counter()
    first = study.scoring(fitted, parts[0], is_ours=is_ours)
    seconds = time.perf_counter() - start
    return seconds, (first, *(study.scoring(fitted, part, is_ours=is_ours) for part in parts[1:]))


def run_remotely(study: Study, job: Job) -> list[Result]:
    """Run a job as one task of a cluster or a pool of processes, on one thread."""
    with sklearn.config_context(**study.config):
        return list(run_jobs(study, [job], 1))


def _fit_alone(estimator: Any, fold: Fold) -> FittedEstimator:
    if fold.error is not None:
        raise fold.error.with_traceback(fold.traceback)
    # Another library's estimator may overwrite its input, which the next candidate needs.
    is_ours = type(estimator).__module__ == "fastsvm"
    X = fold.X if is_ours else deepcopy(fold.X)
    estimator.fit(*((X,) if fold.y is None else (X, fold.y)), **fold.fit_params)
    return FittedEstimator(estimator)
