"""b'Kb depends only on the symmetric part of K, and the solver reads rows of K for its columns."""

import numpy as np

from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.blas import single_blas_thread

# A piece is still in the CPU's cache for its second product.
_PIECE_BYTES = 1 << 19
# The two products of a symmetric matrix differ by fewer rounding errors than this.
_ROUNDING = 64


def symmetric_part(matrix: Floats) -> Floats:
    """The matrix itself, if it is symmetric."""
    if is_symmetric(matrix):
        return matrix
    mean = np.add(matrix, matrix.T, order="C")
    mean /= 2
    return mean


def is_symmetric(matrix: Floats) -> bool:
    """Compare K v with K' v for an irregular v (Freivalds, 1977). Comparing entries would read
    down the columns, which takes longer than most fits."""
    n = len(matrix)
    probe = np.cos(np.arange(n, dtype=np.float64) ** 2).astype(matrix.dtype)
    across, down, height = np.empty(n), np.zeros(n), _PIECE_BYTES // matrix[0].nbytes + 1
    with single_blas_thread(), np.errstate(all="ignore"):
        for start in range(0, n, height):
            rows = slice(start, start + height)
            across[rows] = matrix[rows] @ probe
            down += probe[rows] @ matrix[rows]
        size = max(np.abs(across).max(), np.abs(matrix.diagonal()).max())
        return bool(np.abs(across - down).max() <= _ROUNDING * np.finfo(matrix.dtype).eps * size)
