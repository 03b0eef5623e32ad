# Coordinate descent on the lasso problem  g's + s'Hs / 2 + |w + s|_1,  given H or its factor.

# The momentum reaches a half after this many sweeps.
cdef double MOMENTUM_DELAY = 5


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


cdef inline void move_scores(
    DesignMatrix columns, Py_ssize_t j, double change, const double* row_curvature, double* response
) noexcept nogil:
    cdef Py_ssize_t start = columns.start(j), at, i
    for at in range(start, columns.start(j + 1)):
        i = columns.column(at, start)
        response[i] += change * row_curvature[i] * columns.value(at)


def descend_on_columns(
    DesignMatrix columns,
    const Py_ssize_t[::1] features,
    const double[::1] row_curvature,
    double[::1] weights,
    const double[::1] gradient,
    *,
    double tolerance,
    Py_ssize_t max_sweeps,
    uint64_t seed,
):
    """Update the weights, for H = X' diag(row_curvature) X, with momentum as in dual descent.

    Return the sweeps that it took to meet `tolerance`, or 0 if it was not met.
    `columns` holds the transpose of X. `weights` and `gradient` cover only `features`.
    """
    cdef Py_ssize_t n = features.shape[0], n_rows = columns.width - 1, count, visit, j, at, i
    cdef Py_ssize_t n_falls = 0, start
    cdef Py_ssize_t[::1] order = np.arange(n)
    cdef double[::1] diagonal = np.zeros(n), first = np.array(weights), last = np.array(weights)
    # Each row's curvature times the change in its score.
    cdef double[::1] response = np.zeros(columns.width), last_response = np.zeros(columns.width)
    cdef double[::1] softness = np.divide(
        1, row_curvature, out=np.zeros(n_rows), where=np.greater(row_curvature, 0)
    )
    cdef double worst, slope, new, value, momentum, model, last_model = 0
    if n == 0:
        return 1
    with nogil:
        for j in range(n):
            columns.poll(j)
            start = columns.start(features[j])
            for at in range(start, columns.start(features[j] + 1)):
                value = columns.value(at)
                diagonal[j] += row_curvature[columns.column(at, start)] * value * value
    for count in range(max_sweeps):
        shuffle(order, seed + count)
        worst, momentum = 0, max(n_falls - 1, 0) / (n_falls + MOMENTUM_DELAY)
        with nogil:
            push_on(&weights[0], &last[0], momentum, n)
            push_on(&response[0], &last_response[0], momentum, n_rows)
            for j in range(n):
                if weights[j] != 0 and weights[j] * last[j] <= 0:  # Momentum stops at the kink.
                    move_scores(columns, features[j], -weights[j], &row_curvature[0], &response[0])
                    weights[j] = 0
            for visit in range(n):
                columns.poll(visit)
                if visit + 4 < n:
                    columns.prefetch_row(features[order[visit + 4]])
                j = order[visit]
                slope = gradient[j] + columns.stored_dot(features[j], &response[0])
                worst = max(worst, lasso_violation(weights[j], slope))
                new = lasso_minimum(weights[j], slope, diagonal[j])
                if new == weights[j]:
                    continue
                value, weights[j] = new - weights[j], new
                move_scores(columns, features[j], value, &row_curvature[0], &response[0])
            model = 0
            for j in range(n):
                model += gradient[j] * (weights[j] - first[j]) + (fabs(weights[j]) - fabs(first[j]))
            for i in range(n_rows):
                model += response[i] * response[i] * softness[i] / 2
        if worst <= tolerance:
            return count + 1
        n_falls, last_model = n_falls + 1 if model < last_model else 0, model
    return 0
