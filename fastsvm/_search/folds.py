"""One split of the data, passed through a pipeline's earlier steps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsvm._estimators.callable_kernel import count_rows, take_rows
from fastsvm._kernels.stored import StoredEvaluator
from fastsvm._runtime.arrays import Indices
from fastsvm._runtime.threads import Monitor
from fastsvm._search.plan import Group
from fastsvm._search.wrappers import FittedWrappers


class Split(NamedTuple):
    train: Indices
    test: Indices
    y: Any  # Of all the rows. A permutation test gives its splits different ones.

    def scored(self, *, with_train: bool) -> tuple[Indices, ...]:
        return (self.test, self.train) if with_train else (self.test,)


def splits_of(cv: Any, X: Any, y: Any, params: Mapping[str, Any]) -> Iterator[Split]:
    rows = np.arange(count_rows(X))  # A splitter may give masks, lists or negative indices.
    split = None
    for train, test in cv.split(X, y, **params):
        yield (split := Split(rows[train], rows[test], y))
    if split is None:
        raise ValueError("No fits were performed: cv gave no splits.")


@dataclass(frozen=True)
class Data:
    X: Any
    y: Any
    fit_params: Mapping[str, Any]
    score_params: Mapping[str, Any]

    def rows(self, rows: Indices, columns: Indices | None) -> Any:
        """A new copy of part of X. `columns` are for a precomputed kernel."""
        if columns is None:
            return take_rows(self.X, rows)
        if not hasattr(self.X, "shape") or self.X.shape[0] != self.X.shape[1]:
            raise ValueError("X should be a square kernel matrix, as an array or sparse matrix.")
        K = self.X if sp.issparse(self.X) else np.asarray(self.X)
        if sp.issparse(K) or K.dtype not in (np.float32, np.float64) or not K.flags["C"]:
            return K[np.ix_(rows, columns)]
        # NumPy's indexing would take longer than the fit.
        evaluator = StoredEvaluator(K, np.arange(len(K)), None, K.itemsize == 4, 1, Monitor())
        return evaluator.block(rows, columns)

    def params_for(self, params: Mapping[str, Any], rows: Indices) -> dict[str, Any]:
        """Parameters with a value for each row are cut to these rows."""
        return {
            name: take_rows(value.tocsr() if sp.issparse(value) else value, rows)
            if _length(value) == count_rows(self.X)
            else value
            for name, value in params.items()
        }


def _length(value: Any) -> int | None:
    if hasattr(value, "shape"):
        return value.shape[0] if value.shape else None
    return len(value) if isinstance(value, list | tuple | range) else None


class Part:
    """The training or the validation rows of a fold, as a scorer needs them."""

    def __init__(
        self, data: Data, y: Any, rows: Indices, columns: Indices | None, wrappers: FittedWrappers
    ) -> None:
        self.data, self.rows, self.columns, self.wrappers = data, rows, columns, wrappers
        self.y = None if y is None else take_rows(y, rows)
        self.score_params = data.params_for(data.score_params, rows)

    def original(self) -> Any:
        return self.data.rows(self.rows, self.columns)

    @cached_property
    def X(self) -> Any:
        """What the final estimator gets to predict."""
        return self.wrappers.transform(self.original())


class Fold:
    """`X`, `y` and `fit_params` are what the final estimator is fitted on."""

    def __init__(self, data: Data, group: Group, split: Split, *, score_train: bool) -> None:
        self.train, self.error = split.train, None
        columns = split.train if group.pairwise else None
        X, params = data.rows(split.train, columns), data.params_for(data.fit_params, split.train)
        y = None if split.y is None else take_rows(split.y, split.train)
        try:
            wrappers = FittedWrappers(group.wrappers, X, y, params)
        except Exception as error:  # It is every candidate's failure.
            self.error, self.traceback = error, error.__traceback__
            wrappers = FittedWrappers(None, X, y, params)
        self.X, self.y, self.fit_params = wrappers.given
        self.is_transformed = wrappers.changes_rows
        scored = split.scored(with_train=score_train)
        self.parts = [Part(data, split.y, rows, columns, wrappers) for rows in scored]
