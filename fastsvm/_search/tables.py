"""Which tables of distances a search keeps. That depends on sizes alone, so results repeat."""

import math
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from fastsvm._estimators.callable_kernel import count_rows
from fastsvm._kernels.distances import SOURCES, Table
from fastsvm._kernels.table import needs_non_negative
from fastsvm._runtime.arrays import Indices, Matrix
from fastsvm._runtime.threads import Monitor
from fastsvm._search.plan import Group

# With shorter rows, reading a distance is no quicker than computing it.
_LEAST_ROW_LENGTH = 64
# The paths must between them span this many times the table's entries.
_LEAST_USE = 2.5
_building = threading.Lock()  # A worker of a cluster runs several jobs at once.


def source_of(estimator: Any) -> str | None:
    kernel = getattr(estimator, "kernel", None)
    return SOURCES.get(kernel) if isinstance(kernel, str) else None


def has_fold_gamma(estimator: Any) -> bool:
    return source_of(estimator) is not None and estimator.gamma == "scale"


def has_long_rows(X: Any, least: float = 0) -> bool:
    n_values = X.nnz if sp.issparse(X) else math.prod(getattr(X, "shape", [0]))
    return bool(n_values >= max(least, _LEAST_ROW_LENGTH) * count_rows(X))


class Tables:
    """The tables of one set of rows, for one group at a time."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.group: Group | None = None
        self.tables: dict[str, Table] = {}

    def prepare(
        self,
        group: Group,
        n: int,
        get_rows: Callable[[], Matrix],
        y: Any,
        n_entries: float,
        n_threads: int,
        monitor: Monitor,
    ) -> dict[str, Table]:
        """For n rows. `n_entries` is the size of the kernel matrices that a path spans on them."""
        with _building:
            if group is self.group:
                return self.tables
            self.group, self.tables = None, {}  # Free the last group's first.
            paths = [path for path in group.paths if path.parameter]
            uses = Counter(source_of(path.estimator) for path in paths).most_common()
            # Only a table lets the folds of a stack each have their own gamma.
            stacked = (path.estimator for path in paths if path.height > 1)
            needed = set(map(source_of, filter(has_fold_gamma, stacked)))
            wanted = [
                name
                for name, count in uses
                if name and (name in needed or count * n_entries >= _LEAST_USE * n**2)
            ]
            if wanted := wanted[: int(self.budget // (8 * n**2))]:
                X = get_rows()
                order = _by_class(y, n) if is_classifier(paths[0].estimator) else np.arange(n)
                self.tables = {
                    name: Table(name, X, order, n_threads, monitor)
                    for name in wanted
                    if (has_long_rows(X) or name in needed)
                    and not (needs_non_negative(name) and X.min() < 0)
                }
            self.group = group
            return self.tables


def _by_class(y: Any, n: int) -> Indices:
    """`y` may cover only the first rows."""
    order = np.argsort(np.asarray(y).ravel(), kind="stable")
    return np.concatenate([order, np.arange(len(order), n)])
