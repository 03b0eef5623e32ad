"""What the commands print beside their files: progress, warnings and scores."""

import sys
import time
from typing import Self

import numpy as np

from fastsvm._runtime.arrays import Floats

_FIRST_SHOWN, _REDRAWN = 0.5, 0.1  # Seconds.


class Status:
    """A line on a terminal's standard error, redrawn during a long run and wiped at its end."""

    def __init__(self, quiet: bool = False) -> None:
        self.is_wanted = not quiet and sys.stderr.isatty()
        self.start = time.monotonic()
        self.due, self.width = self.start + _FIRST_SHOWN, 0

    def show(self, text: str) -> None:
        if self.is_wanted and (now := time.monotonic()) >= self.due:
            text = f"{text}, {now - self.start:.1f} s".ljust(self.width)
            print(f"\r{text}", end="", file=sys.stderr, flush=True)
            self.due, self.width = now + _REDRAWN, len(text)

    def wipe(self) -> None:
        if self.width:
            print(f"\r{' ' * self.width}\r", end="", file=sys.stderr, flush=True)
        self.width = 0

    def warn(self, text: str) -> None:
        self.wipe()
        print(f"WARNING: {text}", file=sys.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wipe()


def regression_scores(predicted: Floats, truth: Floats) -> tuple[float, float]:
    """The mean squared error and the squared correlation."""
    with np.errstate(all="ignore"):
        first, second = predicted - predicted.mean(), truth - truth.mean()
        correlation = np.sum(first * second) ** 2 / (np.sum(first**2) * np.sum(second**2))
        return float(np.mean((predicted - truth) ** 2)), float(correlation)


def laplace_note(sigma: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={sigma}"
    )
