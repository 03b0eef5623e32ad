# Coordinate descent on the lasso problem  g's + s'Hs / 2 + |w + s|_1,  given H or its factor.

# Any factor below two still descends, and overshooting helps where columns are correlated.
cdef double OVER_RELAXATION = 1.6


cdef inline double lasso_violation(double weight, double slope) noexcept nogil:
    if weight == 0:
        return max(fabs(slope) - 1, 0.0)
    return fabs(slope + (1 if weight > 0 else -1))


cdef inline double lasso_minimum(double weight, double slope, double curvature) noexcept nogil:
    cdef double point = curvature * weight - slope
    if curvature <= 0:
        return 0
    return (point - min(max(point, -1.0), 1.0)) / curvature


def descend_on_gram(
    const double[:, ::1] hessian,
    double[::1] weights,
    double[::1] gradient,
    double tolerance,
    Py_ssize_t max_sweeps,
):
    """Update the weights and the model's gradient. Return whether `tolerance` was met."""
    cdef Py_ssize_t n = weights.shape[0], _, j
    cdef double worst = INFINITY, new
    with nogil:
        for _ in range(max_sweeps):
            for j in range(n):
                new = lasso_minimum(weights[j], gradient[j], hessian[j, j])
                if new != weights[j]:
                    dense_add(&hessian[j, 0], new - weights[j], &gradient[0], n)
                    weights[j] = new
            worst = 0
            for j in range(n):
                worst = max(worst, lasso_violation(weights[j], gradient[j]))
            if worst <= tolerance:
                break
    return worst <= tolerance


def descend_on_columns(
    DesignMatrix columns,
    const Py_ssize_t[::1] features,
    const double[::1] row_curvature,
    double[::1] weights,
    const double[::1] gradient,
    double tolerance,
    Py_ssize_t max_sweeps,
    uint64_t seed,
):
    """Update the weights, for H = X' diag(row_curvature) X.

    Return the sweeps that it took to meet `tolerance`, or 0 if it was not met.
    `columns` holds the transpose of X. `weights` and `gradient` cover only `features`.
    """
    cdef Py_ssize_t n = features.shape[0], count, visit, j, at, start, i
    cdef Py_ssize_t[::1] order = np.arange(n)
    cdef double[::1] diagonal = np.zeros(n), response = np.zeros(columns.width)
    cdef double worst, slope, new, value
    with nogil:
        for j in range(n):
            columns.poll(j)
            start = columns.start(features[j])
            for at in range(start, columns.start(features[j] + 1)):
                value = columns.value(at)
                diagonal[j] += row_curvature[columns.column(at, start)] * value * value
    for count in range(max_sweeps):
        shuffle(order, seed + count)
        worst = 0
        with nogil:
            for visit in range(n):
                columns.poll(visit)
                j = order[visit]
                slope = gradient[j] + columns.dot(features[j], &response[0])
                worst = max(worst, lasso_violation(weights[j], slope))
                new = lasso_minimum(weights[j], slope, diagonal[j] / OVER_RELAXATION)
                if new == weights[j]:
                    continue
                value, weights[j] = new - weights[j], new
                start = columns.start(features[j])
                for at in range(start, columns.start(features[j] + 1)):
                    i = columns.column(at, start)
                    response[i] += value * row_curvature[i] * columns.value(at)
        if worst <= tolerance:
            return count + 1
    return 0
