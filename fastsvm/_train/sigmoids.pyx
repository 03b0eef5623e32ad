"""Fitting P(positive) = 1 / (1 + exp(A * value + B)) by weighted cross-entropy."""

from libc.math cimport exp, fabs, log, log1p

import numpy as np

cdef struct Observation:
    double value
    double weight
    double target


cdef double loss_at(
    const Observation* data, Py_ssize_t n, double a, double b, double* d
) noexcept nogil:
    """`d` gets the gradient in a and b, then the Hessian's aa, ab and bb."""
    cdef double loss = 0, z, small, p, slope, curvature
    cdef Observation seen
    for t in range(5):
        d[t] = 0
    for seen in data[:n]:
        z = a * seen.value + b
        small = exp(-fabs(z))
        p = (small if z > 0 else 1) / (1 + small)
        loss += seen.weight * (log1p(small) + z * (seen.target - (z <= 0)))
        slope, curvature = seen.weight * (seen.target - p), seen.weight * p * (1 - p)
        d[0] += slope * seen.value
        d[1] += slope
        d[2] += curvature * seen.value * seen.value
        d[3] += curvature * seen.value
        d[4] += curvature
    return loss


cdef (double, double) fit_sigmoid(const Observation* data, Py_ssize_t n) noexcept nogil:
    """Newton's method with backtracking, as Lin, Lin and Weng (2007) advise."""
    cdef double d[5]
    cdef double won = 0, lost = 0, a = 0, b, prior, loss, trial = 0, step_a, step_b, decrease, size
    cdef Observation seen
    for seen in data[:n]:
        won += seen.weight * seen.target
        lost += seen.weight * (1 - seen.target)
    b = prior = log(lost / won)
    loss = loss_at(data, n, a, b, d)
    for _ in range(100):
        d[2] += 1e-12 * d[2] + 1e-100  # Equal values make the Hessian singular.
        d[4] += 1e-12 * d[4] + 1e-100
        step_a = (d[3] * d[1] - d[4] * d[0]) / (d[2] * d[4] - d[3] * d[3])
        step_b = (d[3] * d[0] - d[2] * d[1]) / (d[2] * d[4] - d[3] * d[3])
        decrease, size = -(d[0] * step_a + d[1] * step_b), 1
        if not decrease > 1e-12 * loss:
            break
        while size > 1e-10:
            trial = loss_at(data, n, a + size * step_a, b + size * step_b, d)
            if trial <= loss - 1e-4 * size * decrease:
                break
            size /= 2
        else:
            break
        a, b, loss = a + size * step_a, b + size * step_b, trial
    if a > 0:  # Chance or a tiny class has turned the values round: only the prior is known.
        return 0, prior
    return a, b


def fit_sigmoids(
    const double[:, :] values, const double[:, :] weights, const double[::1] copies, positive,
    const Py_ssize_t[::1] starts,
):
    """A and B for each span of the columns. A column is a sample, with a value from each fold.

    The targets fall short of 0 and 1 by what the classes' numbers of `copies` leave uncertain.
    """
    cdef const unsigned char[::1] is_positive = positive.view(np.uint8)
    sigmoids = np.empty((2, starts.shape[0] - 1))
    cdef double[:, ::1] out = sigmoids
    cdef double[:, ::1] room = np.empty((np.count_nonzero(weights) + 1, 3))
    cdef Observation* data = <Observation*>&room[0, 0]
    cdef double counts[2]
    cdef double target
    cdef Py_ssize_t n, k, t, fold
    with nogil:
        for k in range(out.shape[1]):
            counts[0] = counts[1] = n = 0
            for t in range(starts[k], starts[k + 1]):
                counts[is_positive[t]] += copies[t]
            for t in range(starts[k], starts[k + 1]):
                target = 1 - 1 / (counts[1] + 2) if is_positive[t] else 1 / (counts[0] + 2)
                for fold in range(values.shape[0]):
                    data[n] = Observation(values[fold, t], weights[fold, t], target)
                    n += weights[fold, t] > 0
            out[0, k], out[1, k] = fit_sigmoid(data, n)
    return sigmoids
