"""Probabilities: Platt's for classes, and LIBSVM's for regression and one-class machines."""

import numpy as np
from numpy.typing import NDArray

from fastsvm._model.coupling import couple
from fastsvm._runtime.arrays import Floats

N_MARKS = 10
# Platt's B at which one side is as good as sure.
CERTAIN = 40.0


def class_probabilities(
    values: Floats,
    a: Floats,
    b: Floats,
    has_weight: NDArray[np.bool_],
    n_threads: int,
    like_libsvm: bool = False,
) -> Floats:
    """A row for each query, from each pair's decision values. Classes with no weight get zero."""
    if has_weight.all():
        return couple(values, len(has_weight), a, b, n_threads, like_libsvm)
    first, second = np.triu_indices(len(has_weight), 1)
    pairs = has_weight[first] & has_weight[second]
    probabilities = np.zeros((values.shape[1], len(has_weight)))
    probabilities[:, has_weight] = couple(
        values[pairs], int(has_weight.sum()), a[pairs], b[pairs], n_threads, like_libsvm
    )
    return probabilities


def label_probabilities(values: Floats, a: Floats, b: Floats) -> Floats:
    """A row for each query, from each label's decision values. As with pairs, none is certain."""
    with np.errstate(over="ignore"):
        probabilities = 1 / (1 + np.exp(np.ascontiguousarray(values.T) * a + b))
    return probabilities.clip(1e-7, 1 - 1e-7)


def laplace_scale(residuals: Floats) -> float:
    """The mean size of held-out errors, less those past five deviations (Lin and Weng, 2004)."""
    sizes = np.abs(residuals)
    return float(sizes[sizes <= 5 * 2**0.5 * sizes.mean()].mean())


def density_marks(values: Floats) -> Floats | None:
    """Que and Lin's bins for one-class decision values: five of equal counts on each side of zero.

    A mark lies midway between two edges. None if either side has fewer than five values.
    """
    values, half = np.sort(values), N_MARKS // 2
    outside, inside = np.split(values, [np.searchsorted(values, 0)])
    if min(len(outside), len(inside)) < half:
        return None
    steps = np.arange(half)
    low, high = outside[steps * len(outside) // half], inside[(steps + 1) * len(inside) // half - 1]
    edges = np.concatenate([low, [0], high])
    return (edges[:-1] + edges[1:]) / 2


def inlier_probability(values: Floats, marks: Floats) -> Floats:
    """The share of the marks that each decision value reaches, and never quite 0 or 1."""
    return np.clip(np.searchsorted(marks, values, "right") / N_MARKS, 0.001, 0.999)
