"""The mean and the variance of rows that come in blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsvm._runtime.arrays import Matrix


class Moments(NamedTuple):
    """Of all the entries of a block of rows."""

    size: float
    mean: float
    spread: float  # The sum of squared deviations.


def moments(X: Matrix) -> Moments:
    values, size = X.data if sp.issparse(X) else X, float(X.shape[0]) * X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        mean = values.sum(dtype=np.float64) / size
        deviations = np.subtract(values, mean, dtype=np.float64)
        spread = np.square(deviations, out=deviations).sum() + (size - values.size) * mean * mean
    return Moments(size, mean, spread)


def pooled(blocks: Sequence[Moments]) -> tuple[float, float]:
    """The mean and the variance of all the entries."""
    sizes, means, spreads = np.array(blocks).T
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.average(means, weights=sizes)
        return mean, (spreads + sizes * (means - mean) ** 2).sum() / sizes.sum()
