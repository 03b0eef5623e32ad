# Dual coordinate descent on several problems at once, one in each vector lane.

cdef enum:
    LANES = 16

N_LANES = LANES


cdef inline void lanes_dot(
    const value_t* x, const column_t* columns, Py_ssize_t n, const float* w, float* out
) noexcept nogil:
    cdef float even[LANES]
    cdef float odd[LANES]
    cdef const float* a
    cdef const float* b
    cdef float x_a, x_b
    cdef Py_ssize_t j = 0, m
    for m in range(LANES):
        even[m] = 0
        odd[m] = 0
    while j < n:
        a, x_a = w + <Py_ssize_t>columns[j] * LANES, <float>x[j]
        b, x_b = a, 0
        if j + 1 < n:
            b, x_b = w + <Py_ssize_t>columns[j + 1] * LANES, <float>x[j + 1]
        for m in range(LANES):
            even[m] += x_a * a[m]
            odd[m] += x_b * b[m]
        j += 2
    for m in range(LANES):
        out[m] += even[m] + odd[m]


cdef inline void lanes_add(
    const value_t* x, const column_t* columns, Py_ssize_t n, const float* scales, float* w
) noexcept nogil:
    cdef float sums[LANES]
    cdef float* line
    cdef float value
    cdef Py_ssize_t j, m
    for j in range(n):
        line, value = w + <Py_ssize_t>columns[j] * LANES, <float>x[j]
        # With all the reads before the writes, an overlap cannot stop these from vectorising.
        for m in range(LANES):
            sums[m] = line[m] + value * scales[m]
        for m in range(LANES):
            line[m] = sums[m]


cdef inline void lanes_row(
    const value_t* x, DesignMatrix rows, Py_ssize_t i, float* w, float* lanes, bint add
) noexcept nogil:
    """Either w += x_i lanes', or lanes += w'x_i. The constant column is left out."""
    cdef Py_ssize_t at = rows.starts[i], n = rows.starts[i + 1] - at
    if rows.short_columns and add:
        lanes_add(x + at, rows.short_columns + at, n, lanes, w)
    elif rows.short_columns:
        lanes_dot(x + at, rows.short_columns + at, n, w, lanes)
    elif add:
        lanes_add(x + at, rows.long_columns + at, n, lanes, w)
    else:
        lanes_dot(x + at, rows.long_columns + at, n, w, lanes)


cdef void visit_row(DesignMatrix X, Py_ssize_t i, float* w, float* lanes, bint add) noexcept nogil:
    cdef float* constant = w + (X.width - 1) * LANES
    cdef Py_ssize_t m
    for m in range(LANES):
        if add:
            constant[m] += <float>X.bias * lanes[m]
        else:
            lanes[m] = <float>X.bias * constant[m]
    if X.singles:
        lanes_row(X.singles, X, i, w, lanes, add)
    else:
        lanes_row(X.doubles, X, i, w, lanes, add)


cdef inline void prefetch_weights(DesignMatrix rows, Py_ssize_t i, const float* w) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(rows.starts[i], rows.starts[i + 1]):
        prefetch(w + rows.column(at, 0) * LANES)


def sweep_lanes(
    DesignMatrix rows,
    BoxLoss loss,
    const Py_ssize_t[::1] order,
    const double[:, ::1] target,
    const double[:, ::1] cost,
    double[:, ::1] alpha,
    float[:, ::1] weights,
    double relaxation,
):
    """Sweep over sparse rows. Arrays have a column per problem, and `weights` has N_LANES.

    Return a record of the sweep for each problem.
    """
    cdef const double[::1] norms = rows.squared_norms()
    cdef Box box = loss.box
    cdef Sweep sweeps[LANES]
    cdef float lanes[LANES]
    cdef Py_ssize_t k = alpha.shape[1], visit, i, m
    cdef bint moved
    cdef double residual
    memset(sweeps, 0, sizeof(sweeps))
    with nogil:
        for visit in range(order.shape[0]):
            rows.poll(visit)
            if visit + 3 < order.shape[0]:
                i = order[visit + 3]
                rows.prefetch_row(i)
                for m in range((k + 7) // 8):
                    prefetch(&target[i, 8 * m])
                    prefetch(&cost[i, 8 * m])
                    prefetch(&alpha[i, 8 * m])
                prefetch_weights(rows, order[visit + 1], &weights[0, 0])
            i, moved = order[visit], False
            visit_row(rows, i, &weights[0, 0], lanes, False)
            for m in range(k):
                residual, lanes[m] = target[i, m] - lanes[m], 0
                if cost[i, m] and row_kink_distance(box, target[i, m], residual, alpha[i, m]) <= 0:
                    lanes[m] = <float>update_alpha(
                        box, target[i, m], residual, cost[i, m], norms[i], relaxation,
                        &alpha[i, m], &sweeps[m],
                    )
                    moved = True
            if moved:
                visit_row(rows, i, &weights[0, 0], lanes, True)
    return [sweeps[m] for m in range(k)]
