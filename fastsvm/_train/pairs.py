"""Classification by one machine for each pair of classes.

`dual_coef` has LIBSVM's layout: a support vector of class c has one entry for each other class
o, in row o if o < c and in row o - 1 otherwise. A pair's first class is the positive one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsvm._dual.batches import Batch, Solved, group
from fastsvm._dual.trainer import Outcome, Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.pairwise import fit_sigmoids
from fastsvm._model.probability import N_FOLDS
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.formulations import DualProblem
from fastsvm._train.schedule import train_all
from fastsvm._train.shared_matrix import shared_by_pairs


class Classifier(NamedTuple):
    support: Indices
    n_support: Indices
    dual_coef: Floats
    outcomes: Outcome
    factors: Floats  # What each pair's solution was multiplied by, to put its margin at +-1.
    sigmoids: Floats  # Platt's A and B for each pair, or empty.


def largest_nu(labels: Indices, weights: Floats) -> float:
    """Each class of a pair must be able to hold half of nu times the pair's weight."""
    totals = np.bincount(labels, weights)
    smallest, largest = totals[totals > 0].min(), totals.max()
    return float(2 * smallest / (smallest + largest)) * (1 + 1e-12)  # Allow for rounding.


class Pairs:
    """The rows of each pair of classes. A pair is `live` if both classes have weight."""

    def __init__(self, labels: Indices, n_classes: int, weights: Floats) -> None:
        by_class = np.argsort(labels, kind="stable")
        self.labels, self.by_class = labels, by_class[weights[by_class] > 0]
        self.counts = np.bincount(labels[self.by_class], minlength=n_classes)
        self.class_ends = self.counts.cumsum()
        self.classes = np.array((np.arange(n_classes)[:, None] < np.arange(n_classes)).nonzero()).T
        self.pair_counts = self.counts[self.classes]
        self.live = self.pair_counts.min(axis=1).nonzero()[0]
        self.sizes = self.pair_counts[self.live].sum(axis=1)

    def default_outcomes(self) -> Floats:
        """Those of the pairs that are not live: a class with no weight loses."""
        outcomes = np.zeros((len(Outcome._fields), len(self.classes)))
        outcomes[0] = np.sign(self.pair_counts[:, 0] - self.pair_counts[:, 1])
        return outcomes

    def members(self, chosen: Indices) -> tuple[Indices, Indices, NDArray[np.bool_], Indices]:
        """These pairs' rows, end to end; where each pair starts; and for each row, whether it is
        positive and its place in `dual_coef`."""
        classes = self.classes[chosen]
        lengths = self.counts[classes].ravel()
        ends = lengths.cumsum()
        shifts = (self.class_ends[classes].ravel() - ends).repeat(lengths)
        own, other = classes.ravel().repeat(lengths), classes[:, ::-1].ravel().repeat(lengths)
        positive = own < other
        starts = np.concatenate([[0], ends[1::2]])
        return self.by_class[np.arange(ends[-1]) + shifts], starts, positive, other - positive

    def assemble(
        self, results: list[tuple[Indices, Indices, Floats]]
    ) -> tuple[Indices, Indices, Floats]:
        """`support`, `n_support` and `dual_coef`, from support vectors with their places and
        coefficients. Any leading axes of the coefficients are kept."""
        column_of = np.zeros(len(self.labels), dtype=np.intp)
        for rows, _, _ in results:
            column_of[rows] = 1
        support = self.by_class[column_of[self.by_class] > 0]
        column_of[support] = np.arange(len(support))
        dual_coef = np.zeros((*results[0][2].shape[:-1], len(self.counts) - 1, len(support)))
        for rows, places, beta in results:
            dual_coef[..., places, column_of[rows]] = beta
        return support, np.bincount(self.labels[support], minlength=len(self.counts)), dual_coef


def fit_pairs(
    matrix: KernelMatrix,
    labels: Indices,
    n_classes: int,
    settings: Settings,
    monitor: Monitor,
    weights: Floats,
    C: float | Floats,
    nu: float | None,
    folds: Indices | None = None,
    start: Floats | None = None,
) -> Classifier:
    """Train C-SVC, with one C or one for each pair, or nu-SVC if `nu` is given and C is 1.

    `start` is a `dual_coef` over all the rows.
    """
    pairs = Pairs(labels, n_classes, weights)
    matrix.layout, sizes = pairs.by_class, pairs.sizes
    batches = group(sizes)
    hard = isinstance(C, float) and math.isinf(C)

    outcomes = pairs.default_outcomes()
    factors = np.ones(len(pairs.classes))
    sigmoids = np.zeros((2, 0 if folds is None else len(pairs.classes)))

    def train(trainer: Trainer, task: int) -> tuple[Indices, Indices, Floats]:
        """Return the support vectors of a batch of pairs, and their places and coefficients."""
        chosen, size = pairs.live[batches[task]], sizes[batches[task]]
        rows, starts, positive, places = pairs.members(chosen)
        if isinstance(C, float):
            limit = formulations.costs(C, weights[rows])
        else:
            limit = C[chosen].repeat(size) * weights[rows]

        def formulate(limit: Floats) -> DualProblem:
            if nu is None:
                return formulations.c_svc(positive, limit)
            return formulations.nu_svc(positive, limit, nu, starts[:-1])

        def decision_values(solved: Solved) -> Floats:
            values = solved.product + Outcome(*solved.outcomes).intercept.repeat(size)
            return values if nu is None else values * _margin_factors(solved).repeat(size)

        batch = Batch(trainer, rows, starts)
        full = batch.solve(
            formulate(limit), None, None if start is None else start[places, rows], hard
        )
        if folds is not None:
            # Each fold starts from the full solution. Its held-out rows stay in the problem, with
            # bounds of zero, so their products give their decision values.
            values, fold_of = decision_values(full), folds[rows]
            stops = Outcome(*full.outcomes).stop
            for fold in range(N_FOLDS):
                held_out = fold_of == fold
                partial = batch.solve(formulate(limit * ~held_out), full.alpha, None, hard)
                np.copyto(values, decision_values(partial), where=held_out)
                np.maximum(stops, Outcome(*partial.outcomes).stop, out=stops)
            sigmoids[:, chosen] = fit_sigmoids(values, positive, starts)
        beta = full.alpha[0] - full.alpha[1]
        outcomes[:, chosen] = full.outcomes
        if nu is not None:
            factors[chosen] = _margin_factors(full)
            beta *= factors[chosen].repeat(size)
        used = beta.nonzero()[0]
        return rows[used], places[used], beta[used]

    matrix, settings = shared_by_pairs(matrix, n_classes, settings, monitor)
    results = train_all(train, len(batches), int(sizes.max()), matrix, settings, monitor)
    support, n_support, dual_coef = pairs.assemble(results)
    found = Outcome(*outcomes)
    found = found._replace(
        intercept=found.intercept * factors, squared_norm=found.squared_norm * factors**2
    )
    return Classifier(support, n_support, dual_coef, found, factors, sigmoids)


def _margin_factors(solved: Solved) -> Floats:
    """nu-SVC finds its margin at +-width. Dividing by that gives the equivalent C-SVC.

    An indefinite kernel can put the classes on the wrong sides, which the sign turns round.
    """
    found = Outcome(*solved.outcomes)
    return 1 / np.where(np.abs(found.width) > found.noise, found.width, 1)


def pair_index(first: Indices, second: Indices, n_classes: int) -> Indices:
    """The position of the pair of two different classes, given in either order."""
    i, j = np.minimum(first, second), np.maximum(first, second)
    return i * (2 * n_classes - i - 3) // 2 + j - 1


def pair_weights(dual_coef: Floats, n_support: Indices) -> Any:
    """`dual_coef` as a CSR matrix with a row for each support vector and a column for each pair."""
    k = len(n_support)
    vectors, rows = np.nonzero(dual_coef.T)
    own = np.repeat(np.arange(k), n_support)[vectors]
    starts = np.searchsorted(vectors, np.arange(dual_coef.shape[1] + 1))
    return sp.csr_array(
        (dual_coef[rows, vectors], pair_index(own, rows + (rows >= own), k), starts),
        shape=(dual_coef.shape[1], k * (k - 1) // 2),
    )
