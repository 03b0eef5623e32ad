"""What a fit is asked to learn from the rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsvm._model.model import KernelModel
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._train.platt import Folds


class Task(NamedTuple):
    machine: str  # "classifier", "multilabel", "regressor", "one_class" or "ball".
    weights: Floats  # Of the rows, times those of their classes.
    targets: Any = None  # Each row's class, counted from 0; or a row for each target or label.
    Cs: tuple[float, ...] = (1.0,)  # In rising order, for a model each.
    nu: float | None = None  # It takes the place of a classifier's C, or of epsilon.
    epsilon: float = 0.0
    n_classes: int = 0
    row_weights: Any = None  # A classifier's weights, without those of the classes.
    folds: Folds | None = None  # They ask for Platt's sigmoids.
    # With several labels: the weights of 0 and 1 in each, and what draws each one's folds.
    label_weights: Any = None
    label_folds: Callable[[Indices, Floats], Folds] | None = None
    start: Floats | None = None  # The `dual_coef` of an earlier model, over all the rows.

    @property
    def first_C(self) -> float:
        """The C to pose the problem with. A path then multiplies it by each of `Cs`."""
        return self.Cs[0] if len(self.Cs) == 1 else 1.0

    def starting_from(self, model: KernelModel) -> "Task":
        """With an earlier model's solution to start from, if it has the right shape."""
        n_outputs = self.n_classes - 1 if self.n_classes else len(np.atleast_2d(self.targets))
        if len(model.dual_coef) != n_outputs:
            return self
        start, kept = np.zeros((n_outputs, len(self.weights))), model.support < len(self.weights)
        start[:, model.support[kept]] = model.dual_coef[:, kept]
        return self._replace(start=start)
