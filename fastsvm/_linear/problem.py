"""The problem that the l2-penalised solvers share, and its certificate.

    primal   |w|^2 / 2 + sum_i cost_i loss(r_i),    r_i = target_i - w.x_i
    loss(r)  the maximum over feasible alpha of  alpha.r - epsilon |alpha| - curvature alpha^2 / 2

The losses differ only in `epsilon`, `curvature` and the feasible set. Any w and feasible alpha
have the duality gap  |w - dual_weights|^2 / 2 + loss_gap.  The dual weights are
sum_i cost_i alpha_i x_i, and the loss gap is the weighted sum of what each alpha_i lacks of that
maximum. No term of either part is negative, so a small gap is computed without cancellation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self, TypedDict

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats, Indices

inner = loops.inner
# The cost of one turn of descent's loop in Python, in cycles.
SWEEP_OVERHEAD = 2e4


class Sweep(TypedDict):
    n_kept: int
    n_moved: int
    loss_gap: float
    gain: float
    squared_moves: float


class Loss(Protocol):
    @property
    def curvature(self) -> float: ...

    def feasible(self, target: Floats, alpha: Floats) -> Floats:
        """The nearest feasible alpha."""

    def best_alphas(
        self, terms: loops.Terms, mu: float, move: Floats, step: float, out: Floats
    ) -> float:
        """Write the best alpha for scores + step * move, under the penalty mu |alpha - centre|^2/2.

        Return how much that raises the derivative of the smoothed loss along `move`.
        """

    def dual_sum(self, terms: loops.Terms) -> float:
        """The dual objective, without its term -|dual_weights|^2 / 2."""

    def measure(self, terms: loops.Terms) -> tuple[float, float]:
        """The weighted sums of loss and of loss gap."""

    def kink_distance(self, terms: loops.Terms) -> Floats:
        """How far each score can move before its alpha should. Not positive if alpha is free."""

    def zone(self, target: Floats, alpha: Floats) -> Indices:
        """The positions of the free alphas, where the smoothed loss is quadratic."""

    def edges(self, terms: loops.Terms, drift: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """For rows in the zone: a direction for each alpha, as like its `drift` as may be, the
        dual's slope along it, and how far back and ahead the dual stays smooth."""

    def sweep(
        self, steps: loops.Steps, terms: loops.Terms, order: Indices, weights: Floats, band: float
    ) -> Sweep:
        """Maximise the dual over each row in turn, dropping those over `band` from a kink."""


@dataclass(frozen=True)
class Problem:
    rows: loops.DesignMatrix
    loss: Loss
    index: Indices  # The rows that count.
    cost: Floats  # Positive, one for each of them.
    target: Floats  # The same, with a column per output.

    @classmethod
    def posed(cls, rows: Any, loss: Loss, target: Floats, cost: Floats) -> Self:
        """The problem on the rows that have a cost."""
        index = np.flatnonzero(cost > 0)
        if len(index) < len(cost):
            target, cost = target[index], cost[index]
        return cls(rows, loss, index, cost, np.ascontiguousarray(target))

    @property
    def target_size(self) -> float:
        return float(np.abs(self.target).sum()) / len(self.index)

    @property
    def pass_work(self) -> float:
        """The cycles that coordinate descent takes to visit every row."""
        return len(self.index) * (2 * self.rows.mean_entries + 60) + SWEEP_OVERHEAD

    def terms(self, alpha: Floats | None = None) -> loops.Terms:
        """Terms with the residuals of zero weights."""
        residual, centre = self.target.copy(), np.zeros(self.target.shape)
        alpha = np.zeros(centre.shape) if alpha is None else alpha
        return loops.Terms(self.index, self.cost, self.target, residual, centre, alpha)

    def score(self, terms: loops.Terms, weights: Floats) -> None:
        """Compute the residuals afresh."""
        scores = self.rows.multiply(terms.index, weights) if weights.any() else 0.0
        np.subtract(terms.target, scores, out=terms.residual)

    def set_best_alphas(self, terms: loops.Terms, mu: float) -> None:
        self.loss.best_alphas(terms, mu, terms.residual, 0.0, terms.alpha)

    def dual_weights(self, terms: loops.Terms) -> Floats:
        return self.rows.combine(terms.index, terms.cost[:, None] * terms.alpha)

    def accept(self, terms: loops.Terms, alpha: Floats, dual_weights: Floats) -> None:
        """Replace alpha, and keep the dual weights up to date."""
        terms.accept(self.rows, alpha, dual_weights)

    def scorer(self, index: Indices) -> Callable[[Floats], Floats]:
        """From weights to the scores of a few rows that are needed again and again."""
        return partial(self.rows.multiply, index)

    def certificate(
        self, terms: loops.Terms, weights: Floats, dual_weights: Floats
    ) -> tuple[float, float]:
        """The objective and the duality gap."""
        total_loss, loss_gap = self.loss.measure(terms)
        gradient = weights - dual_weights
        return inner(weights, weights) / 2 + total_loss, inner(gradient, gradient) / 2 + loss_gap

    def certify(
        self, terms: loops.Terms, weights: Floats, dual_weights: Floats, tracker: Tracker
    ) -> bool:
        """Show the tracker a point, with the terms of every row. Return whether to stop."""
        objective, gap = self.certificate(terms, weights, dual_weights)
        tracker.set_goal(objective, gap, partial(self.loss_saved, terms))
        return tracker.certify(weights, objective, gap)

    def loss_saved(self, terms: loops.Terms) -> float:
        """How much more the loss would be if every row got the mean score."""
        mean = self.cost @ (self.target - terms.residual) / self.cost.sum()
        residual = self.target - mean
        level = loops.Terms(self.index, self.cost, self.target, residual, terms.centre, terms.alpha)
        return self.loss.measure(level)[0] - self.loss.measure(terms)[0]
