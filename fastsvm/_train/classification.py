"""Classification by one machine for each pair of classes."""

import math

import numpy as np
from numpy.typing import NDArray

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
from fastsvm._train.class_blocks import ClassBlockMatrix, shared_by_pairs
from fastsvm._train.pairs import Pairs
from fastsvm._train.platt import are_sharp, calibrate
from fastsvm._train.schedule import train_all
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
    is_path, n_pairs = len(Cs) > 1, len(pairs.sizes)
    outcomes, factors = np.zeros((len(Cs), n_pairs), OUTCOME), np.ones(n_pairs)
    if np.count_nonzero(pairs.counts) < task.n_classes:  # No weight, no wins.
        outcomes["intercept"] = np.sign(np.subtract(*pairs.counts[pairs.classes].T))
    sigmoids = None if task.folds is None else np.zeros((len(Cs), 2, n_pairs))
    dual_coef = np.zeros((len(Cs), task.n_classes - 1, len(pairs.by_class)))
    start = None if task.start is None else task.start[:, pairs.by_class].ravel()

    def train_batch(trainer: Trainer, chosen: Indices) -> None:
        (rows, starts, positive, places), sizes = pairs.members(chosen), pairs.sizes[chosen]
        limit = formulations.costs(task.first_C, task.weights[rows])
        if pair_Cs is not None:
            limit *= pair_Cs[chosen].repeat(sizes)
        batch, earlier = Batch(trainer, rows, starts), None if start is None else start[places]
        full, found = solve_and_calibrate(batch, task, positive, limit, earlier)
        if sigmoids is not None:
            sigmoids[..., chosen] = found
        outcomes[:, chosen], betas = full.outcomes, full.betas
        if task.nu is not None:
            factors[chosen] = margin_factors(full.outcomes[0])
            betas *= factors[chosen].repeat(sizes)
        dual_coef.reshape(len(Cs), -1)[:, places] = betas

    def train(trainer: Trainer, index: int) -> None:
        if not isinstance(matrix, ClassBlockMatrix):
            return train_batch(trainer, batches[index])
        for chosen in group(matrix.pairs_of_tile(index), pairs.sizes, matrix, alone=is_path):
            train_batch(trainer, chosen)

    def solve_one() -> Outcomes:
        first, second = np.argsort(-pairs.counts, kind="stable")[:2]
        weights = task.weights * ((task.targets == first) | (task.targets == second))
        labels = (task.targets == second).astype(np.intp)
        pair = Task("classifier", weights, labels, task.Cs, task.nu, n_classes=2)
        return _fit_pairs(matrix, pair, settings, Monitor())[0].outcomes[0]

    in_batches = not is_path and pair_Cs is None and start is None and task.first_C < math.inf
    matrix, settings = shared_by_pairs(
        matrix, pairs, settings, monitor, solve_one if in_batches else None
    )
    if isinstance(matrix, ClassBlockMatrix):
        n_tasks = matrix.n_tiles
    else:
        n_tasks = len(batches := group(np.arange(n_pairs), pairs.sizes, matrix, alone=is_path))
    train_all(train, n_tasks, int(pairs.sizes.max()), matrix, settings, monitor, for_paths=is_path)
    support, n_support, dual_coef = pairs.keep_support(dual_coef)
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


def solve_and_calibrate(
    batch: Batch, task: Task, positive: NDArray[np.bool_], limit: Floats, start: Floats | None
) -> tuple[Solved, Floats | None]:
    """Solve a batch of two-class problems, and fit their sigmoids if the task has folds."""
    Cs, starts, hard = np.array(task.Cs), batch.starts, math.isinf(task.first_C)
    problem = formulations.classification(positive, limit, task.nu, starts)
    full = batch.solve(problem, Cs, start=start, hard=hard)
    if task.folds is None:
        return full, None
    sizes = np.diff(starts)
    near = full.betas[0] * are_sharp(full, starts).repeat(sizes) if len(Cs) == 1 else None

    def decision_values(solved: Solved) -> Floats:
        values = solved.products + solved.outcomes["intercept"].repeat(sizes, axis=1)
        if task.nu is not None:
            values *= margin_factors(solved.outcomes[0]).repeat(sizes)
        return values

    def refit(shares: Floats) -> Floats:
        """Held-out rows stay in the problem with bounds of zero, and so get decision values."""
        problem = formulations.classification(positive, limit * shares, task.nu, starts)
        partial = batch.solve(problem, Cs, near=near, hard=hard)
        np.maximum(full.outcomes["stop"], partial.outcomes["stop"], out=full.outcomes["stop"])
        return decision_values(partial)

    return full, calibrate(
        task.folds, batch.samples, positive, starts, decision_values(full), refit
    )


def margin_factors(found: Outcomes) -> Floats:
    """nu-SVC finds its margin at +-width. Dividing by that gives the equivalent C-SVC.

    An indefinite kernel can put the classes on the wrong sides, which the sign turns round.
    """
    return 1 / np.where(np.abs(found["width"]) > found["noise"], found["width"], 1)
