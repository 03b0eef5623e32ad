"""Solving a path of one of the kernel machines on one fold."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastsvm._kernels.distances import Table
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.table import Kernel
from fastsvm._model.model import KernelModel
from fastsvm._model.path_values import path_values
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor
from fastsvm._search.folds import Part
from fastsvm._search.plan import Path
from fastsvm._search.scoring import Fitted, FittedEstimator
from fastsvm._train.classification import check_class_weights
from fastsvm._train.fit import fit, pruned, why_unconverged
from fastsvm._train.task import Task


class CheckedFold(NamedTuple):
    """A fold's checked rows."""

    X: Matrix
    queries: list[Matrix]  # For each part that is scored.
    attributes: dict[str, Any]  # What checking X sets on an estimator.
    table: Table | None
    places: Indices  # In the table, of X's rows and then the first part's.


class KernelPath:
    """`outline` has the path's parameters and has given `task`."""

    def __init__(
        self,
        path: Path,
        outline: Any,
        task: Task,
        rows: CheckedFold,
        parts: list[Part],
        n_threads: int,
    ) -> None:
        self.path, self.outline, self.task, self.rows = path, outline, task, rows
        self.parts = parts  # Those whose decision values are wanted.
        self.n_threads, self.settings = n_threads, outline._settings()._replace(n_threads=n_threads)

    def solve(self, monitor: Monitor) -> Iterator[tuple[Fitted, str | None]]:
        """Yield each candidate, and the reason if it did not converge."""
        self.formula = self.matrix = self.outline._kernel_matrix(self.rows.X)
        table = self.rows.table
        if table is not None and table.is_accurate_for(self.formula.gamma):
            self.matrix = table.matrix(self.formula, self.rows.places)
        if self.path.parameter == "C" and may_warm_start(self.outline):
            return self._follow(monitor)
        return self._fit_in_turn(monitor)

    def candidate(self, position: int) -> Any:
        return self.path._replace(estimator=self.outline).at(position)

    def _fit_in_turn(self, monitor: Monitor) -> Iterator[tuple[Fitted, str | None]]:
        task = self.task
        for position, value in enumerate(map(float, self.path.values)):
            task = (
                task._replace(Cs=(value,))
                if self.path.parameter == "C"
                else task._replace(nu=value)
            )
            if task.machine == "classifier":  # This nu may be out of reach.
                check_class_weights(task.targets, task.weights, task.row_weights, task.nu)
            [model] = fit(self.matrix, task, self.settings, monitor)
            estimator = self.candidate(position)
            yield FittedEstimator(estimator), estimator._store(model, self.rows.X, self.formula)
            if may_warm_start(estimator):
                task = task.starting_from(estimator._model)

    def _follow(self, monitor: Monitor) -> Iterator[tuple[Fitted, str | None]]:
        outline, task = self.outline, self.task._replace(Cs=tuple(map(float, self.path.values)))
        self.models: list[KernelModel] = fit(self.matrix, task, self.settings, monitor)
        self.values: dict[Part, Floats] = {}
        if outline.kernel != "linear":  # Otherwise each model's coefficients are quicker.
            for index, part in enumerate(self.parts):
                with np.errstate(over="ignore", invalid="ignore"):
                    block = self._block(index, monitor)
                    values = path_values(self.models, block, len(part.rows))
                if np.isfinite(values).all():  # If not, the estimator will say so.
                    self.values[part] = values
        for step, model in enumerate(self.models):
            yield _Step(self, step), why_unconverged(model.outcomes, outline.tol, outline.max_iter)

    def _block(self, index: int, monitor: Monitor) -> Callable[[Indices, Indices], Floats]:
        """The kernel between training rows and the rows of a part."""
        X, formula = self.rows.queries[index], self.formula
        if not isinstance(formula, FormulaMatrix):
            return lambda rows, queries: X[np.ix_(queries, rows)].T
        if index == 0 and self.matrix is not formula:
            evaluator = self.matrix.evaluator(False, self.n_threads, monitor)
            return lambda rows, queries: evaluator.block(rows, queries + len(formula.diagonal))
        return formula.evaluator(False, self.n_threads, monitor, columns=formula.view(X)).block


def may_warm_start(estimator: Any) -> bool:
    """The start would decide where a limited fit stops, or which of an indefinite kernel's local
    optima it finds."""
    kernel = Kernel(estimator.kernel, coef0=estimator.coef0)
    return estimator.max_iter == -1 and not kernel.is_indefinite


class _Step:
    """One candidate of a solved path. It is made into a model only if a scorer needs that."""

    def __init__(self, path: KernelPath, step: int) -> None:
        self.path, self.step, self.outline = path, step, path.outline

    def estimator(self) -> Any:
        return self._estimator

    @cached_property
    def _estimator(self) -> Any:
        path, estimator = self.path, self.path.candidate(self.step)
        estimator._store(pruned(path.models[self.step]), path.rows.X, path.formula)
        return estimator

    def call(self, method: str, part: Part) -> Any:
        if part not in self.path.values:
            return getattr(self._estimator, method)(part.X)
        model, values = self.path.models[self.step], self.path.values[part][self.step]
        return self.outline._output(method, model, values, 1)
