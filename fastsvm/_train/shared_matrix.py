"""All of K, computed once and by symmetry, for class pairs that would each compute much of it."""

import numpy as np

from fastsvm._dual.trainer import SMALL, Settings
from fastsvm._kernels.matrices import KernelMatrix, StoredMatrix
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor
from fastsvm._train.pairs import Pairs

# A shorter row's entry is computed about as soon as it is read.
_SHORTEST_ROW = 80
# Checking each pair's float32 solution costs more than float32 saves, with fewer rows in a class.
_FLOAT32_CLASS = 150


def shared_by_pairs(
    matrix: KernelMatrix, pairs: Pairs, settings: Settings, monitor: Monitor
) -> tuple[KernelMatrix, Settings]:
    """The matrix to train on, and the settings with what it takes from the cache."""
    rows, n, n_classes = pairs.by_class, len(pairs.by_class), len(pairs.counts)
    # What is left must hold the rows of a few pairs.
    room = settings.cache_bytes * min(1 - 2 / n_classes, 0.9)
    fits_float64 = 8 * n * n <= room
    single = matrix.allows_float32 and n > n_classes * (
        _FLOAT32_CLASS if fits_float64 else SMALL / 2
    )
    if matrix.row_length < _SHORTEST_ROW or not (4 * n * n <= room if single else fits_float64):
        return matrix, settings
    with single_blas_thread():
        evaluator = matrix.evaluator(single, settings.n_threads, monitor)
        values = evaluator.block(rows, rows, symmetric=True)
    places = np.zeros(len(matrix.diagonal), dtype=np.intp)
    places[rows] = np.arange(n)
    settings = settings._replace(cache_bytes=settings.cache_bytes - values.nbytes)
    return StoredMatrix(values, places, matrix), settings
