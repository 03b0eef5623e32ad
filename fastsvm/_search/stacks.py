"""Many folds of one candidate as one task, where no earlier step changes the rows.

A fold is then only a weighting of the rows, and nothing is copied, checked or computed again for
it. A fold that is in any way unusual is left out, to be fitted on its own.
"""

import math
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils.sparsefuncs import mean_variance_axis

from fastsvm._estimators.callable_kernel import count_rows
from fastsvm._estimators.classifiers import SVC, NuSVC
from fastsvm._estimators.parameters import check_parameters
from fastsvm._estimators.regressors import SVR, NuSVR
from fastsvm._estimators.validation import check_weights
from fastsvm._kernels.distances import SideBySide
from fastsvm._kernels.gamma import resolve_gamma
from fastsvm._kernels.matrices import FormulaMatrix, KernelMatrix, StoredMatrix
from fastsvm._kernels.stored import StoredEvaluator
from fastsvm._model.model import KernelModel
from fastsvm._model.stack_values import stack_values
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor
from fastsvm._search.folds import Part, Split
from fastsvm._search.kernel_paths import may_warm_start
from fastsvm._search.plan import Group, Path
from fastsvm._search.sharing import BAD_INPUT
from fastsvm._search.study import Study
from fastsvm._search.tables import has_fold_gamma, has_long_rows, source_of
from fastsvm._train.stack import fit_stack
from fastsvm._train.task import Task

# With fewer splits for each value of C, following C on each fold is quicker.
_SPLITS_PER_VALUE = 4
# A search is cut into about this many tasks, unless their folds' matrices would have fewer entries.
_TASKS, _LEAST_ENTRIES = 16, 1 << 20
_MOST_COEFFICIENTS = 1 << 21
# Up to these sizes, setting a fold up on its own takes about as long as solving it.
_FEW_ROWS, _FEW_COEFFICIENTS = 1024, 16384
# A larger table falls out of the CPU's caches, and short rows' distances are then quicker computed.
_CACHED_ROWS = 1500
# A fold with this share of the rows has little left to do after a warm start.
_NEARLY_ALL = 0.97
# With more rows than this for each feature, a linear kernel's products are quicker without K.
_ROWS_PER_FEATURE = 16


def stack_height(study: Study, group: Group, path: Path) -> int:
    """How many folds of this path go in one task. That depends on sizes alone."""
    estimator, data, n = path.estimator, study.data, count_rows(study.data.X)
    if not (
        group.wrappers is None
        and path.parameter is not None
        and type(estimator) in (SVC, NuSVC, SVR, NuSVR)
        and len(study.splits) >= _SPLITS_PER_VALUE * len(path.values)
        and study.scoring.takes_only_predictions
        and not study.keep_models
        and data.fit_params.keys() <= {"sample_weight"}
        and np.ndim(data.y) == 1
    ):
        return 1
    outline, n_outputs = path.at(0), 1
    try:
        check_parameters("", vars(outline), outline._rules)
        if is_classifier(outline):
            outline.classes_ = np.unique(data.y)
            n_outputs = max(1, math.comb(len(outline.classes_), 2))
            if outline._wants_probability and study.needs_probabilities(outline):
                return 1
    except BAD_INPUT:
        return 1
    if not (may_warm_start(estimator) and _pays(study, path, n_outputs)):
        return 1
    n_fits = len(study.splits) * sum(len(each.paths) for each in study.groups)
    wanted = max(n_fits // _TASKS, _LEAST_ENTRIES // n**2, 2 if _is_costly(study, outline) else 1)
    return max(1, min(wanted, _MOST_COEFFICIENTS // (n * n_outputs)))


def _pays(study: Study, path: Path, n_outputs: int) -> bool:
    """Elsewhere, folds that are fitted on their own measure as quick or quicker."""
    n, n_train, n_values = count_rows(study.data.X), len(study.splits[0].train), len(path.values)
    if 2 * n_train < n:  # Most of each fold's weights would be zeros.
        return False
    if n * n_values <= _FEW_ROWS and n * n_outputs <= _FEW_COEFFICIENTS:
        return True
    if has_fold_gamma(path.estimator) and n > _CACHED_ROWS and not has_long_rows(study.data.X):
        return False
    if n_train >= _NEARLY_ALL * n or _is_costly(study, path.estimator):
        return True
    return n_outputs == n_values == 1 and not has_fold_gamma(path.estimator)


def _is_costly(study: Study, estimator: Any) -> bool:
    """Whether K is worth storing, has room, and is not served by a table of distances."""
    X, n = study.data.X, count_rows(study.data.X)
    has_room = 8 * n * n <= study.budget / 2
    return estimator.kernel == "linear" and has_room and has_long_rows(X, n / _ROWS_PER_FEATURE)


class SharedRows:
    """What the stacks of a study have in common. Only the calling thread uses this."""

    def __init__(self, study: Study, n_threads: int, monitor: Monitor) -> None:
        self.study, self.n_threads, self.monitor = study, n_threads, monitor
        self.key: Any = None

    def stack(self, group: Group, outline: Any, splits: range, n_threads: int) -> "Stack":
        """Raises ValueError or TypeError if these folds cannot be stacked."""
        study = self.study
        check_parameters(type(outline).__name__, vars(outline), outline._rules)
        key = id(group), outline.kernel, outline.gamma, outline.degree, outline.coef0
        if key != self.key:
            self.key = None
            self.X = outline._check_X(study.data.X, outline.kernel, reset=True)
            self.matrix, self.key = self._matrix(group, outline), key
        n, folds = self.X.shape[0], study.splits[splits.start : splits.stop]
        weights = study.data.fit_params.get("sample_weight")
        task = outline._task(self.X, study.data.y, weights)
        counts = np.array([np.bincount(fold.train, minlength=n) for fold in folds])
        task, usual = _weighted(outline, task, folds, counts, check_weights(weights, n))
        matrix, counts = self.matrix, counts[usual]
        if has_fold_gamma(outline):
            gammas = self._gammas(counts)
            if self.table is None or not self.table.is_accurate_for(gammas.max()):
                raise ValueError
            matrix = SideBySide(self.table, self.formula, gammas)
        settings = outline._settings()._replace(n_threads=n_threads)
        indices = (splits.start + usual.nonzero()[0]).tolist()
        return Stack(study, outline, task, indices, matrix, self.transposed, settings)

    def _matrix(self, group: Group, outline: Any) -> KernelMatrix:
        """K of all the rows. Centring on all of them changes no solution."""
        self.formula = formula = outline._kernel_matrix(self.X)
        self.transposed = None
        if not isinstance(formula, FormulaMatrix):
            if self.X.nbytes > self.study.budget:
                raise ValueError
            self.transposed = np.ascontiguousarray(self.X.T)
            return formula
        n, self.table = self.X.shape[0], None
        if source := source_of(outline):
            tables = self.study.whole_tables(group, lambda: self.X, self.n_threads, self.monitor)
            self.table = tables.get(source)
        matrix: KernelMatrix = formula
        if self.table and self.table.is_accurate_for(formula.gamma):
            matrix = self.table.matrix(formula, self.table.places)
        if has_fold_gamma(outline) or not (n <= _FEW_ROWS or _is_costly(self.study, outline)):
            return matrix
        rows, evaluator = np.arange(n), matrix.evaluator(False, self.n_threads, self.monitor)
        return StoredMatrix(evaluator.block(rows, rows, symmetric=True), source=formula)

    def _gammas(self, counts: Indices) -> Floats:
        """gamma="scale" of each fold's training rows, from the moments of each row."""
        (row_means, row_variances), sizes = self._row_moments, counts.sum(axis=1)
        with np.errstate(all="ignore"):
            means = (counts * row_means).sum(axis=1) / sizes
            squares = row_variances + np.square(row_means - means[:, None])
            variances = (counts * squares).sum(axis=1) / sizes
        width, folds = self.X.shape[1], zip(sizes.tolist(), means, variances, strict=True)
        return np.array([resolve_gamma("scale", n, width, partial(tuple, m)) for n, *m in folds])

    @cached_property
    def _row_moments(self) -> tuple[Floats, Floats]:
        X = self.X.astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            return mean_variance_axis(X, 1) if sp.issparse(X) else (X.mean(axis=1), X.var(axis=1))


def _weighted(
    outline: Any, task: Task, folds: list[Split], counts: Indices, row_weights: Floats
) -> tuple[Task, Any]:
    """The task with a row of targets and of weights for each usual fold, and which those are."""
    targets, weights = np.array([fold.y for fold in folds]), counts * row_weights
    if task.machine == "regressor":
        targets, usual = targets.astype(np.float64), weights.any(axis=1)
    else:
        k, targets = task.n_classes, np.searchsorted(outline.classes_, targets)
        cells = targets + k * np.arange(len(folds))[:, None]

        def by_class(values: Any) -> Any:
            return np.bincount(cells.ravel(), values.ravel(), k * len(folds)).reshape(-1, k)

        if outline.class_weight == "balanced":
            sizes = by_class(counts)
            weights *= (sizes.mean(axis=1, keepdims=True) / np.maximum(sizes, 1)).take(cells)
        else:
            weights *= outline.class_weight_[targets]
        totals = by_class(weights)
        least, most = totals.min(axis=1), totals.max(axis=1)
        usual = 2 * least > (task.nu or 0) * (least + most)  # Each class has weight enough.
    if not usual.any() or math.isinf(task.first_C):
        raise ValueError
    return task._replace(targets=targets[usual], weights=weights[usual]), usual


class Stack(NamedTuple):
    study: Study
    outline: Any
    task: Task
    splits: list[int]
    matrix: KernelMatrix
    transposed: Matrix | None  # A precomputed kernel predicts from its rows, symmetric or not.
    settings: Any

    def solve(self, monitor: Monitor) -> "SolvedStack":
        study, n_threads, n = self.study, self.settings.n_threads, self.task.weights.shape[1]
        stride = n if has_fold_gamma(self.outline) else 0
        betas, outcomes, _ = fit_stack(
            self.matrix, self.task, self.settings, monitor, stride=stride
        )
        parts = [study.splits[k].scored(with_train=study.score_train) for k in self.splits]
        sizes = np.array([sum(map(len, rows)) for rows in parts])
        edges, folds = np.concatenate([[0], sizes.cumsum()]), np.arange(len(parts))
        queries = np.concatenate([*chain(*parts)]) + stride * folds.repeat(sizes)
        if self.transposed is None:
            evaluator = self.matrix.evaluator(False, n_threads, monitor)
        else:
            evaluator = StoredEvaluator(self.transposed, np.arange(n), None, False, 1, monitor)
        values = stack_values(evaluator, betas, stride, queries, edges)
        values += outcomes["intercept"].T.repeat(sizes, axis=1)
        if not np.isfinite(values).all():
            raise ValueError
        firsts = zip(self.splits, edges.tolist(), outcomes["stop"].any(axis=1), strict=False)
        return SolvedStack(self.outline, values, {k: first for k, first, bad in firsts if not bad})


class SolvedStack:
    """`firsts` says where the decision values of each split begin, if its fit converged."""

    def __init__(self, outline: Any, values: Floats, firsts: dict[int, int]) -> None:
        self.outline, self.values, self.firsts = outline, values, firsts
        self.answers: dict[str, Any] = {}

    def answer(self, method: str) -> Any:
        """What a method returns, for the scored rows of all the folds at once."""
        if method not in self.answers:
            none = np.zeros(len(getattr(self.outline, "classes_", [0])), np.intp)
            voter = KernelModel(none[:0], none, dual_coef=np.zeros((0, 0)), intercept=np.zeros(0))
            self.answers[method] = self.outline._output(method, voter, self.values, 1)
        return self.answers[method]


class StackedFold:
    """A `Fitted` that has only its answers."""

    def __init__(self, stack: SolvedStack, split: int, parts: list[Part]) -> None:
        self.stack, self.outline, self.first = stack, stack.outline, stack.firsts[split]
        self.test = parts[0]

    def estimator(self) -> Any:
        raise TypeError("Folds are stacked only where no model is wanted.")

    def call(self, method: str, part: Part) -> Any:
        first = self.first + (0 if part is self.test else len(self.test.rows))
        return self.stack.answer(method)[first : first + len(part.rows)]
