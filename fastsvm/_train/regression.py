"""epsilon-SVR and nu-SVR, for one target or several, which share one kernel cache."""

import math

import numpy as np

from fastsvm._dual.batches import Batch
from fastsvm._dual.problem import Solved
from fastsvm._dual.trainer import Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.model import KernelModel
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.schedule import train_all
from fastsvm._train.task import Task


def fit_regressors(
    matrix: KernelMatrix, task: Task, settings: Settings, monitor: Monitor
) -> list[KernelModel]:
    rows, Cs, is_path = task.weights.nonzero()[0], np.array(task.Cs), len(task.Cs) > 1
    cost, hard = formulations.costs(task.first_C, task.weights[rows]), math.isinf(task.first_C)
    # A path empties the cache as it goes, so its targets have nothing to share.
    groups = np.arange(len(task.targets)).reshape((-1, 1) if is_path else (1, -1))

    def train(trainer: Trainer, index: int) -> list[Solved]:
        if not is_path:
            monitor.expect(len(task.targets))
        batch, found = Batch(trainer, rows), []
        for k in groups[index]:
            problem, offset = formulations.regression(
                task.targets[k, rows], cost, task.epsilon, task.nu
            )
            trainer.solver.task = k
            start = None if task.start is None else task.start[k, rows]
            found.append(batch.solve(problem, Cs, start=start, hard=hard))
            found[-1].outcomes["intercept"] += offset
        return found

    results = train_all(train, len(groups), len(rows), matrix, settings, monitor, for_paths=is_path)
    betas = np.stack([solved.betas for found in results for solved in found], axis=1)
    outcomes = np.hstack([solved.outcomes for found in results for solved in found])
    used = np.flatnonzero(betas.any(axis=(0, 1)))
    n_support = np.array([len(used)])
    return [
        KernelModel(
            rows[used], n_support, beta.take(used, 1), ends["intercept"].copy(), outcomes=ends
        )
        for beta, ends in zip(betas, outcomes, strict=True)
    ]
