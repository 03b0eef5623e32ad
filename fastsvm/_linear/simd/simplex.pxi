# Crammer and Singer's loss. A target is the indicator of the row's class, and target - alpha lies
# on the unit simplex. The classes where it is positive are the row's "face".
# `fastsvm._linear.problem.Loss` describes the methods.


cdef inline double smallest(const double* values, Py_ssize_t k) noexcept nogil:
    cdef double least = values[0]
    cdef Py_ssize_t m
    for m in range(1, k):
        least = min(least, values[m])
    return least


cdef inline double water_level(
    const double* values, Py_ssize_t k, double level, Py_ssize_t n_fixed
) noexcept nogil:
    """Average the values below the level until it settles (Michelot, 1986).

    The first level joins the sum, and `n_fixed` joins the count.
    """
    cdef double first = level, total
    cdef Py_ssize_t m, count, previous = k + 2
    while True:
        total, count = first, n_fixed
        for m in range(k):
            total += values[m] if values[m] < level else 0.0
            count += values[m] < level
        if count >= previous or count <= 1:
            return level
        level, previous = total / count, count


cdef void project(
    const double* target, double* point, double mu, double* alpha, Py_ssize_t k
) noexcept nogil:
    """Set alpha to the feasible point nearest to point / mu, overwriting `point`.

    The own class's bound of 1 is brought in only if reached, so a tiny alpha keeps its digits.
    """
    cdef Py_ssize_t m, own = 0
    for m in range(k):
        own = m if target[m] else own
    cdef double origin = point[own], level, own_alpha
    for m in range(k):
        point[m] -= origin
    point[own] = INFINITY
    level = water_level(point, k, 0, 1)
    own_alpha = min(-level / mu, 1.0)
    if own_alpha == 1:
        origin = smallest(point, k)
        for m in range(k):
            point[m] -= origin
        level = water_level(point, k, mu, 0)
    for m in range(k):
        alpha[m] = min(point[m] - level, 0.0) / mu
    alpha[own] = own_alpha


cdef inline double face_kink_distance(
    const double* target, const double* residual, const double* alpha, Py_ssize_t k
) noexcept nogil:
    cdef double inside = 0, outside = INFINITY
    cdef Py_ssize_t m, count = 0
    for m in range(k):
        if alpha[m] < target[m]:
            inside = residual[m]
            count += 1
        else:
            outside = min(outside, residual[m])
    return outside - inside if count == 1 else 0


cdef inline double face_gap(
    const double* target, const double* residual, const double* alpha, Py_ssize_t k
) noexcept nogil:
    cdef double least = smallest(residual, k), loss_gap = 0
    cdef Py_ssize_t m
    for m in range(k):
        loss_gap += (target[m] - alpha[m]) * (residual[m] - least)
    return loss_gap


@cython.final
cdef class SimplexLoss:
    @property
    def curvature(self):
        return 0.0

    def feasible(self, const double[:, ::1] target, alpha):
        result = alpha.copy()
        cdef double[:, ::1] out = result
        cdef Py_ssize_t k = out.shape[1], i, m
        cdef double[::1] point = np.empty(k)
        cdef double total, size, excess
        with nogil:
            for i in range(out.shape[0]):
                total = size = excess = 0
                for m in range(k):
                    point[m] = out[i, m]
                    total += point[m]
                    size = max(size, point[m])
                    excess = max(excess, point[m] - target[i, m])
                # Projection would round a feasible row, and every change costs a pass over it.
                if excess > 0 or fabs(total) > 1e-14 * size:
                    project(&target[i, 0], &point[0], 1, &out[i, 0], k)
        return result

    def dual_sum(self, Terms terms):
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(terms.n):
            total += terms.c[i] * dense_dot(&terms.t[i, 0], terms.a + i * terms.k, terms.k)
        return total

    def best_alphas(
        self, Terms terms, double mu, const double[:, ::1] move, double step, double[:, ::1] out
    ):
        cdef Py_ssize_t k = terms.k, i, m
        cdef double[::1] point = np.empty(k)
        cdef double total = 0
        with nogil:
            for i in range(terms.n):
                for m in range(k):
                    point[m] = terms.r[i * k + m] - step * move[i, m]
                    point[m] += mu * terms.a0[i * k + m]
                project(&terms.t[i, 0], &point[0], mu, &out[i, 0], k)
                for m in range(k):
                    point[m] = terms.a[i * k + m] - out[i, m]
                total += terms.c[i] * dense_dot(&point[0], &move[i, 0], k)
        return total

    def measure(self, Terms terms):
        cdef Py_ssize_t k = terms.k, i
        cdef double loss = 0, loss_gap = 0
        cdef const double* residual
        for i in range(terms.n):
            residual = terms.r + i * k
            loss += terms.c[i] * (dense_dot(&terms.t[i, 0], residual, k) - smallest(residual, k))
            loss_gap += terms.c[i] * face_gap(&terms.t[i, 0], residual, terms.a + i * k, k)
        return loss, max(loss_gap, 0.0)

    def kink_distance(self, Terms terms):
        result = np.empty(terms.n)
        cdef double[::1] out = result
        cdef Py_ssize_t k = terms.k, i
        for i in range(terms.n):
            out[i] = face_kink_distance(&terms.t[i, 0], terms.r + i * k, terms.a + i * k, k)
        return result

    def zone(self, target, alpha):
        return np.flatnonzero(np.count_nonzero(alpha < target, axis=1) > 1)

    def edges(self, Terms terms, drift):
        """From the class of the face whose alpha fell most, to that whose alpha rose most."""
        room, rows = terms.target - terms.alpha, np.arange(terms.n)
        rising = np.where(room > 0, drift, -INFINITY).argmax(axis=1)
        others = np.where(room > 0, drift, INFINITY)
        others[rows, rising] = INFINITY
        falling, direction = others.argmin(axis=1), np.zeros(room.shape)
        direction[rows, rising], direction[rows, falling] = 1, -1
        slope = terms.residual[rows, rising] - terms.residual[rows, falling]
        return direction, slope, room[rows, falling], room[rows, rising]

    def sweep(
        self, Steps steps, Terms terms, Py_ssize_t[::1] order, double[:, ::1] weights, double band
    ):
        cdef DesignMatrix rows = steps.rows
        cdef Sweep sweep = Sweep(0, 0, 0, 0, 0)
        cdef Py_ssize_t k = terms.k, visit, i, m, row
        cdef double[::1] point = np.empty(k), new = np.empty(k), seen = np.empty(k)
        cdef double mu, change, squares, limit
        cdef const double* target
        cdef double* residual
        cdef double* alpha
        with nogil:
            for visit in range(order.shape[0]):
                rows.poll(visit)
                terms.prefetch_visits(rows, &order[visit], order.shape[0] - visit)
                i = order[visit]
                row, target = terms.row[i], &terms.t[i, 0]
                residual, alpha = terms.r + i * k, terms.a + i * k
                # A rival that was far from the face when last scored is left where it is. The own
                # class is always scored, since `project` measures the others from it.
                limit = smallest(residual, k) + 2 * band
                for m in range(k):
                    seen[m] = 1 / TINY
                    if target[m] or alpha[m] < 0 or residual[m] <= limit:
                        residual[m] = target[m] - rows.dot(row, &weights[m, 0])
                        seen[m] = residual[m]
                if face_kink_distance(target, &seen[0], alpha, k) > band:
                    continue
                order[sweep.n_kept] = i
                sweep.n_kept += 1
                sweep.loss_gap += terms.c[i] * face_gap(target, &seen[0], alpha, k)
                mu = max(terms.c[i] * steps.norms[i], TINY)
                for m in range(k):
                    point[m] = seen[m] + mu * alpha[m]
                project(target, &point[0], mu, &new[0], k)
                squares = 0
                for m in range(k):
                    change = new[m] - alpha[m]
                    if change != 0:
                        alpha[m] = new[m]
                        steps.take(row, terms.c[i] * change, &weights[m, 0])
                        sweep.gain += terms.c[i] * change * (residual[m] - mu * change / 2)
                        squares += change * change
                sweep.squared_moves += mu * mu * squares
                sweep.n_moved += squares > 0
        return sweep
