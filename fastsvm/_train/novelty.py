"""The one-class machine, and SVDD in that machine's scale."""

import math

import numpy as np

from fastsvm._dual.solver import Stop
from fastsvm._dual.trainer import Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.model import KernelModel
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.schedule import train_all
from fastsvm._train.task import Task


def fit_detectors(
    matrix: KernelMatrix, task: Task, settings: Settings, monitor: Monitor
) -> list[KernelModel]:
    assert task.nu is not None
    rows = task.weights.nonzero()[0]
    weight = task.weights[rows]
    problem = (
        formulations.svdd(weight, task.nu, matrix.diagonal[rows])
        if task.machine == "ball"
        else formulations.one_class(weight, task.nu)
    )

    def train(trainer: Trainer, _: int) -> KernelModel:
        trainer.load(rows)
        outcome = trainer.solve(problem, None if task.start is None else task.start[0, rows])
        # Rows on the boundary must count as inliers, for nu to bound the share of outliers, also
        # once they or the model are rounded to float32. This moves the intercept by less than tol.
        slopes = trainer.product + problem.linear - trainer.tolerance / 10
        lowest = slopes.min(where=trainer.alpha[0] < weight, initial=math.inf)
        intercept = np.array([outcome["intercept"]])
        if outcome["stop"] != Stop.FAILED:
            intercept = np.maximum(intercept, -lowest)
        used = trainer.alpha[0].nonzero()[0]
        n_support, coef = np.array([len(used)]), trainer.alpha[:1].take(used, 1)
        return KernelModel(rows[used], n_support, coef, intercept, outcomes=np.array([outcome]))

    return train_all(train, 1, len(rows), matrix, settings, monitor)
