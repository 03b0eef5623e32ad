"""The one problem that every kernel machine reduces to, and a point in it.

    minimise    beta' K beta / 2 + linear' beta + epsilon * sum(alpha)
    subject to  beta = alpha[0] - alpha[1],  0 <= alpha <= bound

With one group, sum(beta) keeps its starting value. With two, the sum of each part of alpha does.
Both parts of a sample share one kernel row and one entry of `product`, which is K beta.

A point is optimal when, in each group, no slope of a move down exceeds a slope of a move up. The
largest excess is the gap (Keerthi, Shevade, Bhattacharyya and Murthy, 2001) that `tol` bounds.
"""

cimport cython
from libc.float cimport FLT_EPSILON
from libc.math cimport NAN, fabs, isfinite

import numpy as np

# An entry that is further from its bounds than this share of its range is free in earnest.
cdef double NEAR_BOUND = 0.125
cdef double RESIDUE = 1e-12  # What many steps' rounding can leave, as a share of the largest beta.


def feasible_point(problem, near=None):
    """An alpha that meets the constraints, changing few entries of `near` (by default, zero)."""
    cdef const double[:, ::1] bound = problem.bound
    point = np.zeros((2, bound.shape[1])) if near is None else np.array(near, order="C")
    if point.shape != problem.bound.shape:
        raise ValueError("The starting point has the wrong size.")
    cdef double[:, ::1] alpha = point
    cdef double totals[2]
    if problem.totals is not None:
        totals[0], totals[1] = problem.totals
    make_feasible(
        &alpha[0, 0], &alpha[1, 0], &bound[0, 0], &bound[1, 0], bound.shape[1],
        NULL if problem.totals is None else totals,
    )
    return point


cdef void make_feasible(
    double* positive, double* negative, const double* positive_bound, const double* negative_bound,
    Py_ssize_t n, const double* totals,
) noexcept nogil:
    """Clip to the bounds, then bring the parts' sums to `totals`, or else to the smaller one."""
    cdef double first = clip(positive, positive_bound, n)
    cdef double second = clip(negative, negative_bound, n)
    cdef double total = totals[0] if totals else min(first, second)
    adjust_sum(positive, positive_bound, n, total - first, 1e-14 * total)
    total = totals[1] if totals else total
    adjust_sum(negative, negative_bound, n, total - second, 1e-14 * total)


cdef double clip(double* alpha, const double* bound, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    for t in range(n):
        alpha[t] = min(alpha[t], bound[t]) if alpha[t] > 0 else 0
        total += alpha[t]
    return total


cdef void adjust_sum(
    double* alpha, const double* bound, Py_ssize_t n, double change, double negligible
) noexcept nogil:
    """Free variables go first: those at a bound probably belong there. A negligible change takes
    none off a bound."""
    cdef double goal
    for turn in range(2):
        for t in range(n):
            if fabs(change) > negligible and (turn or 0 < alpha[t] < bound[t]):
                goal = bound[t] if change > 0 else 0
                if fabs(goal - alpha[t]) > fabs(change) + negligible:
                    goal = alpha[t] + change
                change -= goal - alpha[t]
                alpha[t] = goal
    for t in range(n):
        if 2 * fabs(change) < min(alpha[t], bound[t] - alpha[t]):
            alpha[t] += change
            return


@cython.final
cdef class Variables:
    def __init__(self, Py_ssize_t n):
        self.n = n
        self.alpha = self.alpha_array = np.zeros((2, n))
        self.product = self.product_array = np.zeros(n)
        self.up, self.down = np.empty((2, n)), np.empty((2, n))

    def pose(self, problem):
        """Take a problem's terms. Every variable must then be refreshed."""
        self.linear, self.bound = problem.linear, problem.bound
        self.epsilon, self.n_groups = problem.epsilon, problem.n_groups
        if not self.linear.shape[0] == self.bound.shape[1] == self.n or self.bound.shape[0] != 2:
            raise ValueError("The problem has the wrong size.")

    cdef void refresh(self, Py_ssize_t t) noexcept nogil:
        for group in range(self.n_groups):
            self.up[group, t] = self.offset(t, group, POSITIVE)
            self.down[group, t] = self.offset(t, group, NEGATIVE)

    cdef bint snap_to_bounds(self, double[:, ::1] snapped) noexcept nogil:
        """Whether nothing but the solver's rounding keeps a group's free entries off their bounds.
        `snapped` gets alpha with them on those."""
        cdef double residue = 0, alpha, bound
        cdef Py_ssize_t t
        cdef int part, was_free = 0, is_free = 0  # A bit for each group.
        for t in range(self.n):
            residue = max(residue, RESIDUE * fabs(self.beta(t)))
        for part in range(2):
            for t in range(self.n):
                alpha, bound = self.alpha[part, t], self.bound[part, t]
                was_free |= (0 < alpha < bound) << part % self.n_groups
                if NEAR_BOUND * bound > residue:
                    alpha = 0 if alpha < residue else bound if alpha > bound - residue else alpha
                is_free |= (0 < alpha < bound) << part % self.n_groups
                snapped[part, t] = alpha
        return was_free != is_free

    cdef double multiplier(self, int group) noexcept nogil:
        """`middle[group]`, unless the group's entries are free only because weights were rounded.

        The objective is then flat over a range of multipliers, and the sign of the rounding would
        choose an end. So those entries count as at their bounds, which gives the middle.
        """
        cdef double total = 0, residue = 0, low = INFINITY, high = -INFINITY
        cdef double alpha, bound, distance, slope
        cdef int part
        for part in range(group, group + 3 - self.n_groups):
            for t in range(self.n):
                alpha, bound = self.alpha[part, t], self.bound[part, t]
                distance = min(alpha, bound - alpha)
                if distance > NEAR_BOUND * bound:
                    return self.middle[group]
                total += alpha
                residue += distance
                slope = self.product[t] + self.linear[t] + (1 - 2 * part) * self.epsilon
                if bound > 0 and (2 * alpha < bound) == (part == POSITIVE):
                    low = min(low, slope)
                elif bound > 0:
                    high = max(high, slope)
        if 0 < residue <= FLT_EPSILON * total and isfinite(high - low):
            return (low + high) / 2
        return self.middle[group]

    cdef double survey(self, const Py_ssize_t* members, Py_ssize_t n) noexcept nogil:
        """Summarise the slopes of these variables. Return the gap, or NaN after an overflow."""
        cdef double gap = 0, size = 0, low, high, up, down, first = 0, total
        cdef Py_ssize_t n_free, k, t
        self.n_free = 0
        for group in range(self.n_groups):
            low, high, total, n_free = INFINITY, -INFINITY, 0, 0
            for k in range(n):
                t = members[k]
                size += fabs(self.product[t])
                up = self.product[t] + self.up[group, t]
                down = self.product[t] + self.down[group, t]
                low, high = min(low, up), max(high, down)
                if up == down and self.is_free(t):
                    first = first if n_free else up
                    total += up - first
                    n_free += 1
            self.low[group], self.high[group] = low, high
            self.n_free += n_free
            gap = max(gap, high - low)
            if n_free:
                self.middle[group] = first + total / n_free
            elif isfinite(low) and isfinite(high):
                self.middle[group] = (low + high) / 2
            else:
                self.middle[group] = low if isfinite(low) else high if isfinite(high) else 0
        return gap if isfinite(size) else NAN
