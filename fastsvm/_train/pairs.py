"""The rows of each pair of classes, and the way from their solutions to `dual_coef`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._train.members import list_members, list_pairs

_ENTRIES_AT_ONCE = 1 << 20


class Members(NamedTuple):
    """The rows of some pairs, end to end."""

    rows: Indices
    starts: Indices  # Of each pair.
    positive: NDArray[np.bool_]  # Whether a row is of its pair's first class.
    places: Indices  # In a flattened `dual_coef` with a column for each row of `Pairs.by_class`.


class Pairs:
    def __init__(self, labels: Indices, n_classes: int, weights: Floats) -> None:
        # A pair's size is zero unless both its classes have weight.
        self.by_class, self.class_starts, self.classes, self.sizes = list_pairs(
            labels, n_classes, weights
        )
        self.counts = self.class_starts[1:] - self.class_starts[:-1]

    def members(self, chosen: Indices) -> Members:
        return Members(*list_members(self.by_class, self.class_starts, self.classes, chosen))

    def keep_support(self, dual_coef: Floats) -> tuple[Indices, Indices, Floats]:
        """`support`, `n_support` and the columns of `dual_coef` that are in use.

        They are moved up in place, since with many classes a copy would double a fit's memory.
        """
        n_steps, n_lines, n = dual_coef.shape
        lines = dual_coef.reshape(-1, n)
        used = np.logical_or.reduce(lines).nonzero()[0]
        if len(used) < n:
            flat, height = lines.reshape(-1), _ENTRIES_AT_ONCE // n + 1
            for first in range(0, len(lines), height):
                kept = lines[first : first + height].take(used, axis=1).ravel()
                flat[first * len(used) :][: len(kept)] = kept
            del lines, flat
            dual_coef.resize((n_steps, n_lines, len(used)), refcheck=False)
        ends = used.searchsorted(self.class_starts)
        return self.by_class[used], ends[1:] - ends[:-1], dual_coef
