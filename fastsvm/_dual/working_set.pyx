"""Choosing the variables that one round optimises."""

cimport cython
from libc.math cimport fabs
from libc.stdlib cimport free
from libc.string cimport memset

from fastsvm._runtime.buffer cimport require, reserve

import numpy as np

# The worst violators tend to be alike, so that a step on a few settles them all. Shrinking each
# violation by a pseudo-random share, up to this one, gives a working set with more to do.
cdef double JITTER = 0.7
cdef Py_ssize_t KEPT_PERCENT = 40  # Of a working set, from the last one.


cdef void partition(Candidate* items, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Bring the k lowest scores to the front, by Hoare's selection, which copes with ties."""
    cdef Py_ssize_t left = 0, right = n - 1, i, j
    cdef size_t seed = 1
    cdef double pivot
    while left < right:
        seed = seed * 1103515245 + 12345  # Scattered pivots keep ordered data from being slow.
        pivot = items[left + <Py_ssize_t>((seed >> 8) % <size_t>(right - left + 1))].score
        i, j = left, right
        while i <= j:
            while items[i].score < pivot:
                i += 1
            while items[j].score > pivot:
                j -= 1
            if i <= j:
                items[i], items[j] = items[j], items[i]
                i += 1
                j -= 1
        if j < k:
            left = i
        if k < i:
            right = j


@cython.final
cdef class WorkingSet:
    def __init__(self, Py_ssize_t capacity):
        self.members = np.empty(capacity, dtype=np.intp)
        self.positions = np.empty(capacity, dtype=np.intp)
        self.steps = np.empty(capacity)

    def __dealloc__(self):
        free(self.candidates.allocation)
        free(self.marks.allocation)

    cdef void take_all(self, const Py_ssize_t* active, Py_ssize_t n_active) noexcept nogil:
        self.n = n_active
        for k in range(n_active):
            self.members[k], self.positions[k] = active[k], k

    cdef int choose(
        self, Variables variables, const Py_ssize_t* active, Py_ssize_t n_active, Py_ssize_t size
    ) except -1 nogil:
        """Keep the free members that moved most, and add the worst violators from each end.

        Keeping some stops successive rounds from undoing each other (Serafini and Zanni, 2005).
        """
        require(reserve(&self.candidates, (max(n_active, self.n) + 1) * sizeof(Candidate)))
        require(reserve(&self.marks, variables.n))
        cdef Candidate* candidates = <Candidate*>self.candidates.data
        cdef char* chosen = <char*>memset(self.marks.data, 0, variables.n)
        cdef Py_ssize_t n_ends = 2 * variables.n_groups, n_candidates = 0, room = size, end, k, t
        cdef const double* offsets
        cdef double sign, limit, score, centre, extreme, low, high
        cdef bint wanted
        for k in range(self.n):
            if self.steps[k] != 0 and variables.is_free(self.members[k]):
                candidates[n_candidates] = Candidate(-fabs(self.steps[k]), self.members[k])
                n_candidates += 1
        room -= self.mark_lowest(n_candidates, size * KEPT_PERCENT // 100)
        for end in range(n_ends):
            group, sign = end // 2, -1 if end % 2 else 1
            offsets = &variables.down[group, 0] if end % 2 else &variables.up[group, 0]
            low, high = sign * variables.low[group], sign * variables.high[group]
            extreme, limit = (high, low) if end % 2 else (low, high)
            centre = sign * variables.middle[group]
            n_candidates = 0
            for k in range(n_active):
                t = active[k]
                score = sign * (variables.product[t] + offsets[t])
                wanted = (score < limit) & (not chosen[t])
                self.seed = self.seed * 1664525u + 1013904223u
                if score != extreme:
                    score = centre + (score - centre) * (1 - JITTER * self.seed / 4294967296.0)
                candidates[n_candidates] = Candidate(score, t)
                n_candidates += wanted
            room -= self.mark_lowest(n_candidates, room // (n_ends - end))
        self.n = 0
        for k in range(n_active):
            if chosen[active[k]]:
                self.members[self.n], self.positions[self.n] = active[k], k
                self.n += 1
        return 0

    cdef Py_ssize_t mark_lowest(self, Py_ssize_t n_candidates, Py_ssize_t quota) noexcept nogil:
        cdef Candidate* candidates = <Candidate*>self.candidates.data
        if n_candidates > quota:
            partition(candidates, n_candidates, quota)
        for k in range(min(n_candidates, quota)):
            self.marks.data[candidates[k].variable] = True
        return min(n_candidates, quota)
