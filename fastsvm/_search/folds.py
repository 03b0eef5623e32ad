"""One split of the data, passed through a pipeline's earlier steps."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from fastsvm._estimators.callable_kernel import count_rows, take_rows
from fastsvm._runtime.arrays import Indices
from fastsvm._search.plan import Group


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
        return (self.X if sp.issparse(self.X) else np.asarray(self.X))[np.ix_(rows, columns)]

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
        self, data: Data, rows: Indices, columns: Indices | None, steps: list[Any]
    ) -> None:
        self.data, self.rows, self.columns, self.steps = data, rows, columns, steps
        self.y = None if data.y is None else take_rows(data.y, rows)
        self.score_params = data.params_for(data.score_params, rows)

    def original(self) -> Any:
        return self.data.rows(self.rows, self.columns)

    @cached_property
    def X(self) -> Any:
        """What the final estimator gets to predict."""
        X = self.original()
        for step in self.steps:
            X = step.transform(X)
        return X


class Fold:
    """`X`, `y` and `fit_params` are what the final estimator is fitted on."""

    def __init__(
        self, data: Data, group: Group, train: Indices, test: Indices, *, score_train: bool
    ) -> None:
        columns = train if group.pairwise else None
        self.X = data.rows(train, columns)
        self.y = None if data.y is None else take_rows(data.y, train)
        self.fit_params = data.params_for(data.fit_params, train)
        self.train, self.pipeline = train, None
        self.error: Exception | None = None
        steps = []
        if group.pipeline is not None:
            name = group.pipeline.steps[-1][0]
            self.pipeline = clone(group.pipeline).set_params(**{name: "passthrough"})
            try:
                self._fit_earlier_steps(self.pipeline, f"{name}__")
            except Exception as error:  # It is every candidate's failure.
                self.error, self.traceback = error, error.__traceback__
            steps = [step for _, step in self.pipeline.steps if step not in (None, "passthrough")]
        self.is_transformed = bool(steps)
        scored = (test, train) if score_train else (test,)
        self.parts = [Part(data, rows, columns, steps) for rows in scored]

    def _fit_earlier_steps(self, pipeline: Any, prefix: str) -> None:
        params = self.fit_params
        earlier = {key: params[key] for key in params if not key.startswith(prefix)}
        self.fit_params = {k.removeprefix(prefix): params[k] for k in params if k not in earlier}
        self.X = pipeline.fit_transform(self.X, self.y, **earlier)

    def complete(self, estimator: Any) -> Any:
        """The whole fitted model that ends in this estimator."""
        if self.pipeline is None:
            return estimator
        pipeline = copy(self.pipeline)
        pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], estimator)]
        return pipeline
