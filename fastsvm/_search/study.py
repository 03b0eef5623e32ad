"""What a search is to do, as one record that can be sent to another process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastsvm._estimators.callable_kernel import count_rows
from fastsvm._kernels.distances import Table
from fastsvm._runtime.arrays import Matrix
from fastsvm._runtime.threads import Monitor
from fastsvm._search.folds import Data, Split
from fastsvm._search.plan import Group
from fastsvm._search.scoring import Predicting, Scoring
from fastsvm._search.tables import Tables


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    data: Data
    splits: list[Split]
    groups: list[Group]
    scoring: Scoring | Predicting
    score_train: bool
    keep_models: bool
    config: dict[str, Any]  # scikit-learn's.

    def __sizeof__(self) -> int:
        """Dask weighs this when it places tasks and spills to disk."""
        from dask.sizeof import sizeof

        return int(sizeof(vars(self.data)) + sizeof([split[:2] for split in self.splits]))

    @property
    def budget(self) -> float:
        """Bytes for the folds in progress and the tables of distances."""
        return self.config["working_memory"] * 2**20

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.budget)

    def needs_probabilities(self, outline: Any) -> bool:
        return self.keep_models or self.scoring.needs_probabilities(outline)

    def whole_tables(
        self, group: Group, get_rows: Callable[[], Matrix], n_threads: int, monitor: Monitor
    ) -> dict[str, Table]:
        """Of all the rows. Without earlier steps, they serve every fold."""
        n, y = count_rows(self.data.X), self.data.y
        return self.tables.prepare(group, n, get_rows, y, self._n_entries, n_threads, monitor)

    @cached_property
    def _n_entries(self) -> int:
        return sum(len(split.train) ** 2 for split in self.splits)
