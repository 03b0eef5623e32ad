"""Choosing the variables that one round optimises.

The worst violators tend to be alike, so that steps on a few settle them all and the round ends with
little done. Violators are therefore drawn with chances in proportion to their violation, by
priority sampling (Duffield, Lund and Thorup, 2007). The draws are a fixed function of the round and
the variable.
"""

cimport cython
from libc.math cimport fabs
from libc.stdlib cimport free
from libc.string cimport memmove, memset

from fastsvm._runtime.buffer cimport require, reserve
from fastsvm._runtime.thread_pool cimport parallel_chunks, threads_for

import numpy as np

cdef Py_ssize_t KEPT_PERCENT = 40  # Of a working set, from the last one.
# A violation is a share of the gap. These put the very worst before all others, and after them
# the variables that are in a violating pair but on the right side of the multiplier.
cdef double WORST = 1e12, MILD = 1e-6
# A sample, with this many of the variables that will be chosen, sets a cutoff for so many more.
cdef Py_ssize_t N_SAMPLED = 32, N_SPARE = 16
# The variables are searched in chunks of this many, at about so many cycles for each.
cdef Py_ssize_t CHUNK = 4096
cdef double SEARCH_CYCLES = 8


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


cdef inline double score(const End* end, Py_ssize_t t) noexcept nogil:
    """Minus a variable's priority. It is negative only if the variable is wanted."""
    cdef double slope = end.sign * (end.product[t] + end.offsets[t])
    cdef double gap = end.limit - end.extreme
    cdef unsigned int draw = (<unsigned int>t + end.seed) * 0x9E3779B1u
    draw = (draw ^ draw >> 15) * 0x85EBCA6Bu
    cdef double weight = max(end.centre - slope, MILD * (end.limit - slope))
    weight = WORST * gap if slope == end.extreme else weight
    weight *= fabs(weight) / gap if end.sharp else 1
    return -weight * (1 - end.chosen[t]) / (draw + 1.0)


cdef void search(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    """A chunk's candidates go to the start of its own part of the array."""
    cdef End end = (<End*>context)[0]
    cdef Py_ssize_t n = first, k
    cdef double value
    for k in range(first, stop):
        value = score(&end, end.active[k])
        end.candidates[n] = Candidate(value, end.active[k])
        n += value < end.cutoff
    end.counts[first // CHUNK] = n - first


@cython.final
cdef class WorkingSet:
    def __init__(self, Py_ssize_t capacity, int n_threads):
        self.n_threads = n_threads
        self.members = np.empty(capacity, dtype=np.intp)
        self.positions = np.empty(capacity, dtype=np.intp)
        self.steps = np.empty(capacity)

    def __dealloc__(self):
        free(self.candidates.allocation)
        free(self.marks.allocation)
        free(self.counts.allocation)

    cdef void take_all(self, const Py_ssize_t* active, Py_ssize_t n_active) noexcept nogil:
        self.n = n_active
        for k in range(n_active):
            self.members[k], self.positions[k] = active[k], k

    cdef int choose(
        self, Variables variables, const Py_ssize_t* active, Py_ssize_t n_active, Py_ssize_t size,
        bint sharp,
    ) except -1 nogil:
        """Keep the free members that moved most, and add violators from each end.

        Keeping some stops successive rounds from undoing each other (Serafini and Zanni, 2005).
        With `sharp`, a violator's chance follows the square of its violation.
        """
        require(reserve(&self.candidates, (max(n_active, self.n) + 1) * sizeof(Candidate)))
        require(reserve(&self.marks, variables.n))
        require(reserve(&self.counts, (n_active // CHUNK + 1) * sizeof(Py_ssize_t)))
        cdef Candidate* candidates = <Candidate*>self.candidates.data
        cdef char* chosen = <char*>memset(self.marks.data, 0, variables.n)
        cdef Py_ssize_t n_ends = 2 * variables.n_groups, n_candidates = 0, room = size, quota, e, k
        cdef End end
        end.sharp = sharp
        end.product, end.active, end.chosen = &variables.product[0], active, chosen
        end.candidates, end.counts = candidates, <Py_ssize_t*>self.counts.data
        for k in range(self.n):
            if self.steps[k] != 0 and variables.is_free(self.members[k]):
                candidates[n_candidates] = Candidate(-fabs(self.steps[k]), self.members[k])
                n_candidates += 1
        room -= self.mark_lowest(n_candidates, size * KEPT_PERCENT // 100)
        for e in range(n_ends):
            group, end.sign = e // 2, -1 if e % 2 else 1
            end.offsets = &variables.down[group, 0] if e % 2 else &variables.up[group, 0]
            low, high = end.sign * variables.low[group], end.sign * variables.high[group]
            end.extreme, end.limit = (high, low) if e % 2 else (low, high)
            end.centre = end.sign * variables.middle[group]
            end.seed = self.seed = self.seed * 1664525u + 1013904223u
            quota = room // (n_ends - e)
            if end.extreme < end.limit:
                room -= self.mark_lowest(self.find_candidates(&end, n_active, quota), quota)
        self.n = 0
        for k in range(n_active):
            if chosen[active[k]]:
                self.members[self.n], self.positions[self.n] = active[k], k
                self.n += 1
        return 0

    cdef Py_ssize_t find_candidates(self, End* end, Py_ssize_t n, Py_ssize_t quota) noexcept nogil:
        """List the `quota` lowest scores of the `n` active variables, with not many others."""
        cdef Py_ssize_t spacing = quota // N_SAMPLED | 1, n_found = 0, k = 0
        cdef int n_threads = threads_for(SEARCH_CYCLES * n, self.n_threads)
        while spacing > 1 and k < n:
            end.candidates[n_found].score = score(end, end.active[k])
            n_found += end.candidates[n_found].score < 0
            k += spacing
        end.cutoff = 0
        if n_found > N_SAMPLED + N_SPARE:
            partition(end.candidates, n_found, N_SAMPLED + N_SPARE)
            end.cutoff = end.candidates[N_SAMPLED + N_SPARE].score
        while True:
            parallel_chunks(search, end, n, CHUNK, n_threads)
            n_found = 0
            for k in range((n + CHUNK - 1) // CHUNK):
                memmove(
                    end.candidates + n_found, end.candidates + k * CHUNK,
                    end.counts[k] * sizeof(Candidate),
                )
                n_found += end.counts[k]
            if n_found >= quota or end.cutoff == 0:
                return n_found
            end.cutoff = 0  # The sample misled.

    cdef Py_ssize_t mark_lowest(self, Py_ssize_t n_candidates, Py_ssize_t quota) noexcept nogil:
        cdef Candidate* candidates = <Candidate*>self.candidates.data
        if n_candidates > quota:
            partition(candidates, n_candidates, quota)
        for k in range(min(n_candidates, quota)):
            self.marks.data[candidates[k].variable] = True
        return min(n_candidates, quota)
