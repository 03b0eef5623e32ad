"""A primal active-set method for the one-group problem of `variables.pyx` (Scheinberg, 2006).

SMO gains little from a warm start: where K is ill-conditioned, most of its steps only balance the
free variables against each other. Newton's step does that at once, so the work here grows with the
number of variables that must change sides, which is small between neighbouring values of C.

The members are the variables that may move. `factor` is L, by columns, with
L L' = K[members, members] + constant * 11' + ridge * I. Steps sum to zero, so the constant changes
none. The ridge turns the step along a flat direction into a long one, which a bound ends.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove
from scipy.linalg.cython_blas cimport drot, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from fastsvm._runtime.buffer cimport require, reserve
from fastsvm._dual.variables cimport NEGATIVE, POSITIVE

import numpy as np

cdef double RIDGE = 1e-12


@cython.final
cdef class Pivoter:
    """Needs an active set in float64 with nothing shrunk, and BLAS on one thread."""

    def __init__(self, ActiveSet active not None, double scale):
        """`scale` is the largest entry of K."""
        self.active, self.variables = active, active.variables
        self.capacity = <int>min(self.variables.n, MOST_MEMBERS)
        self.stride = self.capacity | 8  # A power of two would crowd one set of the CPU cache.
        self.constant, self.ridge = scale, RIDGE * scale
        self.factor = np.empty(self.stride * self.capacity)
        self.ones, self.slopes, self.direction, self.steps = np.empty((4, self.capacity))
        self.samples, self.moved = np.empty((2, self.capacity), dtype=np.intp)
        self.is_member = np.zeros(self.variables.n, dtype=np.uint8)

    def __dealloc__(self):
        free(self.pointers.allocation)

    cdef void forget(self) noexcept nogil:
        """Call this when anything but a change of scale has moved the variables."""
        self.is_member[:] = False
        self.size = 0

    cdef int run(self, double tol, double max_work, Py_ssize_t max_size) except -1 nogil:
        """Return whether the gap has reached `tol`. Either way the point is feasible and no worse,
        and its products are current."""
        cdef Py_ssize_t n = self.variables.n
        cdef int size, quota
        cdef double gap = self.variables.survey(&self.active.order[0], n)
        self.work, self.n_pivots, self.multiplier = 0, 0, self.variables.middle[0]
        if gap <= tol:
            return True
        size = self.size or self.enlist_free()
        while self.work < max_work and self.size <= max_size and self.extend(size):
            self.descend()
            self.active.cache.round += 1
            self.active.add_steps(&self.moved[0], &self.steps[0], self.n_moved, True)
            self.work += 5000 + n * (20 + 0.6 * self.n_moved)
            gap = self.variables.survey(&self.active.order[0], n)
            if not gap > tol:
                return gap <= tol
            self.active.monitor.raise_if_aborted()
            if self.size == 0:
                self.multiplier = self.variables.middle[0]
            # The products cost as much for one newcomer as for many, but many are often alike.
            quota = <int>min(2 + sqrt(n) / 8 + self.size / 20.0, MOST_ENTERING)
            if self.size + 2 * quota > self.capacity < n:
                break
            size = self.enlist_violators(self.size, POSITIVE, quota, tol / 4)
            size = self.enlist_violators(size, NEGATIVE, quota, tol / 4)
            if size == self.size and self.n_moved == 0:
                break
        self.forget()
        return False

    cdef void enlist(self, int position, Py_ssize_t t, int part) noexcept nogil:
        self.members[position] = Member(t, part, 0)
        self.samples[position], self.is_member[t] = self.active.sample_of[t], True

    cdef int enlist_free(self) noexcept nogil:
        """Return their number, which `extend` refuses if it is too large."""
        cdef int size = 0
        for t in range(self.variables.n):
            if self.variables.is_free(t):
                if size < self.capacity:
                    self.enlist(size, t, POSITIVE if self.variables.beta(t) > 0 else NEGATIVE)
                size += 1
        return size

    cdef int enlist_violators(self, int first, int toward, int quota, double least) noexcept nogil:
        """Add those that gain most from a move toward a sign. Return the position after them."""
        cdef double gains[MOST_ENTERING]
        cdef Py_ssize_t chosen[MOST_ENTERING]
        cdef const double* offsets = &self.variables.up[0, 0]
        cdef double sign = -1, gain
        cdef int n_chosen = 0, k
        if toward == NEGATIVE:
            offsets, sign = &self.variables.down[0, 0], 1
        for t in range(self.variables.n):
            gain = sign * (self.variables.product[t] + offsets[t] - self.multiplier)
            if gain > least and not self.is_member[t]:
                k = min(n_chosen, quota - 1)
                n_chosen = k + 1
                while k and gains[k - 1] < gain:
                    gains[k], chosen[k] = gains[k - 1], chosen[k - 1]
                    k -= 1
                gains[k], chosen[k] = gain, t
                least = gains[quota - 1] if n_chosen == quota else least
        for k in range(n_chosen):
            self.enlist(first + k, chosen[k], self.variables.part_to_move(chosen[k], 0, toward))
        return first + n_chosen

    cdef int extend(self, int size) except -1 nogil:
        """Add the enlisted members' rows to L. Return false for too many, or an indefinite K."""
        cdef int old = self.size, new = size - old, failed = 0, i, j
        cdef double one = 1, minus_one = -1
        if new == 0 or size > self.capacity:
            return new == 0
        require(reserve(&self.pointers, new * (sizeof(void*) + size * sizeof(double))))
        cdef double** rows = <double**>self.pointers.data
        cdef double* L = &self.factor[0]
        cdef double* corner = L + old * self.stride + old
        for i in range(new):
            rows[i] = <double*>(rows + new) + i * size
        self.active.evaluator.compute_block(
            &self.samples[old], new, &self.samples[0], size, <void**>rows, False
        )
        for j in range(size):
            for i in range(new):
                L[j * self.stride + old + i] = rows[i][j] + self.constant
        for i in range(new):
            corner[i * self.stride + i] += self.ridge
        if old:
            dtrsm("R", "L", "T", "N", &new, &old, &one, L, &self.stride, L + old, &self.stride)
            dsyrk(
                "L", "N", &new, &old, &minus_one, L + old, &self.stride, &one, corner, &self.stride
            )
        dpotrf("L", &new, corner, &self.stride, &failed)
        self.size = size
        self.work += <double>new * size * (self.active.evaluator.costs.entry + 0.2 * size)
        return not failed

    cdef void remove(self, int position) noexcept nogil:
        """Drop a member's row of L, and rotate its column into those after it. `ones` and `slopes`
        turn as two more rows would."""
        cdef double* L = &self.factor[0]
        cdef double* spare = &self.direction[0]
        cdef double* column
        cdef double one = self.ones[position], slope = self.slopes[position], length, c, s
        cdef int size = self.size - 1, unit = 1, below, j
        self.is_member[self.members[position].variable] = False
        for j in range(position + 1):
            column = L + j * self.stride + position
            memmove(
                column if j < position else spare + position, column + 1,
                (size - position) * sizeof(double),
            )
        for j in range(position, size):
            column, below = L + j * self.stride + j, size - j
            memcpy(column, column + self.stride + 1, below * sizeof(double))
            length = sqrt(column[0] * column[0] + spare[j] * spare[j])
            c, s = column[0] / length, spare[j] / length
            drot(&below, column, &unit, spare + j, &unit, &c, &s)
            self.ones[j], one = c * self.ones[j + 1] + s * one, c * one - s * self.ones[j + 1]
            self.slopes[j] = c * self.slopes[j + 1] + s * slope
            slope = c * slope - s * self.slopes[j + 1]
            self.members[j], self.samples[j] = self.members[j + 1], self.samples[j + 1]
        self.size = size
        self.work += (size - position) * (100.0 + size)

    cdef void descend(self) noexcept nogil:
        """Take Newton steps, dropping each member that a bound stops, until one is whole.

        `ones` and `slopes` hold those vectors divided by L.
        """
        cdef double* L = &self.factor[0]
        cdef double* direction = &self.direction[0]
        cdef double* alpha
        cdef double length, room, move, shift, total, limit
        cdef int unit = 1, blocker = 0, k
        cdef Member* member
        self.n_moved = 0
        if self.size == 0:
            return
        for k in range(self.size):
            member = &self.members[k]
            self.ones[k], member.settled = 1, self.variables.beta(member.variable)
            self.slopes[k] = (
                self.variables.product[member.variable] + self.variables.linear[member.variable]
                + (1 - 2 * member.part) * self.variables.epsilon - self.multiplier
            )
        dtrsv("L", "N", "N", &self.size, L, &self.stride, &self.ones[0], &unit)
        dtrsv("L", "N", "N", &self.size, L, &self.stride, &self.slopes[0], &unit)
        while blocker >= 0:
            shift = total = 0
            for k in range(self.size):
                shift += self.ones[k] * self.slopes[k]
                total += self.ones[k] * self.ones[k]
            shift /= total
            self.multiplier += shift
            for k in range(self.size):
                self.slopes[k] -= shift * self.ones[k]
                direction[k] = -self.slopes[k]
            dtrsv("L", "T", "N", &self.size, L, &self.stride, direction, &unit)
            total = 0
            for k in range(self.size):
                total += direction[k]
            shift, length, blocker = total / self.size, 1, -1
            for k in range(self.size):
                member = &self.members[k]
                direction[k] = move = (1 - 2 * member.part) * (direction[k] - shift)
                limit = self.variables.bound[member.part, member.variable] if move > 0 else 0
                room = fabs(limit - self.variables.alpha[member.part, member.variable])
                if room < length * fabs(move):
                    length, blocker = room / fabs(move), k
            for k in range(self.size if length > 0 else 0):
                member = &self.members[k]
                alpha = &self.variables.alpha[member.part, member.variable]
                limit = self.variables.bound[member.part, member.variable]
                move = INFINITY * direction[k] if k == blocker else length * direction[k]
                alpha[0] = min(max(alpha[0] + move, 0), limit)
                self.slopes[k] *= 1 - length
            self.n_pivots += 1
            self.work += 500 + self.size * (30 + 0.3 * self.size)
            if blocker >= 0:
                self.note_move(&self.members[blocker])
                self.remove(blocker)
        for k in range(self.size):
            self.note_move(&self.members[k])

    cdef void note_move(self, Member* member) noexcept nogil:
        cdef double step = self.variables.beta(member.variable) - member.settled
        self.variables.refresh(member.variable)
        self.moved[self.n_moved], self.steps[self.n_moved] = member.variable, step
        self.n_moved += step != 0
