"""Newton's equations  (I + G / softness) direction = -gradient.

G is the sum of cost_i x_i x_i' over the rows in the quadratic zone. With several outputs, a row's
term acts on the classes of its face, less their mean.
"""

import itertools
import math
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastsvm._linear.cholesky import Cholesky
from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Problem, inner
from fastsvm._runtime.arrays import Floats, Indices

# The largest matrix to factorise. Each problem being solved may hold a few, of 40 MB each.
MAX_FACTORED = 2200
# Work is counted in CPU cycles. A plain loop takes about one for each entry of X.
FLOPS_PER_CYCLE = 16
# Below this many cycles, building G is quicker than finding out what changed.
_SMALL_GRAM = 18_750
# What Python adds to a step of conjugate gradients.
_CG_OVERHEAD = 3e4
_MIN_FLOAT32_WIDTH = 128
_MIN_CG_STEPS, _MAX_CG_STEPS = 10, 1000

Faces: TypeAlias = NDArray[np.bool_]


def symmetric(upper: Floats) -> Floats:
    return np.ascontiguousarray(np.where(upper, upper, upper.T))


def factorise(rows: loops.DesignMatrix, matrix: Floats, shift: float = 0.0) -> Cholesky:
    return Cholesky(matrix, rows.monitor, rows.n_threads, shift)


def factor_work(size: int) -> float:
    return size**3 / 3 / FLOPS_PER_CYCLE + 2 * size**2 if size <= MAX_FACTORED else math.inf


def gram_work(rows: loops.DesignMatrix, n_rows: float) -> float:
    return n_rows * min(rows.width**2 / FLOPS_PER_CYCLE, 2 * rows.mean_entries**2)


class ZoneGram:
    """The upper triangle of G for one output, updated from the rows that enter and leave."""

    def __init__(self, problem: Problem, dtype: DTypeLike = np.float64) -> None:
        self.rows = problem.rows
        self.matrix = np.zeros((self.rows.width, self.rows.width), dtype)
        self.cost = np.zeros(self.rows.n_rows)
        self.cost[problem.index] = problem.cost
        self.zone, self.n_removed = problem.index[:0], 0

    def over(self, zone: Indices) -> Floats:
        if len(zone) * self.matrix.size / FLOPS_PER_CYCLE > _SMALL_GRAM:
            members, then = np.zeros((2, self.rows.n_rows), dtype=bool)
            members[zone] = then[self.zone] = True
            leaving, entering = np.flatnonzero(then > members), np.flatnonzero(members > then)
            self.n_removed += len(leaving)
            # Each removal leaves its rounding error behind, hence the second test.
            if len(leaving) + len(entering) < len(zone) and self.n_removed < 10 * len(zone):
                self._change(entering, leaving)
                self.zone = zone
                return self.matrix
        self.matrix.fill(0.0)
        self._change(zone, zone[:0])
        self.zone, self.n_removed = zone, 0
        return self.matrix

    def _change(self, entering: Indices, leaving: Indices) -> None:
        loops.add_to_gram(self.rows, entering, self.cost[entering], 1.0, self.matrix)
        if len(leaving):
            loops.add_to_gram(self.rows, leaving, self.cost[leaving], -1.0, self.matrix)


class NewtonSystem:
    """Uses conjugate gradients for as long as they take less work than a factorisation."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rows = problem, problem.rows
        self.n_outputs = problem.target.shape[1]
        self.factor_work = factor_work(self.n_outputs * self.rows.width)
        most_work = self.factor_work + gram_work(self.rows, len(problem.index))
        self.iterative = most_work > _MIN_CG_STEPS * _CG_OVERHEAD
        self.gram: ZoneGram | None = None
        self.step_work, self.n_cg_steps = 0.0, 0  # What the last direction cost.

    def direction(
        self, terms: loops.Terms, alpha: Floats, gradient: Floats, softness: float
    ) -> Floats:
        """Solve the equations for the zone that `alpha` has."""
        zone = self.problem.loss.zone(terms.target, alpha)
        index = terms.index[zone]
        faces = alpha[zone] < terms.target[zone] if self.n_outputs > 1 else None
        if self.iterative and (budget := self._cg_budget(len(zone))):
            max_steps, product_work = budget
            cost = terms.cost[zone] / softness
            direction, n_steps = self._iterate(index, cost, faces, gradient, max_steps)
            self.step_work, self.n_cg_steps = n_steps * product_work, n_steps
            if n_steps < max_steps or self.factor_work == math.inf:
                return direction
            self.iterative = False
        if faces is None:
            self.gram = self.gram or ZoneGram(self.problem, self._gram_dtype())
            matrix = self.gram.over(index)
        else:
            matrix = self._joint_gram(index, terms.cost[zone], faces)
        self.step_work, self.n_cg_steps = self.factor_work, 0
        return factorise(self.rows, matrix, softness).solve(-softness * gradient)

    def _cg_budget(self, n_rows: int) -> tuple[int, float] | None:
        """The steps that cost as much as a factorisation, and the work of one. None if too few."""
        size = self.n_outputs * self.rows.width
        product_work = 2 * n_rows * self.rows.mean_entries + 8 * size + _CG_OVERHEAD
        # Most of G carries over from one step to the next.
        n_steps = (self.factor_work + gram_work(self.rows, n_rows) / 4) / product_work
        return (int(min(n_steps, _MAX_CG_STEPS)), product_work) if n_steps > _MIN_CG_STEPS else None

    def _gram_dtype(self) -> DTypeLike:
        """float32 if that is faster and G's error is small beside the least eigenvalue.

        The gradient stays exact, so the error can slow the steps but not move the optimum.
        """
        problem = self.problem
        if self.rows.width < _MIN_FLOAT32_WIDTH:
            return np.float64
        trace = inner(problem.cost, self.rows.squared_norms()[problem.index])
        return np.float32 if 2e-7 * trace < problem.loss.curvature else np.float64

    def _joint_gram(self, index: Indices, cost: Floats, faces: Faces) -> Floats:
        """Each pair of classes on a face adds a term in the difference of their weights."""
        k, width = self.n_outputs, self.rows.width
        members = np.ascontiguousarray(faces.T)
        cost = cost / members.sum(axis=0)
        blocks = np.zeros((k, width, k, width))
        for p, q in itertools.combinations(range(k), 2):
            shared = np.flatnonzero(members[p] & members[q])
            if len(shared):
                block = np.zeros((width, width))
                loops.add_to_gram(self.rows, index[shared], cost[shared], 1.0, block)
                blocks[p, :, p] += block
                blocks[q, :, q] += block
                blocks[p, :, q] = -symmetric(block)
        # G is flat along a change common to all classes, where rounding would swamp the identity.
        # No gradient points that way, so any curvature there leaves the direction the same.
        features = np.arange(width)
        blocks[:, features, :, features] += np.einsum("pjpj->j", blocks)[:, None, None] / k**2
        return blocks.reshape(k * width, k * width)

    def _iterate(
        self, index: Indices, cost: Floats, faces: Faces | None, gradient: Floats, max_steps: int
    ) -> tuple[Floats, int]:
        """Conjugate gradients, with the preconditioner of Hsia, Chiang and Lin (2018)."""
        scale = 1 / (1 + 0.01 * loops.gram_diagonal(self.rows, index, cost) / self.n_outputs)
        direction, residual = np.zeros(gradient.shape), -gradient
        search = residual * scale
        size = first_size = inner(residual, search)
        decrease = 0.0
        for n_steps in range(max_steps):
            # A stiff direction can make up most of the residual but little of the decrease. No
            # eigenvalue is below 1, so the second test bounds the decrease that is still to come.
            if not size > 0.01 * first_size and not inner(residual, residual) > 3 * decrease:
                return direction, n_steps
            product = loops.gram_product(self.rows, index, cost, faces, search)
            product += search
            step = size / inner(search, product)
            decrease += step * size
            direction += step * search
            residual -= step * product
            scaled = residual * scale
            size, previous = inner(residual, scaled), size
            search *= size / previous
            search += scaled
        return direction, max_steps
