"""Raw features kept between passes, for the rows that the solver keeps coming back to."""

import numpy as np
from numpy.typing import NDArray

from fastsvm._runtime.arrays import Indices

# A Newton step makes three passes. A row that none of this many has asked for may be replaced.
_PATIENCE = 4


class FeatureCache:
    def __init__(self, n_rows: int, width: int, n_bytes: float) -> None:
        n_slots = int(min(n_rows, n_bytes / (8 * width)))
        self.values = np.empty((n_slots, width))
        self.slot = np.full(n_rows, -1, dtype=np.intp)
        self.owner = np.full(n_slots, -1, dtype=np.intp)
        self.last_used = np.full(n_slots, -_PATIENCE)
        self.clock, self.holds_everything = 0, n_slots == n_rows

    def admit(self, rows: Indices) -> NDArray[np.bool_]:
        """Begin a pass. Return which of its rows got a new slot, which the caller must fill."""
        is_new, slots = np.zeros(len(rows), dtype=bool), self.slot[rows]
        if len(rows) == len(self.slot):  # A pass over everything says nothing of what matters.
            free = np.flatnonzero(self.owner < 0)
        else:
            self.clock += 1
            self.last_used[slots[slots >= 0]] = self.clock
            free = np.flatnonzero(self.last_used <= self.clock - _PATIENCE)
            free = free[np.argsort(self.last_used[free], kind="stable")]
        # Evenly spread, so that every thread's share of a later pass takes about as long.
        missing = np.flatnonzero(slots < 0)
        free = free[: len(missing)]
        chosen = missing[np.arange(len(free)) * len(missing) // max(len(free), 1)]
        evicted = self.owner[free]
        self.slot[evicted[evicted >= 0]] = -1
        self.slot[rows[chosen]], self.owner[free] = free, rows[chosen]
        self.last_used[free], is_new[chosen] = self.clock, True
        return is_new
