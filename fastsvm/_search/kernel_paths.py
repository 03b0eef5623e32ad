"""Solving a path of one of the kernel machines on one fold."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastsvm._dual.trainer import Outcome
from fastsvm._estimators.classifiers import KernelClassifier
from fastsvm._kernels.distances import Table, TabledMatrix
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._model.expansion import Expansion
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor
from fastsvm._search.folds import Part
from fastsvm._search.plan import Path
from fastsvm._search.scoring import Fitted, FittedEstimator
from fastsvm._train.path_values import path_values
from fastsvm._train.paths import classifier_path, regressor_path
from fastsvm._train.training import why_unconverged


class CheckedFold(NamedTuple):
    """A fold's checked rows."""

    X: Matrix
    queries: list[Matrix]  # For each part that is scored.
    attributes: dict[str, Any]  # What checking X sets on an estimator.
    table: Table | None
    places: Indices  # In the table, of X's rows and then the first part's.


class KernelPath:
    """`outline` has the path's parameters and has been through `_prepare`, which gave `targets`."""

    def __init__(
        self,
        path: Path,
        outline: Any,
        targets: Any,
        rows: CheckedFold,
        parts: list[Part],
        n_threads: int,
    ) -> None:
        self.path, self.outline, self.targets, self.rows = path, outline, targets, rows
        self.parts = parts  # Those whose decision values are wanted.
        self.n_threads = n_threads

    def solve(self, monitor: Monitor) -> Iterator[tuple[Fitted, str | None]]:
        """Yield each candidate, and the reason if it did not converge."""
        self.formula = self.matrix = self.outline._kernel_matrix(self.rows.X)
        table = self.rows.table
        if table is not None and table.is_accurate_for(self.formula.gamma):
            self.matrix = TabledMatrix(self.formula, table.sums, self.rows.places)
        if self.path.parameter == "C" and may_warm_start(self.outline):
            return self._follow(monitor)
        return self._fit_in_turn(monitor)

    def candidate(self, position: int) -> Any:
        return self.path._replace(estimator=self.outline).at(position)

    def _fit_in_turn(self, monitor: Monitor) -> Iterator[tuple[Fitted, str | None]]:
        last = None
        for position, value in enumerate(self.path.values):
            estimator = self.candidate(position)
            if isinstance(estimator, KernelClassifier):
                estimator._check_weights(*self.targets[:3])  # This nu may be out of reach.
            worker = copy(last if last and may_warm_start(last) else estimator)
            vars(worker).update(warm_start=True, n_jobs=self.n_threads)
            setattr(worker, str(self.path.parameter), value)
            solution = worker._train(self.targets, self.matrix, monitor)
            unconverged = estimator._store_solution(self.rows.X, self.formula, solution)
            yield FittedEstimator(last := estimator), unconverged

    def _follow(self, monitor: Monitor) -> Iterator[tuple[Fitted, str | None]]:
        outline, Cs = self.outline, np.array(self.path.values, dtype=np.float64)
        settings = outline._settings()._replace(n_threads=self.n_threads)
        if isinstance(outline, KernelClassifier):
            labels, weights, _, folds = self.targets
            self.solutions = classifier_path(
                self.matrix, labels, len(outline.classes_), weights, Cs, folds, settings, monitor
            )
        else:
            (values, weights), (epsilon, nu) = self.targets, outline._epsilon_and_nu()
            self.solutions = regressor_path(
                self.matrix, values, weights, Cs, epsilon, nu, settings, monitor
            )
        self.values: dict[Part, Floats] = {}
        if outline.kernel != "linear":  # Otherwise each model's coefficients are quicker.
            for index, part in enumerate(self.parts):
                with np.errstate(over="ignore", invalid="ignore"):
                    block = self._block(index, monitor)
                    values = path_values(self.solutions, block, len(part.rows))
                if np.isfinite(values).all():  # If not, the estimator will say so.
                    self.values[part] = values
        for step, outcomes in enumerate(self.solutions.outcomes):
            unconverged = why_unconverged(Outcome(*outcomes), outline.tol, outline.max_iter)
            yield _Step(self, step), unconverged

    def _block(self, index: int, monitor: Monitor) -> Callable[[Indices, Indices], Floats]:
        """The kernel between training rows and the rows of a part."""
        X, formula = self.rows.queries[index], self.formula
        if not isinstance(formula, FormulaMatrix):
            return lambda rows, queries: X[np.ix_(queries, rows)].T
        if index == 0 and self.matrix is not formula:
            evaluator, n_train = (
                self.matrix.evaluator(False, self.n_threads, monitor),
                len(formula.diagonal),
            )
            return lambda rows, queries: evaluator.block(rows, queries + n_train)
        queries = formula.view(formula.conform(X))
        arguments = formula.kernel, formula.samples, queries, False, self.n_threads, monitor
        return formula.method(*arguments).block


def may_warm_start(estimator: Any) -> bool:
    """The start would decide where a limited fit stops, or which of an indefinite kernel's local
    optima it finds."""
    is_indefinite = estimator.kernel == "sigmoid" or (
        estimator.kernel == "poly" and estimator.coef0 < 0
    )
    return estimator.max_iter == -1 and not is_indefinite


class _KnownValues(Expansion):
    def __init__(self, known: Floats) -> None:
        self.known = known

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        return self.known.copy()


class _Step:
    """One candidate of a solved path. It is made into a model only if a scorer needs that."""

    def __init__(self, path: KernelPath, step: int) -> None:
        self.path, self.step, self.outline = path, step, path.outline

    def estimator(self) -> Any:
        return self._model

    @cached_property
    def _model(self) -> Any:
        path, estimator = self.path, self.path.candidate(self.step)
        estimator._store_solution(path.rows.X, path.formula, path.solutions.at(self.step))
        return estimator

    def call(self, method: str, part: Part) -> Any:
        if part not in self.path.values:
            return getattr(self._model, method)(part.X)
        # The estimator's own method turns decision values into its answer.
        values = self.path.values[part][self.step] * getattr(self.outline, "_sign", 1.0)
        replay = object.__new__(type(self.outline))
        replay.__dict__ = vars(self.outline) | {
            "_expansion": _KnownValues(values),
            "intercept_": np.zeros(len(values)),
            "_map_batches": lambda X, function: function(X, 1, Monitor()),
        }
        replay.probA_, replay.probB_ = self.path.solutions.sigmoids[self.step]
        return getattr(replay, method)(None)
