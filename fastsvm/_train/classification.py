"""Classification by one machine for each pair of classes."""

import math

import numpy as np

from fastsvm._dual.batches import Batch, group
from fastsvm._dual.outcome import OUTCOME
from fastsvm._dual.problem import Outcomes, Solved
from fastsvm._dual.trainer import Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.model import KernelModel
from fastsvm._model.pairs import MAX_CLASSES
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.pairs import Pairs
from fastsvm._train.platt import calibrate
from fastsvm._train.schedule import train_all
from fastsvm._train.shared_matrix import shared_by_pairs
from fastsvm._train.task import Task

_ONE_CLASS = "all samples with positive weights belong to the same class"


def largest_nu(labels: Indices, weights: Floats) -> float:
    """Each class of a pair must be able to hold half of nu times the pair's weight."""
    totals = np.bincount(labels, weights)
    smallest, largest = totals[totals > 0].min(), totals.max()
    return float(2 * smallest / (smallest + largest)) * (1 + 1e-12)  # Allow for rounding.


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes} classes, and one machine for each pair of more than "
            f"{MAX_CLASSES} would not fit in memory. If y is a quantity, use SVR; "
            "if these are classes, use LinearSVC."
        )


def check_class_weights(
    labels: Indices,
    weights: Floats,
    row_weights: Floats,
    nu: float | None,
    advice: str = "Lower nu, or use class_weight='balanced'.",
) -> None:
    """`weights` are `row_weights` times the weights of the classes."""
    if np.count_nonzero(np.bincount(labels, weights)) < 2:
        problem = "Invalid input -" if nu is None else "The specified nu is infeasible:"
        raise ValueError(f"{problem} {_ONE_CLASS}.")
    if nu is None:
        return
    limit = max(largest_nu(labels, weights), largest_nu(labels, row_weights))
    if nu > limit:
        digits = 3 - math.floor(math.log10(limit))  # Round down, so that the advice works.
        raise ValueError(
            f"The specified nu is infeasible: got {nu}, but with classes of these "
            f"weights it can be at most {math.floor(limit * 10**digits) / 10**digits}. " + advice
        )


def fit_classifiers(
    matrix: KernelMatrix, task: Task, settings: Settings, monitor: Monitor
) -> list[KernelModel]:
    if task.nu is None or task.nu <= largest_nu(task.targets, task.weights):
        return _fit_pairs(matrix, task, settings, monitor)
    # Class weights alone put nu out of reach. Without them, nu gives a C for them to multiply.
    unweighted = task._replace(weights=task.row_weights, folds=None, start=None)
    [model] = _fit_pairs(matrix, unweighted, settings, monitor)
    return _fit_pairs(matrix, task._replace(nu=None), settings, monitor, np.abs(model.factors))


def _fit_pairs(
    matrix: KernelMatrix,
    task: Task,
    settings: Settings,
    monitor: Monitor,
    pair_Cs: Floats | None = None,
) -> list[KernelModel]:
    pairs, Cs = Pairs(task.targets, task.n_classes, task.weights), np.array(task.Cs)
    batches, hard = group(pairs.sizes, alone=len(Cs) > 1), math.isinf(task.first_C)
    outcomes = np.zeros((len(Cs), len(pairs.classes)), OUTCOME)
    outcomes["intercept"] = np.sign(np.subtract(*pairs.pair_counts.T))  # No weight, no wins.
    factors = np.ones(len(pairs.classes))
    sigmoids = None if task.folds is None else np.zeros((len(Cs), 2, len(pairs.classes)))

    def train(trainer: Trainer, index: int) -> tuple[Indices, Indices, Floats]:
        """Return the support vectors of a batch of pairs, and their places and coefficients."""
        chosen, sizes = pairs.live[batches[index]], pairs.sizes[batches[index]]
        rows, starts, positive, places = pairs.members(chosen)
        limit = formulations.costs(task.first_C, task.weights[rows])
        if pair_Cs is not None:
            limit *= pair_Cs[chosen].repeat(sizes)
        batch = Batch(trainer, rows, starts)

        def solve(limit: Floats, near: Floats | None, start: Floats | None) -> Solved:
            problem = formulations.classification(positive, limit, task.nu, starts)
            return batch.solve(problem, Cs, near=near, start=start, hard=hard)

        def decision_values(solved: Solved) -> Floats:
            values = solved.products + solved.outcomes["intercept"].repeat(sizes, axis=1)
            return (
                values
                if task.nu is None
                else values * margin_factors(solved.outcomes[0]).repeat(sizes)
            )

        def refit(shares: Floats) -> Floats:
            """Held-out rows stay in the problem with bounds of zero, and so get decision values."""
            partial = solve(limit * shares, full.betas[0], None)
            np.maximum(full.outcomes["stop"], partial.outcomes["stop"], out=full.outcomes["stop"])
            return decision_values(partial)

        full = solve(limit, None, None if task.start is None else task.start[places, rows])
        if task.folds is not None and sigmoids is not None:
            values = decision_values(full)
            sigmoids[..., chosen] = calibrate(task.folds, rows, positive, starts, values, refit)
        outcomes[:, chosen], betas = full.outcomes, full.betas
        if task.nu is not None:
            factors[chosen] = margin_factors(full.outcomes[0])
            betas *= factors[chosen].repeat(sizes)
        used = np.flatnonzero(betas.any(axis=0))
        return rows[used], places[used], betas[:, used]

    matrix = matrix.restricted(pairs.by_class)
    if len(Cs) == 1:
        matrix, settings = shared_by_pairs(matrix, pairs, settings, monitor)
    largest = int(pairs.sizes.max())
    results = train_all(
        train, len(batches), largest, matrix, settings, monitor, for_paths=len(Cs) > 1
    )
    support, n_support, dual_coef = pairs.assemble(results)
    if task.nu is not None:
        outcomes["intercept"] *= factors
        outcomes["squared_norm"] *= factors**2
    return [
        KernelModel(
            support,
            n_support,
            dual_coef[step],
            outcomes["intercept"][step].copy(),
            sigmoids=None if sigmoids is None else sigmoids[step],
            has_weight=pairs.counts > 0,
            outcomes=outcomes[step],
            factors=factors,
        )
        for step in range(len(Cs))
    ]


def margin_factors(found: Outcomes) -> Floats:
    """nu-SVC finds its margin at +-width. Dividing by that gives the equivalent C-SVC.

    An indefinite kernel can put the classes on the wrong sides, which the sign turns round.
    """
    return 1 / np.where(np.abs(found["width"]) > found["noise"], found["width"], 1)
