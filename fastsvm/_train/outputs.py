"""One problem on all the rows for each output: a regression's targets, or several labels."""

import math

import numpy as np

from fastsvm._dual.batches import Batch
from fastsvm._dual.outcome import OUTCOME
from fastsvm._dual.problem import Solved
from fastsvm._dual.solver import Stop
from fastsvm._dual.trainer import SMALL, Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix, StoredMatrix
from fastsvm._model.model import KernelModel
from fastsvm._model.probability import CERTAIN
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.classification import solve_and_calibrate
from fastsvm._train.schedule import train_all
from fastsvm._train.task import Task

# A shorter row's entry is computed about as soon as it is read.
_SHORTEST_STORED_ROW = 48
# The solvers need little cache of their own beside a stored matrix.
_STORED_SHARE = 0.9


def fit_outputs(
    matrix: KernelMatrix, task: Task, settings: Settings, monitor: Monitor
) -> list[KernelModel]:
    rows, Cs, n_outputs = task.weights.nonzero()[0], np.array(task.Cs), len(task.targets)
    betas, outcomes = (
        np.zeros((len(Cs), n_outputs, len(rows))),
        np.zeros((len(Cs), n_outputs), OUTCOME),
    )
    sigmoids = None if task.label_folds is None else np.zeros((len(Cs), 2, n_outputs))
    if n_outputs > 1:
        matrix, settings = _stored_if_it_fits(matrix, rows, settings, monitor)
    # Outputs take turns on one row cache, unless K is stored or a path will empty that cache.
    n_tasks = n_outputs if len(Cs) > 1 or isinstance(matrix, StoredMatrix) else 1

    def train(trainer: Trainer, index: int) -> None:
        batch = Batch(trainer, rows, np.array([0, len(rows)]))
        if n_tasks < n_outputs:
            monitor.expect(n_outputs)
        for k in range(index, n_outputs, n_tasks):
            trainer.solver.task = k
            start = None if task.start is None else task.start[k, rows]
            solve = _solve_target if task.machine == "regressor" else _solve_label
            solved, found = solve(batch, task, k, start)
            betas[:, k], outcomes[:, k : k + 1] = solved.betas, solved.outcomes
            if sigmoids is not None:
                sigmoids[..., k : k + 1] = found

    train_all(train, n_tasks, len(rows), matrix, settings, monitor, for_paths=len(Cs) > 1)
    used = np.logical_or.reduce(betas.reshape(-1, len(rows))).nonzero()[0]
    return [
        KernelModel(
            rows[used],
            np.array([len(used)]),
            betas[step].take(used, 1),
            outcomes["intercept"][step].copy(),
            sigmoids=None if sigmoids is None else sigmoids[step],
            outcomes=outcomes[step],
        )
        for step in range(len(Cs))
    ]


def _solve_target(batch: Batch, task: Task, k: int, start: Floats | None) -> tuple[Solved, None]:
    cost = formulations.costs(task.first_C, task.weights[batch.samples])
    target = task.targets[k][batch.samples]
    problem, offset = formulations.regression(target, cost, task.epsilon, task.nu)
    solved = batch.solve(problem, np.array(task.Cs), start=start, hard=math.isinf(task.first_C))
    if task.nu is not None:
        for step, C in enumerate(task.Cs):
            limit = C / task.first_C * cost
            if formulations.budget_cancels(solved.betas[step], limit, task.nu):
                _solve_without_tube(batch, target - offset, limit, task.nu, solved, step)
    solved.outcomes["intercept"] += offset
    return solved, None


def _solve_without_tube(
    batch: Batch, target: Floats, cost: Floats, nu: float, solved: Solved, step: int
) -> None:
    """Replace a step of nu-SVR by epsilon-SVR's solution, if that keeps within the budget."""
    if solved.outcomes["stop"][step, 0] not in (Stop.CONVERGED, Stop.STALLED):
        return
    found = batch.solve(formulations.epsilon_svr(target, cost, 0.0), np.ones(1))
    if found.outcomes["stop"][0, 0] != Stop.FAILED and np.abs(found.betas).sum() <= nu * cost.sum():
        for field, value in zip(solved, found, strict=True):
            field[step] = value[0]


def _solve_label(
    batch: Batch, task: Task, k: int, start: Floats | None
) -> tuple[Solved, Floats | None]:
    labels, rows = task.targets[k].astype(np.intp), batch.samples
    weights, positive = task.weights * task.label_weights[k, labels], labels[rows] > 0
    has_negative, has_positive = np.bincount(labels, weights, 2) > 0
    if has_negative and has_positive:
        folds = task.label_folds and task.label_folds(labels, task.weights * (weights > 0))
        limit = formulations.costs(task.first_C, weights[rows]) * (weights[rows] > 0)
        return solve_and_calibrate(batch, task._replace(folds=folds), positive, limit, start)
    # A constant label has itself as its decision value, as in OneVsRestClassifier.
    zeros = np.zeros((len(task.Cs), len(rows)))
    solved = Solved(zeros, zeros, np.zeros((len(task.Cs), 1), OUTCOME))
    solved.outcomes["intercept"] = has_positive
    return solved, np.array([[0], [-CERTAIN if has_positive else CERTAIN]])


def _stored_if_it_fits(
    matrix: KernelMatrix, rows: Indices, settings: Settings, monitor: Monitor
) -> tuple[KernelMatrix, Settings]:
    single = matrix.allows_float32 and len(rows) > SMALL
    n_bytes = (4 if single else 8) * len(rows) ** 2
    # A linear kernel's products are cheaper than reading its rows.
    is_cheap = matrix.row_length < _SHORTEST_STORED_ROW or matrix.rank < len(rows)
    if is_cheap or n_bytes > _STORED_SHARE * settings.cache_bytes:
        return matrix, settings
    values = matrix.evaluator(single, settings.n_threads, monitor).block(rows, rows, True)
    places = np.zeros(len(matrix.diagonal), dtype=np.intp)
    places[rows] = np.arange(len(rows))
    settings = settings._replace(cache_bytes=settings.cache_bytes - n_bytes)
    return StoredMatrix(values, places, matrix), settings
