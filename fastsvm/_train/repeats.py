"""Rows that are equal, target and all, become one weighted variable. They are common in tables of
categories, and the optimum is the same."""

from typing import Any, NamedTuple

import numpy as np

from fastsvm._kernels.matrices import FormulaMatrix, KernelMatrix
from fastsvm._model.model import KernelModel
from fastsvm._model.pairs import pair_index
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._train.classification import largest_nu
from fastsvm._train.equal_rows import first_equal
from fastsvm._train.platt import Folds
from fastsvm._train.task import Task

# With fewer rows, or a smaller share of them repeated, looking costs as much as merging saves.
_FEWEST_ROWS, _LEAST_SHARE = 1000, 0.02
# Spreading the solution back takes a few copies of `dual_coef`.
_MOST_CLASSES = 32
# What summing the weights can leave of a coefficient, as a share of its row's bound.
_ROUNDING = 1e-11


class Repeats(NamedTuple):
    task: Task
    rows: Indices  # Those with weight.
    firsts: Indices  # The first row that equals each.

    def merged(self) -> Task:
        """The task in which the first row of each kind has the weight of all."""
        task, folds = self.task, self.task.folds
        if folds is not None:
            weights = self._summed(folds.weights)
            shares = self._summed(folds.shares * folds.weights) / np.where(weights > 0, weights, 1)
            folds = Folds(np.minimum(shares, 1), weights, self._summed(folds.copies))
        return task._replace(
            weights=self._summed(task.weights),
            row_weights=None if task.row_weights is None else self._summed(task.row_weights),
            start=None if task.start is None else self._summed(task.start),
            folds=folds,
        )

    def spread(self, models: list[KernelModel]) -> list[KernelModel]:
        """The merged task's models, for all the rows. Equal rows fill up to their bounds in turn,
        so that there are no more support vectors than need be."""
        task, n_support = self.task, models[0].n_support
        column_of = np.full(len(task.weights), -1)
        column_of[models[0].support] = np.arange(len(models[0].support))
        columns = column_of[self.firsts]
        order = np.flatnonzero(columns >= 0)
        order = order[np.argsort(columns[order], kind="stable")]
        rows, columns = self.rows[order], columns[order]
        weights, classes = task.weights[rows], np.arange(len(n_support)).repeat(n_support)[columns]
        before = _sums_before(weights, columns)
        coefs = []
        for C, model in zip(task.Cs, models, strict=True):
            merged = model.dual_coef[:, columns]
            if np.inf == C:
                coefs.append(np.where(before > 0, 0, merged))
                continue
            unit = _unit_bound(task, model, C, rows)
            bound, left = unit * weights, np.abs(merged) - unit * before
            slack = np.where(before > 0, _ROUNDING * bound, 0)
            coefs.append(
                np.sign(merged) * np.where(left >= bound - slack, bound, left * (left > slack))
            )
        used = np.flatnonzero(np.any(coefs, axis=(0, 1)))
        used = used[np.lexsort((rows[used], classes[used]))]
        n_support = np.bincount(classes[used], minlength=len(n_support))
        return [
            model._replace(
                support=rows[used], n_support=n_support, dual_coef=coef.take(used, 1) + 0.0
            )
            for model, coef in zip(models, coefs, strict=True)
        ]

    def _summed(self, values: Floats) -> Any:
        n = len(self.task.weights)
        sums = [np.bincount(self.firsts, line[self.rows], n) for line in np.atleast_2d(values)]
        return np.reshape(sums, values.shape)


def _sums_before(weights: Floats, kinds: Indices) -> Floats:
    """The weight of the earlier rows of the same kind. `kinds` are sorted.

    A running sum over all the kinds would lose a light one's digits, so each is summed alone.
    """
    rank, sums, step = np.arange(len(kinds)) - np.searchsorted(kinds, kinds), weights.copy(), 1
    while step <= rank.max(initial=0):
        sums[step:] += np.where(rank[step:] >= step, sums[:-step], 0)
        step *= 2
    return np.where(rank > 0, np.roll(sums, 1), 0)


def _unit_bound(task: Task, model: KernelModel, C: float, rows: Indices) -> Any:
    """The bounds that the coefficients of these rows would have with a weight of one."""
    if task.machine == "multilabel":
        return C * np.take_along_axis(task.label_weights, task.targets[:, rows].astype(np.intp), 1)
    if task.machine != "classifier" or task.nu is None:
        return C
    classes, lines = task.targets[rows], np.arange(task.n_classes - 1)[:, None]
    return np.abs(model.factors)[pair_index(classes, lines + (lines >= classes), task.n_classes)]


def find_repeats(matrix: KernelMatrix, task: Task) -> Repeats | None:
    """None if there are too few to matter, or if the task treats equal rows differently."""
    n = len(task.weights)
    if n < _FEWEST_ROWS or not isinstance(matrix, FormulaMatrix) or task.label_folds:
        return None
    has_pair_Cs = task.n_classes and (task.nu or 0) > largest_nu(task.targets, task.weights)
    norms = np.sort(matrix.norms)  # Equal rows have equal norms, which settles most data at once.
    if (
        has_pair_Cs
        or task.n_classes > _MOST_CLASSES
        or np.count_nonzero(norms[1:] == norms[:-1]) < _LEAST_SHARE * n
    ):
        return None
    X, every = matrix.X, np.arange(n + 1)
    arrays = (
        [(X.data, X.indptr), (X.indices, X.indptr)]
        if matrix.is_sparse
        else [(X, every * X.shape[1])]
    )
    if task.targets is not None:
        targets = np.ascontiguousarray(np.atleast_2d(task.targets).T, dtype=np.float64)
        arrays.append((targets, every * targets.shape[1]))
    parts = [
        (a.reshape(-1).view(np.uint32), starts.astype(np.intp) * (a.itemsize // 4))
        for a, starts in arrays
    ]
    rows = task.weights.nonzero()[0]
    firsts = first_equal(parts, rows)
    return Repeats(task, rows, firsts) if np.mean(firsts != rows) >= _LEAST_SHARE else None
