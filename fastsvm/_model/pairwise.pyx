"""From one-vs-one decision values to a score for each class.

`values[pair, row]` is positive for the pair's first class. Pairs run (0, 1), (0, 2) ... (1, 2) ...
"""

import numpy as np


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
