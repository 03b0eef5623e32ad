"""Turning the paths on one fold into tasks for the pool.

Whatever cannot be set up here, or fails in a worker, is left without an attempt. Those candidates
are then fitted one by one, and so fail or succeed just as they would outside a search.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsvm._estimators.kernel_machine import KernelMachine
from fastsvm._estimators.parameters import check_parameters
from fastsvm._kernels.distances import Table
from fastsvm._runtime.arrays import Indices, Matrix
from fastsvm._runtime.threads import Monitor
from fastsvm._search.folds import Fold
from fastsvm._search.kernel_paths import CheckedFold, KernelPath
from fastsvm._search.plan import Group, Path, has_several_labels
from fastsvm._search.scoring import Fitted, FittedEstimator
from fastsvm._search.study import Study
from fastsvm._search.tables import Tables, source_of

_Solve = Callable[[Monitor], Iterator[tuple[Fitted, str | None]]]
BAD_INPUT = (ValueError, TypeError)
# What the solutions and decision values of one task may take, unless it has a single candidate.
_TASK_BYTES = 32 << 20
# A linear fit with a lower limit is probably meant to stop there, which a warm start would change.
_AMPLE_ITERATIONS = 1000


class Attempt(NamedTuple):
    fitted: Fitted
    unconverged: str | None
    seconds: float


def attempt(solve: _Solve | None, monitor: Monitor) -> list[Attempt]:
    """For a path's first candidates, and normally all of them."""
    start, solved = time.perf_counter(), []
    with suppress(*BAD_INPUT):
        for candidate in solve(monitor) if solve else ():
            solved.append(candidate)
    seconds = (time.perf_counter() - start) / max(len(solved), 1)
    return [Attempt(*candidate, seconds) for candidate in solved]


class SharedFold:
    """`n_threads` are for building tables, and `task_threads` for each task."""

    def __init__(
        self, study: Study, group: Group, fold: Fold, n_threads: int, task_threads: int
    ) -> None:
        self.study, self.group, self.fold = study, group, fold
        self.n_threads, self.task_threads = n_threads, task_threads
        self.own_tables = Tables(study.budget)
        self.rows: dict[str, CheckedFold] = {}

    @property
    def n_bytes(self) -> int:
        """About what the fold holds. Text and other objects count as nothing."""
        X = self.fold.X
        entries = 1.5 * X.nnz if sp.issparse(X) else np.prod(getattr(X, "shape", 0))
        tables = sum(table.sums.nbytes for table in self.own_tables.tables.values())
        return int(16 * entries) + tables

    def tasks(self, path: Path, monitor: Monitor) -> list[tuple[Path, _Solve | None]]:
        """The path in pieces, each with the function that solves it."""
        fold = self.fold
        if path.parameter is None or fold.error or fold.fit_params.keys() - {"sample_weight"}:
            return [(path, None)]
        if has_several_labels(path.estimator, fold.y):
            return [(path, None)]
        try:
            outline = path.at(0)
            for value in (path.values[-1], path.values[0]):
                setattr(outline, path.parameter, value)
                check_parameters(type(outline).__name__, vars(outline), outline._rules)
            if isinstance(outline, KernelMachine):
                return self._kernel_tasks(path, outline, monitor)
            n_outputs = len(np.unique(np.asarray(fold.y))) if hasattr(outline, "multi_class") else 1
            pieces = _pieces(path, 8 * n_outputs * sum(np.shape(fold.X)))
            return [(piece, partial(self._fit_linear, piece)) for piece in pieces]
        except BAD_INPUT:
            return [(path, None)]

    def _fit_linear(self, path: Path, monitor: Monitor) -> Iterator[tuple[Fitted, str | None]]:
        fold, worker = self.fold, path.at(0)
        own = {"warm_start": worker.warm_start, "n_jobs": worker.n_jobs}
        worker.warm_start, worker.n_jobs = worker.max_iter >= _AMPLE_ITERATIONS, self.task_threads
        for value in path.values:
            worker.C = value
            unconverged = worker._fit(fold.X, fold.y, fold.fit_params.get("sample_weight"), monitor)
            estimator = copy(worker)
            vars(estimator).update(own)
            yield FittedEstimator(estimator), unconverged

    def _kernel_tasks(
        self, path: Path, outline: Any, monitor: Monitor
    ) -> list[tuple[Path, _Solve | None]]:
        fold, scoring = self.fold, self.study.scoring
        if outline.kernel not in self.rows:
            self.rows[outline.kernel] = self._check_rows(outline, monitor)
        rows = self.rows[outline.kernel]
        vars(outline).update(rows.attributes)
        task = outline._task(rows.X, fold.y, fold.fit_params.get("sample_weight"))
        n_lines = n_outputs = len(np.atleast_2d(task.targets))
        if hasattr(outline, "classes_"):
            n_lines = len(outline.classes_) - 1
            n_outputs = n_lines * (n_lines + 1) // 2
            if outline._wants_probability and not self.study.needs_probabilities(outline):
                task = task._replace(folds=None)  # Platt's folds would take five more fits.
        parts = fold.parts if scoring.takes_predictions else []
        value_bytes = 8 * n_outputs * sum(len(part.rows) for part in parts)
        if value_bytes > _TASK_BYTES:  # A model predicts in batches.
            parts, value_bytes = [], 0
        model_bytes = 32 * n_lines * rows.X.shape[0] + 80 * n_outputs
        return [
            (piece, KernelPath(piece, outline, task, rows, parts, self.task_threads).solve)
            for piece in _pieces(path, model_bytes + value_bytes)
        ]

    def _check_rows(self, outline: Any, monitor: Monitor) -> CheckedFold:
        checker, kernel = copy(outline), outline.kernel
        X = checker._check_X(self.fold.X, kernel, reset=True)
        try:
            queries = [checker._check_X(part.X, kernel, reset=False) for part in self.fold.parts]
        except Exception as error:  # An earlier step may raise anything. Scoring will report it.
            raise ValueError from error
        attributes = {name: value for name, value in vars(checker).items() if name.endswith("_")}
        table, places = None, np.arange(0)
        if source_of(outline) is not None:
            with suppress(*BAD_INPUT):
                table, places = self._table(checker, X, queries[0], monitor)
        return CheckedFold(X, queries, attributes, table, places)

    def _table(
        self, checker: Any, X: Matrix, queries: Matrix, monitor: Monitor
    ) -> tuple[Table | None, Indices]:
        fold, n = self.fold, X.shape[0] + queries.shape[0]
        if fold.is_transformed:
            stack = partial(sp.vstack, format="csr") if sp.issparse(X) else np.vstack
            rows, get_rows = np.arange(n), partial(stack, [X, queries])
            found = self.own_tables.prepare(
                self.group, n, get_rows, fold.y, X.shape[0] ** 2, self.n_threads, monitor
            )
        else:
            rows = np.concatenate([fold.train, fold.parts[0].rows])
            get_rows = partial(checker._check_X, self.study.data.X, "linear", reset=False)
            found = self.study.whole_tables(self.group, get_rows, self.n_threads, monitor)
        table = found.get(source_of(checker) or "")
        return table, rows if table is None else table.places[rows]


def _pieces(path: Path, bytes_each: int) -> list[Path]:
    size = max(1, _TASK_BYTES // bytes_each)
    spans = (slice(first, first + size) for first in range(0, len(path.values), size))
    return [path._replace(values=path.values[s], candidates=path.candidates[s]) for s in spans]
