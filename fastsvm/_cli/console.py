"""What the commands print beside their files: progress, warnings and scores."""

import sys
from typing import Self

import numpy as np

from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.progress import ProgressLine

_FIRST_SHOWN = 0.5  # Seconds.


class Status(ProgressLine):
    """A line on a terminal's standard error, redrawn during a long run and wiped at its end."""

    def __init__(self, quiet: bool = False) -> None:
        is_wanted = not quiet and sys.stderr.isatty()
        super().__init__(sys.stderr if is_wanted else None, delay=_FIRST_SHOWN)

    def warn(self, text: str) -> None:
        self.wipe()
        print(f"WARNING: {text}", file=sys.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wipe()


def regression_scores(predicted: Floats, truth: Floats) -> tuple[float, float]:
    """The mean squared error and the squared correlation."""
    if not len(truth):
        return np.nan, np.nan
    with np.errstate(all="ignore"):
        first, second = predicted - predicted.mean(), truth - truth.mean()
        correlation = np.sum(first * second) ** 2 / (np.sum(first**2) * np.sum(second**2))
        return float(np.mean((predicted - truth) ** 2)), float(correlation)


def laplace_note(sigma: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={sigma}"
    )
