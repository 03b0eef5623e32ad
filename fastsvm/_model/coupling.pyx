"""Class probabilities from each pair's sigmoid, by Wu, Lin and Weng's (2004) second method.

They minimise p'Qp on the simplex. LIBSVM stops early enough to show in the third digit, and a model
that it trained must keep giving those numbers.
"""

cimport cython
from libc.math cimport exp, fabs

from fastsvm._runtime.thread_pool cimport parallel_for, threads_for

import numpy as np

# No pair is allowed to be certain, or one could rule a class out alone.
cdef double LEAST_PROBABILITY = 1e-7
cdef double LIBSVM_TOLERANCE = 0.005
cdef double CYCLES_PER_PAIR = 60


cdef inline double dot(const double* left, const double* right, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    for i in range(n):
        total += left[i] * right[i]
    return total


cdef void solve(const double* Q, Py_ssize_t k, double* p, double* residual) noexcept nogil:
    cdef double* direction = residual + k
    cdef double* image = direction + k
    cdef Py_ssize_t i, j
    cdef double size = k, old_size, curvature, total
    for i in range(k):
        p[i], residual[i], direction[i] = 0, 1, 1
    # The minimum of p'Qp on the simplex is a multiple of the solution of (Q + 1) p = 1.
    # That matrix is positive definite, so conjugate gradients find it.
    for _ in range(3 * k):
        total = 0
        for i in range(k):
            total += direction[i]
        for j in range(k):
            image[j] = total
        for i in range(k):
            for j in range(k):
                image[j] += direction[i] * Q[i * k + j]
        curvature = dot(direction, image, k)
        old_size, size = size, 0
        for i in range(k):
            p[i] += old_size / curvature * direction[i]
            residual[i] -= old_size / curvature * image[i]
            size += residual[i] * residual[i]
        if size < 1e-26 * k:
            break
        for i in range(k):
            direction[i] = residual[i] + size / old_size * direction[i]
    total = 0
    for i in range(k):
        p[i] = max(p[i], LEAST_PROBABILITY * LEAST_PROBABILITY)
        total += p[i]
    for i in range(k):
        p[i] /= total


cdef void descend(const double* Q, Py_ssize_t k, double* p, double* Qp) noexcept nogil:
    """LIBSVM's way: one class at a time."""
    cdef Py_ssize_t i, j
    cdef double level, worst, step, shrink
    for i in range(k):
        p[i] = 1.0 / k
    for i in range(k):
        Qp[i] = dot(Q + i * k, p, k)
    for _ in range(max(100, k)):
        level, worst = dot(p, Qp, k), 0
        for i in range(k):
            worst = max(worst, fabs(Qp[i] - level))
        if worst < LIBSVM_TOLERANCE / k:
            return
        for i in range(k):
            step = (dot(p, Qp, k) - Qp[i]) / Q[i * k + i]
            p[i] += step
            shrink = 1 / (1 + step)
            for j in range(k):
                p[j] *= shrink
                Qp[j] = (Qp[j] + step * Q[i * k + j]) * shrink


cdef void couple_row(
    const double[:, ::1] values, Py_ssize_t row, const double[::1] a, const double[::1] b,
    Py_ssize_t k, double* Q, double* p, bint like_libsvm,
) noexcept nogil:
    cdef Py_ssize_t pair = 0, i, j
    cdef double r
    for i in range(k):
        Q[i * k + i] = 0
    for i in range(k):
        for j in range(i + 1, k):
            r = 1 / (1 + exp(a[pair] * values[pair, row] + b[pair]))
            r = min(max(r, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
            Q[i * k + i] += (1 - r) * (1 - r)
            Q[j * k + j] += r * r
            Q[i * k + j] = Q[j * k + i] = -r * (1 - r)
            pair += 1
    if like_libsvm:
        descend(Q, k, p, Q + k * k)
    else:
        solve(Q, k, p, Q + k * k)


@cython.final
cdef class _Coupling:
    cdef const double[:, ::1] values
    cdef const double[::1] a, b
    cdef double[:, ::1] out, scratch
    cdef bint like_libsvm

    cdef void fill(self, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
        for row in range(first, stop):
            couple_row(
                self.values, row, self.a, self.b, self.out.shape[1], &self.scratch[worker, 0],
                &self.out[row, 0], self.like_libsvm,
            )


cdef void couple_rows(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    (<_Coupling>context).fill(first, stop, worker)


def couple(
    const double[:, ::1] values, Py_ssize_t n_classes, const double[::1] a, const double[::1] b,
    int n_threads, bint like_libsvm=False,
):
    """A row for each query, from `values` as in `pairwise.pyx` and Platt's A and B."""
    cdef Py_ssize_t n = values.shape[1]
    cdef double row_cycles = CYCLES_PER_PAIR * values.shape[0]
    cdef _Coupling job = _Coupling()
    n_threads = threads_for(n * row_cycles, n_threads)
    job.values, job.a, job.b, job.like_libsvm = values, a, b, like_libsvm
    job.out = probabilities = np.empty((n, n_classes))
    job.scratch = np.empty((n_threads, n_classes * (n_classes + 3) + 16))
    with nogil:
        parallel_for(couple_rows, <void*>job, n, row_cycles, n_threads)
    return probabilities
