"""The decision values of many folds' machines, without returning to Python between them."""

from fastsvm._kernels.evaluator cimport Evaluator

import numpy as np


def stack_values(
    Evaluator evaluator not None, const double[:, :, ::1] betas, Py_ssize_t stride,
    const Py_ssize_t[::1] queries, const Py_ssize_t[::1] edges,
):
    """values[output, query], without intercepts. Fold f has `betas[f]` on the samples from
    `f * stride` on, and the samples `queries[edges[f]:edges[f + 1]]`."""
    result = np.zeros((betas.shape[1], queries.shape[0]))
    cdef double[:, ::1] values = result
    cdef double[::1] weights = np.empty(betas.shape[2])
    cdef Py_ssize_t[::1] support = np.empty(betas.shape[2], dtype=np.intp)
    cdef Py_ssize_t fold, output, row, m, first, n
    with nogil:
        for fold in range(betas.shape[0]):
            first, n = edges[fold], edges[fold + 1] - edges[fold]
            for output in range(betas.shape[1]):
                m = 0
                for row in range(betas.shape[2]):
                    support[m], weights[m] = fold * stride + row, betas[fold, output, row]
                    m += weights[m] != 0
                if m and n:
                    evaluator.add_product(
                        &support[0], &weights[0], m, &queries[first], n, &values[output, first],
                        NULL,
                    )
    return result
