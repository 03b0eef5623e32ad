"""gamma="scale" and "auto"."""

import math
from collections.abc import Callable

from fastsvm._runtime.arrays import EPS64

OVERFLOW = (
    "The dual coefficients or intercepts are not finite: values overflow float64. "
    "Scale the data, or lower C, gamma or degree."
)


def resolve_gamma(
    gamma: float | str, n_rows: int, n_features: int, moments: Callable[[], tuple[float, float]]
) -> float:
    """`moments` gives the mean and the variance of all the entries of X."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / n_features
    mean, variance = map(float, moments())
    if not math.isfinite(variance):
        raise ValueError(OVERFLOW)
    is_constant = variance**0.5 <= n_rows * EPS64 * abs(mean)  # But for rounding.
    return 1.0 if is_constant else 1 / (n_features * variance)
