"""Training one machine on a stack of folds, which are all weightings of the same rows.

Small problems are laid end to end and solved in one call. Large ones go in turn, each from a
neighbour's solution and on its cached rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsvm._dual.batches import Batch
from fastsvm._dual.outcome import OUTCOME
from fastsvm._dual.problem import DualProblem, Outcomes
from fastsvm._dual.trainer import Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.classification import margin_factors
from fastsvm._train.platt import are_sharp
from fastsvm._train.schedule import train_all
from fastsvm._train.task import Task

# A larger problem gains more from float32 and a neighbour's cached rows than Python costs it.
_LARGEST_IN_ONE_CALL = 512
# From this many folds on, a fit on all their rows saves them more than it costs.
_ANCHORED_FOLDS = 8


class Stacked(NamedTuple):
    """The axes are folds, outputs (pairs of classes, or one target) and rows."""

    betas: Floats
    outcomes: Outcomes
    is_sharp: NDArray[np.bool_]  # Whether other folds may start from this solution.


def fit_stack(
    matrix: KernelMatrix, task: Task, settings: Settings, monitor: Monitor, *, stride: int
) -> Stacked:
    """Classify or regress. The task's `weights` and `targets` have a row for each fold.

    Row r of fold f is sample `f * stride + r` of the matrix. With a stride of 0 they share one K.
    If a large problem stalls, the others probably would too, and this raises ValueError.
    """
    problems = _Problems(task, stride)

    def train(trainer: Trainer, _: int) -> Stacked:
        if not problems.are_neighbours or len(task.weights) < _ANCHORED_FOLDS:
            return problems.solve(trainer)
        union = task._replace(weights=task.weights.max(axis=0)[None], targets=task.targets[:1])
        return problems.solve(trainer, _Problems(union, stride).solve(trainer), union.weights[0])

    largest = int(problems.members.any(axis=0).sum(axis=1).max())
    [found] = train_all(train, 1, largest, matrix, settings, monitor)
    if task.machine == "regressor" and task.nu is not None:
        cost = formulations.costs(task.first_C, task.weights)
        if formulations.budget_cancels(found.betas[:, 0], cost, task.nu).any():
            raise ValueError("The folds need `fit_outputs`, which can do without the tube.")
    found.outcomes["intercept"] += problems.offset
    if task.machine == "classifier" and task.nu is not None:
        factors = margin_factors(found.outcomes)
        found.betas[:] *= factors[:, :, None]
        found.outcomes["intercept"] *= factors
    return found


class _Problems:
    def __init__(self, task: Task, stride: int) -> None:
        self.task, self.stride, self.offset = task, stride, 0.0
        self.are_neighbours = bool((task.targets == task.targets[0]).all())
        self.members = np.ones((len(task.weights), 1, task.weights.shape[1]), bool)
        if task.machine == "classifier":
            self.first, second = np.triu_indices(task.n_classes, 1)
            labels = task.targets[:, None]
            self.members = (labels == self.first[:, None]) | (labels == second[:, None])
        else:
            self.offset = formulations.target_offset(task.targets[0])

    def solve(
        self, trainer: Trainer, anchor: Stacked | None = None, anchor_weights: Floats | None = None
    ) -> Stacked:
        """Each problem starts from the `anchor`, the solution for weights that cover all folds."""
        shape = self.members.shape
        found = Stacked(np.zeros(shape), np.zeros(shape[:2], OUTCOME), np.zeros(shape[:2], bool))
        members = self.members & (self.task.weights > 0)[:, None]
        if anchor is not None and anchor_weights is not None:
            anchor.betas[~anchor.is_sharp] = 0
            kept = self._keep_their_optimum(anchor, anchor_weights) & anchor.is_sharp
            np.copyto(found.betas, anchor.betas, where=kept[:, :, None])
            np.copyto(found.outcomes, anchor.outcomes, where=kept)
            members &= ~kept[:, :, None]
        sizes = members.sum(axis=2)
        if sizes.max() > _LARGEST_IN_ONE_CALL:
            for output in range(shape[1]):
                near = None if anchor is None else anchor.betas[0, output]
                self._solve_in_turn(trainer, output, members[:, output], near, found)
        elif sizes.any():
            folds, outputs, rows = members.nonzero()
            starts = np.concatenate([[0], sizes[sizes > 0].cumsum()])
            solved = Batch(trainer, folds * self.stride + rows, starts).solve(
                self._pose(folds, outputs, rows, starts),
                np.ones(1),
                near=None if anchor is None else anchor.betas[0, outputs, rows],
            )
            found.betas[members], found.outcomes[sizes > 0] = solved.betas[0], solved.outcomes[0]
            found.is_sharp[sizes > 0] = are_sharp(solved, starts)
        return found

    def _keep_their_optimum(self, anchor: Stacked, weights: Floats) -> NDArray[np.bool_]:
        """The problems that differ from the anchor's only by rows that are no support vectors.

        Without a free variable, those rows would still have a say in the intercept.
        """
        task, [betas] = self.task, anchor.betas
        if self.stride or task.nu is not None:  # Then K, or the sums, change with every row.
            return np.zeros(self.members.shape[:2], bool)
        bounds = formulations.costs(task.first_C, weights)
        has_free = ((np.abs(betas) > 1e-6 * bounds) & (np.abs(betas) < (1 - 1e-6) * bounds)).any(1)
        changed = self.members & (task.weights != weights)[:, None]
        return ~(changed & ((betas != 0) | ~has_free[:, None])).any(axis=2)

    def _solve_in_turn(
        self,
        trainer: Trainer,
        output: int,
        members: NDArray[np.bool_],
        anchor: Floats | None,
        found: Stacked,
    ) -> None:
        """Without an anchor, each fold starts from the one before it."""
        batch, near = None, anchor
        for fold in np.flatnonzero(members.any(axis=1)).tolist():
            if batch is None or self.stride or not self.are_neighbours:
                # Held-out rows stay in, with bounds of zero, if that keeps the cache good.
                shares_rows = self.are_neighbours and not self.stride
                rows = np.flatnonzero(members.any(axis=0) if shares_rows else members[fold])
                batch = Batch(trainer, fold * self.stride + rows)
            problem = self._pose(fold, output, rows, batch.starts)
            solved = batch.solve(problem, np.ones(1), near=None if near is None else near[rows])
            if solved.outcomes["stop"].any():
                raise ValueError("A fold of the stack did not converge.")
            found.betas[fold, output, rows] = solved.betas[0]
            found.outcomes[fold, output] = solved.outcomes[0, 0]
            if anchor is None and self.are_neighbours:
                [found.is_sharp[fold, output]] = are_sharp(solved, batch.starts)
                near = found.betas[fold, output] if found.is_sharp[fold, output] else None

    def _pose(
        self, folds: Indices | int, outputs: Indices | int, rows: Indices, starts: Indices
    ) -> DualProblem:
        task = self.task
        limit = formulations.costs(task.first_C, task.weights[folds, rows])
        targets = task.targets[folds, rows]
        if task.machine == "regressor":
            if task.nu is None:
                return formulations.epsilon_svr(targets - self.offset, limit, task.epsilon)
            return formulations.nu_svr(targets - self.offset, limit, task.nu, starts[:-1])
        return formulations.classification(targets == self.first[outputs], limit, task.nu, starts)
