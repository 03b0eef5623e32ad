"""Nesterov's momentum for SMO, which otherwise zigzags for a very long time when C is large.

Steps are counted in epochs. After each, the free variables are extrapolated in the direction that
the epoch took them, and the next steps repair what that upsets. Momentum restarts when the
objective rises (O'Donoghue and Candes, 2015).
"""

cimport cython
from libc.math cimport fabs

from fastsvm._dual.variables cimport NEGATIVE, POSITIVE

import numpy as np

cdef double STEPS_PER_FREE = 0.75
cdef Py_ssize_t FEWEST_STEPS = 24
# An epoch is this many times as long at the start, and after a refused extrapolation.
cdef Py_ssize_t BACK_OFF = 4
# After k good epochs, extrapolate by k / (k + WARM_UP) of the last one's move, up to LONGEST.
cdef double WARM_UP = 4, LONGEST = 0.93
# Along a direction whose curvature is this share of K's diagonal, SMO needs no help.
cdef double STIFF = 0.3
# The rest of the credit is a gain that momentum cannot undo, which is why the method converges.
cdef double MEMORY = 0.99
cdef double OVER_RELAXATION = 1.25


@cython.final
cdef class Momentum:
    def __init__(self, Py_ssize_t largest, Py_ssize_t capacity):
        self.anchor = np.empty(largest)
        self.places = np.empty(capacity + 1, dtype=np.intp)
        self.moves, self.lowest, self.highest = np.empty((3, capacity + 1))

    cdef void restart(self, Variables variables) noexcept nogil:
        """The first steps mostly take variables to their bounds, where momentum is no help."""
        self.n_epochs, self.steps_left = 0, BACK_OFF * FEWEST_STEPS + variables.n // 3
        self.epoch_gain = self.credit = 0
        self.relaxation = 1

    cdef void propose(
        self, Variables variables, const Py_ssize_t* members, Py_ssize_t q
    ) noexcept nogil:
        """End an epoch, and find a feasible extrapolation for the members. It may be empty."""
        cdef Py_ssize_t n_free = 0, first, k, t
        cdef double beta, low, high
        if self.n_epochs == 0:
            for t in range(variables.n):
                self.anchor[t] = variables.beta(t)
        self.n_epochs = self.n_epochs + 1 if self.epoch_gain > 0 else self.n_epochs // 2 + 1
        cdef double share = min(self.n_epochs / (self.n_epochs + WARM_UP), LONGEST)
        self.n, self.epoch_gain = 0, 0
        self.credit *= MEMORY
        for group in range(variables.n_groups):
            first = self.n
            for k in range(q):
                t, beta = members[k], variables.beta(members[k])
                low, high = 0, variables.bound[POSITIVE, t]
                if beta < 0:
                    low, high = -variables.bound[NEGATIVE, t], 0
                self.places[self.n], self.moves[self.n] = k, share * (beta - self.anchor[t])
                self.lowest[self.n], self.highest[self.n] = low - beta, high - beta
                self.n += (
                    (low < beta) & (beta < high) & (beta != self.anchor[t])
                    & ((variables.n_groups == 1) | (group == (beta < 0)))
                    & (min(variables.alpha[POSITIVE, t], variables.alpha[NEGATIVE, t]) == 0)
                )
            n_free += self.n - first
            if not self.balance(first):
                self.n = first
        for k in range(q):
            self.anchor[members[k]] = variables.beta(members[k])
        self.steps_left = max(FEWEST_STEPS, <Py_ssize_t>(STEPS_PER_FREE * n_free))

    cdef bint balance(self, Py_ssize_t first) noexcept nogil:
        """Clip moves[first:n] to their limits, and shift them to sum to zero, if that works."""
        cdef double shift = 0, total, size
        cdef Py_ssize_t n_inside, k
        cdef bint inside
        for _ in range(12):
            total, size, n_inside = 0, 0, 0
            for k in range(first, self.n):
                inside = (self.lowest[k] < self.moves[k]) & (self.moves[k] < self.highest[k])
                self.moves[k] += shift * inside
                self.moves[k] = min(max(self.moves[k], self.lowest[k]), self.highest[k])
                n_inside += (self.lowest[k] < self.moves[k]) & (self.moves[k] < self.highest[k])
                total += self.moves[k]
                size += fabs(self.moves[k])
            if fabs(total) <= 1e-15 * size:
                return True
            if n_inside == 0:
                return False
            shift = -total / n_inside
        return False

    cdef bint accept(self, double loss, double curvature) noexcept nogil:
        """Extrapolation may raise the objective (`loss`), but only by a part of its recent fall."""
        if not (loss < self.credit / 2 and curvature < STIFF):
            self.steps_left *= BACK_OFF
            self.n_epochs, self.relaxation = 1, 1
            return False
        self.epoch_gain -= loss
        self.credit -= loss
        self.relaxation = OVER_RELAXATION
        return True
