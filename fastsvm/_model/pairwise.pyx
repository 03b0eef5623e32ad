"""From one-vs-one decision values to labels and scores.

`values[pair, row]` is positive for the pair's first class. Pairs run (0, 1), (0, 2) ... (1, 2) ...
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

import numpy as np


def vote(
    const double[:, ::1] values, Py_ssize_t n_classes, const double[::1] pair_error,
    const double[::1] row_error,
):
    """Each row's class by most votes, the first on a tie.

    A value may be wrong by pair_error * row_error, or by any amount if it is not finite. The label
    is -1 where that could change it.
    """
    cdef Py_ssize_t n = values.shape[1], pair = 0, i, j, row, best
    cdef int32_t[:, ::1] wins = np.zeros((n_classes, n), dtype=np.int32)
    cdef int32_t[:, ::1] losses = np.zeros((n_classes, n), dtype=np.int32)
    cdef int32_t first, second
    cdef double value, error
    labels = np.empty(n, dtype=np.intp)
    cdef Py_ssize_t[::1] out = labels
    with nogil:
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                for row in range(n):
                    value, error = values[pair, row], pair_error[pair] * row_error[row]
                    first = (value > error) & (value < INFINITY)
                    second = (value <= -error) & (value > -INFINITY)
                    wins[i, row] += first
                    losses[j, row] += first
                    wins[j, row] += second
                    losses[i, row] += second
                pair += 1
        for row in range(n):
            best = 0
            for i in range(n_classes):
                best = i if wins[i, row] > wins[best, row] else best
            out[row] = best
            for i in range(n_classes):
                if i != best and n_classes - 1 - losses[i, row] >= wins[best, row] + (i > best):
                    out[row] = -1
    return labels


def class_scores(const double[:, ::1] values, Py_ssize_t n_classes):
    """Each class's votes, plus its summed values squeezed into (-1/3, 1/3) to break ties."""
    cdef Py_ssize_t n = values.shape[1], pair = 0, i, j, row
    votes_array, sums_array = np.zeros((2, n_classes, n))
    cdef double[:, ::1] votes = votes_array, sums = sums_array
    with nogil:
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                for row in range(n):
                    votes[i, row] += values[pair, row] >= 0
                    votes[j, row] += values[pair, row] < 0
                    sums[i, row] += values[pair, row]
                    sums[j, row] -= values[pair, row]
                pair += 1
    return votes_array + sums_array / (3 * (np.abs(sums_array) + 1))
