"""What a search is to do, as one record that can be sent to another process."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastsvm._runtime.arrays import Indices
from fastsvm._search.folds import Data
from fastsvm._search.plan import Group
from fastsvm._search.scoring import Scoring
from fastsvm._search.tables import Tables


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    data: Data
    splits: list[tuple[Indices, Indices]]
    groups: list[Group]
    scoring: Scoring
    score_train: bool
    config: dict[str, Any]  # scikit-learn's.

    @property
    def budget(self) -> float:
        """Bytes for the folds in progress and the tables of distances."""
        return self.config["working_memory"] * 2**20

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.budget)
