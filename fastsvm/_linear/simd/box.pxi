# Hinge and epsilon-insensitive losses, plain or squared: those whose alpha lies in an interval.
# `fastsvm._linear.problem.Loss` describes the methods.

from libc.math cimport copysign

cdef enum:
    BLOCK = 256


cdef struct Box:
    double epsilon
    double curvature
    double bound  # The largest size of alpha.
    double wrong_side  # The same, on the side opposite to the target's sign.


cdef inline double clipped(Box box, double target, double alpha) noexcept nogil:
    # Multiplied by the sign, since a branch on it would often be guessed wrong.
    cdef double sign = copysign(1.0, target)
    return sign * min(max(sign * alpha, -box.wrong_side), box.bound)


cdef inline double best_alpha(Box box, double target, double point, double slope) noexcept nogil:
    return clipped(box, target, slope * (point - min(max(point, -box.epsilon), box.epsilon)))


cdef inline double row_loss(Box box, double target, double residual) noexcept nogil:
    cdef double size = target * residual if box.wrong_side == 0 else fabs(residual)
    cdef double excess = max(size - box.epsilon, 0.0)
    return excess * excess if box.curvature else excess


cdef inline double row_bound(Box box, double residual, double alpha) noexcept nogil:
    """The lower bound that alpha gives on the row's loss."""
    return alpha * (residual - 0.5 * box.curvature * alpha) - box.epsilon * fabs(alpha)


cdef inline double row_kink_distance(
    Box box, double target, double residual, double alpha
) noexcept nogil:
    cdef double size = target * residual if box.wrong_side == 0 else fabs(residual)
    cdef double beyond = (residual if alpha > 0 else -residual) - box.epsilon
    beyond = beyond if fabs(alpha) == box.bound else 0.0
    return box.epsilon - size if alpha == 0 else beyond


cdef inline double update_alpha(
    Box box,
    double target,
    double residual,
    double cost,
    double norm,
    double relaxation,
    double* alpha,
    Sweep* sweep,
) noexcept nogil:
    """Take one step of dual coordinate descent. Return the change in cost * alpha."""
    cdef double old = alpha[0], bound = row_bound(box, residual, old), mu = max(cost * norm, TINY)
    cdef double slope = relaxation / (box.curvature + mu)
    cdef double point = old + slope * (residual - box.curvature * old), flat = slope * box.epsilon
    cdef double new = clipped(box, target, point - min(max(point, -flat), flat))
    cdef double move = mu * (new - old)
    alpha[0] = new
    sweep.loss_gap += cost * (row_loss(box, target, residual) - bound)
    sweep.gain += cost * (row_bound(box, residual, new) - bound - move * (new - old) / 2)
    sweep.squared_moves += move * move
    sweep.n_moved += new != old
    return cost * (new - old)


@cython.final
cdef class BoxLoss:
    """With `one_sided`, targets are -1 or 1 and a score beyond its target costs nothing."""

    cdef Box box

    def __init__(self, *, bint one_sided, bint squared, double epsilon=0):
        self.box.epsilon = epsilon
        self.box.curvature = 0.5 if squared else 0
        self.box.bound = INFINITY if squared else 1
        self.box.wrong_side = 0 if one_sided else self.box.bound

    @property
    def curvature(self):
        return self.box.curvature

    def feasible(self, const double[:, ::1] target, const double[:, ::1] alpha):
        result = np.empty((alpha.shape[0], 1))
        cdef double* out = <double*>address(result)
        cdef Box box = self.box
        cdef Py_ssize_t i
        if out:
            for i in range(alpha.shape[0]):
                out[i] = clipped(box, (&target[0, 0])[i], (&alpha[0, 0])[i])
        return result

    def dual_sum(self, Terms terms):
        cdef Box box = self.box
        cdef double total = 0
        cdef double bounds[BLOCK]
        cdef Py_ssize_t first = 0, size, j
        while first < terms.n:
            size = min(<Py_ssize_t>BLOCK, terms.n - first)
            for j in range(size):
                bounds[j] = row_bound(box, (&terms.t[first, 0])[j], terms.a[first + j])
            total += dense_dot(&terms.c[first], &bounds[0], size)
            first += size
        return total

    def best_alphas(
        self, Terms terms, double mu, const double[:, ::1] move, double step, double[:, ::1] out
    ):
        cdef Box box = self.box
        cdef double slope = 1 / (box.curvature + mu), total = 0
        cdef double shares[BLOCK]
        cdef Py_ssize_t first = 0, size, i, j
        if terms.n == 0:
            return 0.0
        cdef const double* target = &terms.t[0, 0]
        cdef const double* shift = &move[0, 0]
        cdef double* alpha = &out[0, 0]
        with nogil:
            while first < terms.n:
                size = min(<Py_ssize_t>BLOCK, terms.n - first)
                for j in range(size):
                    i = first + j
                    alpha[i] = best_alpha(
                        box, target[i], terms.r[i] - step * shift[i] + mu * terms.a0[i], slope
                    )
                    shares[j] = (terms.a[i] - alpha[i]) * shift[i]
                total += dense_dot(&terms.c[first], &shares[0], size)
                first += size
        return total

    def measure(self, Terms terms):
        cdef Box box = self.box
        cdef double loss = 0, loss_gap = 0
        cdef double losses[BLOCK]
        cdef double gaps[BLOCK]
        cdef Py_ssize_t first = 0, size, i, j
        cdef const double* target = &terms.t[0, 0] if terms.n else NULL
        while first < terms.n:
            size = min(<Py_ssize_t>BLOCK, terms.n - first)
            for j in range(size):
                i = first + j
                losses[j] = row_loss(box, target[i], terms.r[i])
                gaps[j] = losses[j] - row_bound(box, terms.r[i], terms.a[i])
            loss += dense_dot(&terms.c[first], &losses[0], size)
            loss_gap += dense_dot(&terms.c[first], &gaps[0], size)
            first += size
        return loss, max(loss_gap, 0.0)

    def kink_distance(self, Terms terms):
        result = np.empty(terms.n)
        cdef double[::1] out = result
        cdef Box box = self.box
        cdef const double* target = &terms.t[0, 0] if terms.n else NULL
        cdef Py_ssize_t i
        for i in range(terms.n):
            out[i] = row_kink_distance(box, target[i], terms.r[i], terms.a[i])
        return result

    def zone(self, target, const double[:, ::1] alpha):
        result = np.empty(alpha.shape[0], dtype=np.intp)
        cdef Py_ssize_t[::1] out = result
        cdef Py_ssize_t i, n_free = 0
        cdef bint no_kink_at_zero = self.box.wrong_side != 0 and self.box.epsilon == 0
        cdef double size, bound = self.box.bound
        for i in range(alpha.shape[0]):
            size = fabs(alpha[i, 0])
            out[n_free] = i
            n_free += (size < bound) & ((size > 0) | no_kink_at_zero)
        return result[:n_free]

    def edges(self, Terms terms, drift):
        direction, size = np.copysign(1.0, terms.alpha), np.abs(terms.alpha[:, 0])
        slope = (direction * terms.residual)[:, 0] - self.box.curvature * size - self.box.epsilon
        past_zero = 0 if self.box.epsilon else self.box.wrong_side
        return direction, slope, size + past_zero, self.box.bound - size

    def sweep(
        self, Steps steps, Terms terms, Py_ssize_t[::1] order, double[:, ::1] weights, double band
    ):
        cdef DesignMatrix rows = steps.rows
        cdef Box box = self.box
        cdef Sweep sweep = Sweep(0, 0, 0, 0, 0)
        cdef Py_ssize_t visit, i, row
        cdef double target, residual, change
        with nogil:
            for visit in range(order.shape[0]):
                rows.poll(visit)
                terms.prefetch_visits(rows, &order[visit], order.shape[0] - visit)
                i = order[visit]
                row, target = terms.row[i], terms.t[i, 0]
                residual = target - rows.dot(row, &weights[0, 0])
                if row_kink_distance(box, target, residual, terms.a[i]) > band:
                    continue
                order[sweep.n_kept] = i
                sweep.n_kept += 1
                change = update_alpha(
                    box, target, residual, terms.c[i], steps.norms[i], 1, &terms.a[i], &sweep
                )
                if change != 0:
                    steps.take(row, change, &weights[0, 0])
        return sweep
