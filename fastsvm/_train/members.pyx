"""Listing pairs of classes and their rows, which in NumPy takes longer than to solve small ones."""

from libc.stdint cimport int32_t

import numpy as np


def list_pairs(const Py_ssize_t[:] labels, Py_ssize_t n_classes, const double[:] weights):
    """The rows with weight, by class; where each class starts; each pair's classes and size."""
    starts_array = np.zeros(n_classes + 2, dtype=np.intp)
    cdef Py_ssize_t[::1] starts = starts_array
    cdef Py_ssize_t n_pairs = n_classes * (n_classes - 1) // 2, pair = 0, t, i, j, first, second
    for t in range(labels.shape[0]):
        starts[labels[t] + 2] += weights[t] > 0
    for i in range(n_classes):
        starts[i + 2] += starts[i + 1]
    arrays = (
        np.empty(starts[n_classes + 1], dtype=np.intp),
        starts_array[:n_classes + 1],
        np.empty((n_pairs, 2), dtype=np.int32),
        np.empty(n_pairs, dtype=np.intp),
    )
    cdef Py_ssize_t[::1] by_class = arrays[0], sizes = arrays[3]
    cdef int32_t[:, ::1] classes = arrays[2]
    for t in range(labels.shape[0]):
        if weights[t] > 0:
            by_class[starts[labels[t] + 1]] = t
            starts[labels[t] + 1] += 1
    for i in range(n_classes):
        for j in range(i + 1, n_classes):
            first, second = starts[i + 1] - starts[i], starts[j + 1] - starts[j]
            classes[pair, 0], classes[pair, 1] = i, j
            sizes[pair] = first + second if first and second else 0
            pair += 1
    return arrays


def list_members(
    const Py_ssize_t[::1] by_class, const Py_ssize_t[::1] class_starts,
    const int32_t[:, ::1] classes, const Py_ssize_t[::1] chosen,
):
    """The fields of `pairs.Members`."""
    cdef Py_ssize_t n = 0, k, side, own, other, position
    for k in range(chosen.shape[0]):
        for side in range(2):
            own = classes[chosen[k], side]
            n += class_starts[own + 1] - class_starts[own]
    arrays = (
        np.empty(n, dtype=np.intp),
        np.zeros(chosen.shape[0] + 1, dtype=np.intp),
        np.empty(n, dtype=np.bool_),
        np.empty(n, dtype=np.intp),
    )
    cdef Py_ssize_t[::1] rows = arrays[0], starts = arrays[1], places = arrays[3]
    cdef unsigned char[::1] positive = arrays[2]
    n = 0
    for k in range(chosen.shape[0]):
        for side in range(2):
            own, other = classes[chosen[k], side], classes[chosen[k], 1 - side]
            for position in range(class_starts[own], class_starts[own + 1]):
                rows[n], positive[n] = by_class[position], side == 0
                places[n] = (other - (side == 0)) * by_class.shape[0] + position
                n += 1
        starts[k + 1] = n
    return arrays
