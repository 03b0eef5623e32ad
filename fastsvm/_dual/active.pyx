"""Shrinking: keeping K beta current only for the variables that may still move."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fastsvm._runtime.buffer cimport require, reserve, round_up
from fastsvm._kernels.loops cimport KernelLoops
from fastsvm._runtime.thread_pool cimport parallel_chunks, threads_for

import numpy as np

# Cached rows stream from memory best in long pieces.
cdef Py_ssize_t CACHED_PIECE = 2048
# Shrinking waits until one variable in this many can go, as it has to rewrite the cache.
cdef Py_ssize_t WORTH_SHRINKING = 5


cdef struct Snapshot:
    double beta
    Py_ssize_t variable


cdef struct CachedProduct:
    KernelLoops* loops
    void** rows
    const double* weights
    Py_ssize_t n_rows
    double* totals


cdef void add_cached(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef CachedProduct* p = <CachedProduct*>context
    p.loops.add_rows(p.rows, first, p.weights, p.n_rows, stop - first, p.totals + first)


@cython.final
cdef class ActiveSet:
    """The columns of cached rows follow `order[:n]`."""

    def __init__(self, RowCache cache, Py_ssize_t largest, int n_threads, Monitor monitor):
        """Before use, set `variables`, `sample_of`, `evaluator` and `is_costly`, and `restart`."""
        self.cache, self.n_threads, self.monitor = cache, n_threads, monitor
        self.order = np.empty(largest, dtype=np.intp)
        self.samples = np.empty(largest, dtype=np.intp)

    def __dealloc__(self):
        free(self.snapshots.allocation)
        free(self.scratch.allocation)

    cdef void restart(self) noexcept nogil:
        self.n, self.n_levels = self.variables.n, 0
        for t in range(self.n):
            self.order[t], self.samples[t] = t, self.sample_of[t]
        self.cache.clear(self.n, self.evaluator.itemsize)

    cdef bint is_settled(self, Py_ssize_t t, double reach) noexcept nogil:
        """Whether t would be in no violating pair, were the violations `reach` times as large."""
        cdef double product = self.variables.product[t], low, high, middle
        cdef bint settled = True
        for group in range(self.variables.n_groups):
            low, high = self.variables.low[group], self.variables.high[group]
            if reach < 1:
                middle = self.variables.middle[group]
                low, high = middle + reach * (low - middle), middle + reach * (high - middle)
            settled &= product + self.variables.up[group, t] > high
            settled &= product + self.variables.down[group, t] < low
        return settled

    cdef int shrink(self, double reach) except -1 nogil:
        """Set the settled variables aside, if there are enough of them."""
        return self.narrow(NULL, reach)

    cdef int narrow(self, const char* marks, double reach) except -1 nogil:
        """`shrink`, but keeping the variables with `marks` if there are any."""
        cdef Py_ssize_t n_kept = 0, n_settled = 0, k
        cdef bint settled
        require(reserve(&self.scratch, 3 * self.n * sizeof(Py_ssize_t)))
        cdef Py_ssize_t* kept = <Py_ssize_t*>self.scratch.data
        cdef Py_ssize_t* aside = kept + self.n
        for k in range(self.n):
            settled = not marks[self.order[k]] if marks else self.is_settled(self.order[k], reach)
            kept[n_kept], aside[n_settled] = k, self.order[k]
            n_kept += not settled
            n_settled += settled
        if WORTH_SHRINKING * n_settled < self.n or n_kept == 0:
            return 0
        require(reserve(&self.snapshots, WORTH_SHRINKING * self.variables.n * sizeof(Snapshot)))
        cdef Snapshot* snapshot = <Snapshot*>self.snapshots.data
        for k in range(1, self.n_levels + 1):
            snapshot += self.level_size[k]
        for k in range(n_kept):
            self.order[k] = self.order[kept[k]]
            snapshot[k] = Snapshot(self.variables.beta(self.order[k]), self.order[k])
        memcpy(&self.order[n_kept], aside, n_settled * sizeof(Py_ssize_t))
        for k in range(self.n):
            self.samples[k] = self.sample_of[self.order[k]]
        self.level_size[self.n_levels] = self.n
        self.n_levels += 1
        self.level_size[self.n_levels] = self.n = n_kept
        if self.is_costly:
            self.cache.keep_columns(kept, n_kept, self.n_threads)
        else:
            self.cache.clear(n_kept, self.evaluator.itemsize)
        return 0

    cdef int restore(self, Py_ssize_t n_levels) except -1 nogil:
        """Undo all but the first `n_levels` shrinkings, bringing each batch up to date from what
        has moved since."""
        cdef Py_ssize_t n = self.variables.n, level, first, size, n_moved, k, t
        require(reserve(&self.scratch, n * (2 * sizeof(double) + sizeof(Py_ssize_t))))
        cdef double* change = <double*>self.scratch.data
        cdef double* steps = change + n
        cdef Py_ssize_t* moved = <Py_ssize_t*>(steps + n)
        cdef Snapshot* snapshot = <Snapshot*>self.snapshots.data
        if n_levels == self.n_levels:
            return 0
        for level in range(1, n_levels + 1):
            snapshot += self.level_size[level]
        for level in range(n_levels + 1, self.n_levels + 1):
            first, n_moved = self.level_size[level], 0
            size = self.level_size[level - 1] - first
            for k in range(first):
                t = snapshot[k].variable
                moved[n_moved] = self.sample_of[t]
                steps[n_moved] = self.variables.beta(t) - snapshot[k].beta
                n_moved += steps[n_moved] != 0
            snapshot += first
            memset(change, 0, size * sizeof(double))
            self.evaluator.add_product(
                moved, steps, n_moved, &self.samples[first], size, change, NULL
            )
            for k in range(size):
                self.variables.product[self.order[first + k]] += change[k]
        self.n, self.n_levels = self.level_size[n_levels], n_levels
        self.cache.clear(self.n, self.evaluator.itemsize)
        if n_levels == 0:
            self.restart()
        return 0

    cdef int cache_all(self) except -1 nogil:
        """Compute every active row, at half price by symmetry. They must all fit."""
        require(reserve(&self.scratch, self.n * sizeof(void*)))
        cdef void** rows = <void**>self.scratch.data
        self.cache.clear(self.n, self.evaluator.itemsize)
        for k in range(self.n):
            rows[k] = self.cache.claim(self.order[k])
        cdef const Py_ssize_t* samples = &self.samples[0]
        return self.evaluator.compute_block(samples, self.n, samples, self.n, rows, True)

    cdef void add_rows(
        self, void** rows, const double* weights, Py_ssize_t n_rows, Py_ssize_t n, double* totals
    ) noexcept nogil:
        """totals[:n] += weights @ rows, for rows of K that are in memory."""
        cdef int n_threads = threads_for(0.5 * n_rows * n, self.n_threads)
        cdef Py_ssize_t length = min(CACHED_PIECE, round_up((n + n_threads - 1) // n_threads, 64))
        cdef CachedProduct product = CachedProduct(self.cache.loops, rows, weights, n_rows, totals)
        parallel_chunks(add_cached, &product, n, length if n_threads > 1 else n, n_threads)

    cdef int add_steps(
        self, const Py_ssize_t* moved, const double* steps, Py_ssize_t n, bint cache_rows
    ) except -1 nogil:
        """Account for beta[moved] += steps in the active products."""
        cdef Py_ssize_t n_hits = 0, n_misses = 0, k, t
        cdef bint has_room = self.cache.n_used < self.cache.capacity
        cache_rows &= not self.evaluator.costs.cheap_products
        require(reserve(&self.scratch, (self.n + 4 * n) * sizeof(double)))
        cdef double* change = <double*>memset(self.scratch.data, 0, self.n * sizeof(double))
        # Hits fill these from the front and misses from the back.
        cdef double* weights = change + self.n
        cdef void** rows = <void**>(weights + n)
        cdef Py_ssize_t* missed = <Py_ssize_t*>(weights + 2 * n)
        for k in range(n):
            rows[n_hits] = self.cache.find(moved[k])
            if rows[n_hits]:
                weights[n_hits] = steps[k]
                n_hits += 1
            else:
                n_misses += 1
                weights[n - n_misses], missed[n - n_misses] = steps[k], moved[k]
        for k in range(n_hits, n):
            t = missed[k]
            missed[k], rows[k] = self.sample_of[t], NULL
            # A variable that has reached a bound seldom moves again, so it evicts nothing.
            if cache_rows and (self.variables.is_free(t) or self.is_costly and has_room):
                rows[k] = self.cache.claim(t)
                has_room = self.cache.n_used < self.cache.capacity
        self.evaluator.add_product(
            missed + n_hits, weights + n_hits, n_misses, &self.samples[0], self.n, change,
            rows + n_hits if cache_rows else NULL,
        )
        self.add_rows(rows, weights, n_hits, self.n, change)
        self.n_cached_entries += <double>n_hits * self.n
        for k in range(self.n):
            self.variables.product[self.order[k]] += change[k]
        return 0

    cdef int add_steps_beside(
        self, const Py_ssize_t* moved, const double* steps, Py_ssize_t n,
        const Py_ssize_t* skipped, Py_ssize_t n_skipped,
    ) except -1 nogil:
        """`add_steps` without the cache, for all but the increasing positions `skipped`."""
        cdef Py_ssize_t n_columns = 0, n_passed = 0, k
        require(reserve(&self.scratch, (3 * self.n + n) * sizeof(double)))
        cdef double* change = <double*>memset(self.scratch.data, 0, self.n * sizeof(double))
        cdef Py_ssize_t* variables = <Py_ssize_t*>(change + self.n)
        cdef Py_ssize_t* columns = variables + self.n
        cdef Py_ssize_t* rows = columns + self.n
        for k in range(self.n):
            if n_passed < n_skipped and skipped[n_passed] == k:
                n_passed += 1
            else:
                variables[n_columns], columns[n_columns] = self.order[k], self.samples[k]
                n_columns += 1
        for k in range(n):
            rows[k] = self.sample_of[moved[k]]
        self.evaluator.add_product(rows, steps, n, columns, n_columns, change, NULL)
        for k in range(n_columns):
            self.variables.product[variables[k]] += change[k]
        return 0
