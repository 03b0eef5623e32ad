"""Training regressors and novelty detectors."""

import math

import numpy as np

from fastsvm._dual.trainer import Outcome, Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.schedule import train_all


def fit_regression(
    matrix: KernelMatrix,
    targets: Floats,
    weights: Floats,
    C: float,
    epsilon: float,
    nu: float | None,
    starts: Floats | None,
    settings: Settings,
    monitor: Monitor,
) -> tuple[Floats, Outcome]:
    """Return beta and the outcome for each row of `targets`. They share one kernel cache."""
    matrix.layout = rows = weights.nonzero()[0]
    cost = formulations.costs(C, weights[rows])

    beta = np.zeros(targets.shape)

    def train(trainer: Trainer, _: int) -> Outcome:
        monitor.expect(len(targets))
        trainer.load(rows)
        outcomes = []
        for index, target in enumerate(targets[:, rows]):
            problem, offset = formulations.regression(target, cost, epsilon, nu)
            trainer.solver.task = index
            start = None if starts is None else starts[index, rows]
            outcome = trainer.solve(problem, settings.tol, start, math.isinf(C))
            outcomes.append(outcome._replace(intercept=outcome.intercept + offset))
            beta[index, rows] = trainer.alpha[0] - trainer.alpha[1]
        return Outcome(*np.array(outcomes).T)

    return beta, train_all(train, 1, len(rows), matrix, settings, monitor)[0]


def fit_novelty(
    matrix: KernelMatrix,
    weights: Floats,
    nu: float,
    ball: bool,
    start: Floats | None,
    settings: Settings,
    monitor: Monitor,
) -> tuple[Floats, Outcome]:
    """Return beta and the outcome of the one-class machine, or with `ball` of SVDD in its scale."""
    matrix.layout = rows = weights.nonzero()[0]
    weight = weights[rows]
    problem = (
        formulations.svdd(weight, nu, matrix.diagonal[rows])
        if ball
        else formulations.one_class(weight, nu)
    )
    # Slopes are proportional to sum(beta). If that is tiny, any point would meet a fixed tol.
    tol = settings.tol * min(1.0, nu * weight.sum())
    beta = np.zeros(len(weights))

    def train(trainer: Trainer, _: int) -> Outcome:
        trainer.load(rows)
        outcome = trainer.solve(problem, tol, None if start is None else start[rows])
        beta[rows] = trainer.alpha[0]
        # Rows on the boundary must count as inliers, whatever the rounding, for nu to bound the
        # share of outliers. This moves the intercept by less than tol.
        errors = trainer.auditor.rate * matrix.error_scale[rows] + 64 * outcome.noise
        slopes = trainer.product + problem.linear - np.minimum(errors, tol / 10)
        lowest = slopes.min(where=trainer.alpha[0] < weight, initial=math.inf)
        return outcome._replace(intercept=max(outcome.intercept, -lowest))

    return beta, train_all(train, 1, len(rows), matrix, settings, monitor)[0]
