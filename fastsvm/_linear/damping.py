"""Larger steps for dual descent on sparse rows, by holding back the weights of common columns.

A step is as short as its row is long, and most of a text's length lies in the constant column and
a few common words. Many rows bear on those weights, so they can afford to follow slowly. A sweep
therefore works with  centre + share * (dual weights - centre),  and then moves the centre there.
This is the proximal point method on the primal, with a diagonal metric and one sweep for each
subproblem. It has the same fixed point, where the weights and the dual weights agree.
"""

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Problem, inner
from fastsvm._runtime.arrays import Floats

# A column's share leaves it this many rows' worth of curvature. Below about 10, sweeps oscillate.
_ROWS_PER_COLUMN = 30.0
# The shares are set again when the number of rows that move has changed by this factor.
_DRIFT = 1.6


class Damping:
    def __init__(self, problem: Problem, dual_weights: Floats) -> None:
        self.problem, self.rows = problem, problem.rows
        self.norms = self.rows.squared_norms()[problem.index]
        self.steps = loops.Steps(self.rows, self.norms)
        self.columns, self.shares = np.arange(0), np.ones(0)
        self.centre, self.n_moved = dual_weights[:, :0], 0

    def primal_weights(self, dual_weights: Floats) -> Floats:
        weights = dual_weights.copy()
        weights[:, self.columns] = self.centre
        return weights

    def lag(self, dual_weights: Floats) -> float:
        """The duality gap's term for the difference between the two."""
        difference = dual_weights.take(self.columns, axis=1) - self.centre
        return inner(difference, difference) / 2

    def hold(self, weights: Floats) -> None:
        """From the dual weights to those that a sweep works with."""
        if len(self.columns):
            free = weights.take(self.columns, axis=1)
            weights[:, self.columns] = self.centre + self.shares * (free - self.centre)

    def release(self, weights: Floats) -> None:
        """Back again, after the sweep, and move the centre."""
        if len(self.columns):
            held = weights.take(self.columns, axis=1)
            weights[:, self.columns] = self.centre + (held - self.centre) / self.shares
            self.centre = held

    def adapt(self, terms: loops.Terms, dual_weights: Floats, n_moved: int) -> None:
        """Set the shares from the free rows, if their number has changed much."""
        if not self.rows.sparse or self.n_moved / _DRIFT <= n_moved <= self.n_moved * _DRIFT:
            return
        problem, self.n_moved = self.problem, n_moved
        zone = problem.loss.zone(terms.target, terms.alpha)
        stiffness = self.norms[zone] + problem.loss.curvature / terms.cost[zone]
        # With several outputs, a row bears on about two of them.
        presence = min(2 / len(dual_weights), 1) / np.maximum(stiffness, 1e-300)
        curvature = loops.gram_diagonal(self.rows, terms.index[zone], presence)
        weights = self.primal_weights(dual_weights)
        self.columns = np.flatnonzero(curvature > _ROWS_PER_COLUMN)
        self.centre = weights.take(self.columns, axis=1)
        shares = np.ones(self.rows.width, np.float32)
        shares[self.columns] = _ROWS_PER_COLUMN / curvature[self.columns]
        self.shares = shares[self.columns].astype(np.float64)
        self.norms = loops.damped_norms(self.rows, terms.index, shares)
        self.steps = loops.Steps(self.rows, self.norms, shares if len(self.columns) else None)
