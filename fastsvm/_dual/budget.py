"""When to give a problem up. Work is counted in CPU cycles, so that runs repeat exactly."""

import math

# A fit on up to this many rows may spend this long without progress, and this many times as long
# in all. Its problems share that by the squares of their sizes.
_ROWS, _PATIENCE, _LIMIT = 1000, 3e9, 2
_LEAST_PATIENCE = 1e7
# Besides its patience, a problem gets this many times the work that it had at its last progress.
_GROWTH = 3
# An objective makes progress if it closes this share of the distance between the two.
_CLOSED = 0.01


class Budget:
    """For a problem of `n` rows in a fit on `n_rows`. `effort` is its share of the usual budget."""

    def __init__(self, n: int, n_rows: int, effort: float) -> None:
        size = n / min(n_rows, _ROWS)
        self.patience = effort * max(_PATIENCE * min(size, size**2), _LEAST_PATIENCE)
        # A larger fit goes on for as long as a direct solve would take, if it makes progress.
        self.limit = _LIMIT * self.patience * max(n_rows / _ROWS, 1) ** 2
        self.spent = self.progress_at = 0.0
        self.gap = self.dual = self.primal = math.inf

    @property
    def left(self) -> float:
        return min(_GROWTH * self.progress_at + self.patience, self.limit) - self.spent

    def spend(self, work: float) -> None:
        if not self.spent:  # The first period computes K, which on long rows is most of the work.
            self.limit += 2 * work
        self.spent += work

    def note(self, gap: float, dual: float, primal: float) -> None:
        """Both objectives are as minimised, so that at the optimum they sum to zero.

        Any fall will not do: on a hopeless problem SMO lowers the dual one at a steady crawl.
        """
        enough = _CLOSED * abs(primal + dual)
        if gap < self.gap / 2:
            self.gap, self.progress_at = gap, self.spent
        if self.dual - dual > enough or self.primal - primal > enough:
            self.dual, self.primal, self.progress_at = min(dual, self.dual), primal, self.spent

    def wind_up(self) -> None:
        """`tol` itself is met. The rest gets a limit, as a margin may be arbitrarily thin."""
        self.limit = min(self.limit, _GROWTH * self.spent + _PATIENCE)

    def renew(self) -> None:
        """Give another method, or another precision, its chance."""
        self.gap, self.progress_at = math.inf, self.spent
