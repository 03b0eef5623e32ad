"""b'Kb depends only on the symmetric part of K, and the solver reads rows of K for its columns."""

from libc.math cimport fabs

import numpy as np

ctypedef fused real:
    float
    double

cdef Py_ssize_t TILE = 32  # A tile and its mirror image stay in the CPU's cache.
# Computing an entry in two orders leaves them about this close, which does no harm.
cdef double ROUNDING = 1e-13


def symmetric_part(matrix):
    """The matrix itself, if it is symmetric."""
    if is_symmetric(matrix):
        return matrix
    mean = np.add(matrix, matrix.T, order="C")
    mean /= 2
    return mean


def is_symmetric(const real[:, ::1] matrix):
    cdef Py_ssize_t n = matrix.shape[0], down = 0, tile, i, j
    cdef bint differs = False
    with nogil:
        while down < n and not differs:
            for tile in range(down // TILE, n // TILE + 1):
                for i in range(down, min(down + TILE, n)):
                    for j in range(tile * TILE, min(tile * TILE + TILE, n)):
                        differs |= fabs(matrix[i, j] - matrix[j, i]) > ROUNDING * fabs(matrix[i, j])
            down += TILE
    return not differs
