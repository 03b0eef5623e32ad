"""All of K, computed once and by symmetry, for class pairs that would each compute much of it."""

import numpy as np

from fastsvm._dual.trainer import SMALL, Settings
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._kernels.stored import Store, StoredEvaluator
from fastsvm._runtime.arrays import Indices, Matrix
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor

# A shorter row's entry is computed about as soon as it is read.
_SHORTEST_ROW = 80
# Checking each pair's float32 solution costs more than float32 saves, with fewer rows in a class.
_FLOAT32_CLASS = 150


class SharedMatrix(KernelMatrix):
    """`source`, read from a table in one precision. The other precision is still computed."""

    def __init__(
        self, source: KernelMatrix, single: bool, n_threads: int, monitor: Monitor
    ) -> None:
        self.source, self.allows_float32, rows = source, single, source.layout
        self.diagonal, self.error_scale = source.diagonal, source.error_scale
        self.rank, self.uses_blas = source.rank, source.uses_blas
        with single_blas_thread():
            self.table = source.evaluator(single, n_threads, monitor).block(
                rows, rows, symmetric=True
            )
        self.places = np.zeros(len(self.diagonal), dtype=np.intp)
        self.places[rows] = np.arange(len(rows))

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        if single != self.allows_float32:
            return self.source.evaluator(single, n_threads, monitor)
        return StoredEvaluator(Store(self.table, self.places), single, n_threads, monitor)

    def features(self, rows: Indices) -> Matrix:
        return self.source.features(rows)


def shared_by_pairs(
    matrix: KernelMatrix, n_classes: int, settings: Settings, monitor: Monitor
) -> tuple[KernelMatrix, Settings]:
    """The matrix to train on, and the settings with what it takes from the cache."""
    n = len(matrix.layout)
    # What is left must hold the rows of a few pairs.
    room = settings.cache_bytes * min(1 - 2 / n_classes, 0.9)
    fits_float64 = 8 * n * n <= room
    single = matrix.allows_float32 and n > n_classes * (
        _FLOAT32_CLASS if fits_float64 else SMALL / 2
    )
    if matrix.row_length < _SHORTEST_ROW or not (4 * n * n <= room if single else fits_float64):
        return matrix, settings
    shared = SharedMatrix(matrix, single, settings.n_threads, monitor)
    return shared, settings._replace(cache_bytes=settings.cache_bytes - shared.table.nbytes)
