"""The folds that svm-train draws on Linux, so that cross-validation scores can be compared."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from fastsvm._runtime.arrays import Indices


def _c_library_random() -> Iterator[int]:
    """The numbers of GNU's unseeded rand(): each is the sum of the 3rd and the 31st before it."""
    seeds = [pow(16807, power, 2**31 - 1) for power in range(31)]
    recent = deque(seeds[3:] + seeds[:3], maxlen=31)
    for _ in range(310):
        recent.append((recent[0] + recent[-3]) % 2**32)
    while True:
        recent.append((recent[0] + recent[-3]) % 2**32)
        yield recent[-1] >> 1


def draw_folds(groups: Indices, n_folds: int) -> list[Indices]:
    """Shuffle each group of rows and cut it into equal runs. Folds with no rows are left out."""
    random, runs = _c_library_random(), []
    for group in np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1]):
        rows, n = group.tolist(), len(group)
        for i in range(n):
            j = i + next(random) % (n - i)
            rows[i], rows[j] = rows[j], rows[i]
        runs.append(np.split(np.array(rows), np.arange(1, n_folds) * n // n_folds))
    folds = (np.concatenate(pieces) for pieces in zip(*runs, strict=True))
    return [fold for fold in folds if len(fold)]


def splits(groups: Indices, n_folds: int) -> Iterator[tuple[Indices, Indices]]:
    """The training rows and the held-out rows of each fold."""
    if n_folds >= len(groups):
        groups, n_folds = np.zeros_like(groups), len(groups)
    folds = draw_folds(groups, n_folds)
    if len(folds) < 2:
        raise ValueError("there are too few rows for cross-validation")
    for k, held_out in enumerate(folds):
        yield np.concatenate(folds[:k] + folds[k + 1 :]), held_out
