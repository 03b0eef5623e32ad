"""From one-vs-one decision values to labels, scores and sigmoids.

`values[pair, row]` is positive for the pair's first class. Pairs run (0, 1), (0, 2) ... (1, 2) ...
"""

from libc.math cimport INFINITY, exp, fabs, log, log1p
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


cdef struct Labelled:
    const double* values
    const unsigned char* positive
    Py_ssize_t n
    double targets[2]


cdef double platt_loss(const Labelled* data, double a, double b, double* d) noexcept nogil:
    """The cross-entropy. `d` gets its gradient in a and b, then its Hessian's aa, ab and bb."""
    cdef double loss = 0, value, target, z, small, p
    cdef Py_ssize_t t
    for t in range(5):
        d[t] = 0
    for t in range(data.n):
        value, target = data.values[t], data.targets[data.positive[t]]
        z = a * value + b
        small = exp(-fabs(z))
        p = (small if z > 0 else 1) / (1 + small)
        loss += log1p(small) + z * (target - (z <= 0))
        d[0] += (target - p) * value
        d[1] += target - p
        d[2] += p * (1 - p) * value * value
        d[3] += p * (1 - p) * value
        d[4] += p * (1 - p)
    return loss


cdef (double, double) fit_sigmoid(Labelled* data) noexcept nogil:
    """Newton's method with backtracking, as Lin, Lin and Weng (2007) advise."""
    cdef double d[5]
    cdef double n_positive = 0, a = 0, b, prior, loss, trial = 0, step_a, step_b, decrease, size
    for t in range(data.n):
        n_positive += data.positive[t]
    data.targets[0], data.targets[1] = 1 / (data.n - n_positive + 2), 1 - 1 / (n_positive + 2)
    prior = (n_positive * data.targets[1] + (data.n - n_positive) * data.targets[0]) / data.n
    b = prior = log(1 / prior - 1)
    loss = platt_loss(data, a, b, d)
    for _ in range(100):
        d[2] += 1e-12 * d[2] + 1e-100  # Equal values make the Hessian singular.
        d[4] += 1e-12 * d[4] + 1e-100
        step_a = (d[3] * d[1] - d[4] * d[0]) / (d[2] * d[4] - d[3] * d[3])
        step_b = (d[3] * d[0] - d[2] * d[1]) / (d[2] * d[4] - d[3] * d[3])
        decrease, size = -(d[0] * step_a + d[1] * step_b), 1
        if not decrease > 1e-12 * loss:
            break
        while size > 1e-10:
            trial = platt_loss(data, a + size * step_a, b + size * step_b, d)
            if trial <= loss - 1e-4 * size * decrease:
                break
            size /= 2
        else:
            break
        a, b, loss = a + size * step_a, b + size * step_b, trial
    if a > 0:  # Chance or a tiny class has turned the values round: only the prior is known.
        return 0, prior
    return a, b


def fit_sigmoids(const double[::1] values, positive, const Py_ssize_t[::1] starts):
    """Platt's (1999) A and B, for P(positive) = 1 / (1 + exp(A * value + B)), on each span."""
    cdef const unsigned char[::1] labels = positive.view(np.uint8)
    sigmoids = np.empty((2, starts.shape[0] - 1))
    cdef double[:, ::1] out = sigmoids
    cdef Labelled data
    cdef Py_ssize_t k
    with nogil:
        for k in range(out.shape[1]):
            data.values, data.positive = &values[starts[k]], &labels[starts[k]]
            data.n = starts[k + 1] - starts[k]
            out[0, k], out[1, k] = fit_sigmoid(&data)
    return sigmoids
