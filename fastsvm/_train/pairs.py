"""The rows of each pair of classes, and the way from their solutions to `dual_coef`."""

import numpy as np
from numpy.typing import NDArray

from fastsvm._runtime.arrays import Floats, Indices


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
