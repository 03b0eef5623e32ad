"""The decomposition solver: rounds of shrink, select, step and update.

`variables.pyx` states the problem. The solver sees the data only through an evaluator.
"""

cimport cython
from libc.math cimport isnan, log, sqrt

from fastsvm._runtime.buffer cimport round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING, Evaluator
from fastsvm._kernels.loops cimport MAX_WORKING_SET
from fastsvm._dual.momentum cimport Momentum

import numpy as np

# A round ends when its block's gap is this share of the whole gap.
cdef double ROUND_GOAL = 0.1, CHEAP_ROUND_GOAL = 0.3
# With rows this short, shrinking gains less than the rounds around it cost.
cdef Py_ssize_t SHORT_ROW = 256
cdef double SHORT_ROUND_GOAL = 1e-4
cdef Py_ssize_t STEPS_PER_MEMBER = 20


@cython.final
cdef class Solver:
    """One worker's solver and memory, used for one problem after another."""

    def __init__(self, diagonal, settings, Py_ssize_t largest, monitor):
        """For problems of up to `largest` rows."""
        cdef Py_ssize_t n_bytes = settings.cache_bytes  # For the row cache and the block.
        cdef Py_ssize_t least = ROW_PADDING * ROW_PADDING * sizeof(double)
        cdef double whole_matrix = <double>largest * round_up(largest, ROW_PADDING) * sizeof(double)
        cdef Py_ssize_t most = MAX_WORKING_SET * MAX_WORKING_SET * sizeof(double)
        cdef Py_ssize_t capacity = min(largest, MAX_WORKING_SET)
        self.block_bytes = max(min(n_bytes // 4, most), least)
        self.cache = RowCache(
            <Py_ssize_t>min(max(n_bytes - self.block_bytes, least), whole_matrix), largest
        )
        self.working_set = WorkingSet(capacity)
        self.block = Block(self.working_set, Momentum(largest, capacity), diagonal)
        self.block.active = self.active = ActiveSet(
            self.cache, largest, settings.n_threads, monitor
        )
        self.moved, self.steps = np.empty(largest, dtype=np.intp), np.empty(largest)
        self.swept, self.shrinking = np.empty((2, largest)), settings.shrinking

    def load(self, const Py_ssize_t[::1] samples not None, Evaluator evaluator not None):
        """Start afresh on these samples, at alpha = 0."""
        if not 0 < samples.shape[0] <= self.moved.shape[0]:
            raise ValueError("The problem has the wrong size for this solver.")
        self.active.variables = self.variables = Variables(samples.shape[0])
        self.active.sample_of, self.active.evaluator = samples, evaluator
        self.active.restart()

    def pose(self, problem, const double[:, ::1] alpha not None):
        """Set a problem and a feasible point.

        Products and cached rows carry over from the last problem on these samples.
        """
        self.variables.pose(problem)
        if alpha.shape[0] != 2 or alpha.shape[1] != self.variables.n:
            raise ValueError("The starting point has the wrong size.")
        with nogil:
            self.move_to(&alpha[0, 0], &alpha[1, 0])

    cdef int move_to(self, const double* positive, const double* negative) except -1 nogil:
        cdef Py_ssize_t n_moved = 0, t
        for t in range(self.variables.n):
            self.moved[n_moved] = t
            self.steps[n_moved] = (positive[t] - negative[t]) - self.variables.beta(t)
            self.variables.alpha[0, t], self.variables.alpha[1, t] = positive[t], negative[t]
            self.variables.refresh(t)
            n_moved += self.steps[n_moved] != 0
        self.working_set.n, self.working_set.seed, self.n_moved, self.first_gap = 0, 0, 0, 0
        self.block.momentum.restart(self.variables)
        if n_moved == 0:
            return 0
        self.cache.round += 1
        return self.active.add_steps(
            &self.moved[0], &self.steps[0], n_moved,
            self.active.is_costly() or self.fits_whole(0),
        )

    def survey(self):
        """Measure the gap again, after a change to the products."""
        self.gap = self.variables.survey(&self.active.order[0], self.active.n)
        return self.gap

    def run(self, double tol, Py_ssize_t max_iter, Py_ssize_t pause_iter, double pause_work):
        """Optimise until the gap is `tol` or `n_iter` is `max_iter`. Pause once `n_iter` is
        `pause_iter` and `pause_work` more cycles are spent.

        Returns why it stopped and the cycles spent. Every product is then current.
        """
        cdef int stop
        with nogil:
            stop = self.run_rounds(tol, max_iter, pause_iter, pause_work)
        return stop, self.work()

    cdef double work(self) noexcept nogil:
        """Cycles spent, as estimated from counts so that runs repeat exactly."""
        return (
            self.other_work
            + self.active.evaluator.costs.entry * self.active.evaluator.costs.n_entries
            + 0.5 * self.active.n_cached_entries
        )

    cdef int run_rounds(
        self, double tol, Py_ssize_t max_iter, Py_ssize_t pause_iter, double pause_work
    ) except -1 nogil:
        cdef bint stuck = False, may_sweep = True
        cdef Stop stop
        self.other_work = self.active.evaluator.costs.n_entries = self.active.n_cached_entries = 0
        while True:
            self.gap = self.variables.survey(&self.active.order[0], self.active.n)
            if isnan(self.gap):
                stop = NOT_FINITE
            elif self.gap <= tol:
                stop = CONVERGED
            elif self.n_iter >= max_iter:
                stop = ITERATION_LIMIT
            elif self.active.monitor.halted:
                stop = HALTED
            elif stuck:
                stop = STALLED
            elif self.n_iter >= pause_iter and self.work() >= pause_work:
                stop = PAUSED
            else:
                self.report(tol)
                stuck = self.run_round(tol, max_iter) == 0
                continue
            if self.active.n_levels:
                self.active.restore()
            elif (
                may_sweep and stop == CONVERGED and self.variables.only_crumbs_are_free(self.swept)
            ):
                self.move_to(&self.swept[0, 0], &self.swept[1, 0])
                may_sweep = False
            else:
                return stop
            stuck = False

    cdef int report(self, double tol) except -1 nogil:
        """The gap holds steady while support vectors gather, then falls about geometrically."""
        cdef Py_ssize_t n_support = 0, n_waiting = 1, step = self.variables.n // 256 + 8, t = 0
        cdef double product, middle = self.variables.middle[0]
        while t < self.variables.n:
            product = self.variables.product[t]
            if self.variables.beta(t) != 0:
                n_support += 1
            else:
                n_waiting += product + self.variables.up[0, t] < middle
                n_waiting += product + self.variables.down[0, t] > middle
            t += step
        self.share_wanted = <double>(n_support + n_waiting - 1) * step / t
        self.first_gap = max(self.first_gap, self.gap)
        cdef double gathered = <double>n_support / (n_support + n_waiting)
        cdef double closed = log(self.first_gap / self.gap) / log(self.first_gap / tol)
        self.active.monitor.set_progress(self.task, 0.6 * gathered + 0.38 * closed, self.gap)
        return self.active.monitor.raise_if_aborted()

    cdef bint fits_whole(self, Py_ssize_t size) noexcept nogil:
        """Whether all active variables can be the working set, with its rows in the cache."""
        if self.active.evaluator.costs.cheap_single_rows:
            size = MAX_WORKING_SET  # Only the rows that steps need are computed.
        return self.active.n <= min(self.cache.capacity, size)

    cdef bint should_shrink(self) noexcept nogil:
        """Shrinking throws away cached entries, which restoring has to compute again."""
        if self.fits_whole(0):
            return self.n_iter > self.active.n * max(1, self.active.evaluator.costs.entry / 4)
        return (
            not self.active.is_costly()
            or self.active.evaluator.costs.cheap_products
            or self.cache.n_used == self.cache.capacity < self.active.n
            or self.n_iter > 10 * self.variables.n
        )

    cdef Py_ssize_t block_size(self) noexcept nogil:
        """Room for the free variables and as many again. Small blocks waste fewer costly rows,
        and large ones spread a round's passes over the active set across more steps."""
        cdef bint costly = self.active.is_costly()
        cdef Py_ssize_t least = 128 if costly else max(512, self.active.n // 8)
        cdef Py_ssize_t most = <Py_ssize_t>sqrt(self.block_bytes // self.active.evaluator.itemsize)
        most = min(most, MAX_WORKING_SET)
        return min(max(least, 2 * self.variables.n_free), most) // ROW_PADDING * ROW_PADDING

    cdef bint should_cache(self) noexcept nogil:
        """Reading a cheap row from memory is hardly faster than computing it again."""
        return self.active.is_costly() or (
            self.active.evaluator.costs.entry > 2.5
            and self.n_iter > self.active.n
            and self.variables.n_free <= self.cache.capacity
        )

    cdef bint should_cache_all(self, Py_ssize_t size) noexcept nogil:
        """Whether half of the matrix costs less than the rows that are still to come."""
        cdef Py_ssize_t n = self.active.n, n_cached = self.cache.n_used
        if not self.active.is_costly() or n > self.cache.capacity or 2 * n_cached > n:
            return False
        if self.active.evaluator.costs.cheap_products and not self.fits_whole(size):
            return False
        return (
            self.active.evaluator.costs.needs_most_rows and self.n_iter < n
            or n <= size and not self.active.evaluator.costs.cheap_single_rows
            or 16 * n_cached > n and self.share_wanted * n - n_cached > 0.4 * n
        )

    cdef Py_ssize_t run_round(self, double tol, Py_ssize_t max_iter) except -1 nogil:
        cdef Py_ssize_t size = self.block_size(), n_steps, q, k
        if self.shrinking and self.should_shrink():
            self.active.shrink()
        if self.should_cache_all(size):
            self.active.cache_all()
        cdef bint whole = self.fits_whole(size), most_move = False
        cdef double goal = ROUND_GOAL if whole or self.active.is_costly() else CHEAP_ROUND_GOAL
        if whole and self.active.n <= SHORT_ROW:
            goal = SHORT_ROUND_GOAL
        self.cache.round += 1
        if whole:
            self.working_set.take_all(&self.active.order[0], self.active.n)
        else:
            self.working_set.choose(self.variables, &self.active.order[0], self.active.n, size)
            # If most rows will be needed, threads compute them sooner together.
            most_move = self.n_moved > 0.4 * self.working_set.n
        q = self.working_set.n
        self.block.load(whole, most_move or not self.active.evaluator.costs.cheap_single_rows)
        if most_move:
            self.block.copy_cached_rows()
        # Float64 needs little margin, and where it stops then hardly depends on where rounds end.
        cdef double margin = 0.9 if self.active.evaluator.itemsize == 4 else 0.999
        n_steps = self.block.optimise(
            self.gap, max(margin * tol, goal * self.gap),
            min(STEPS_PER_MEMBER * q, max_iter - self.n_iter),
        )
        self.n_iter += n_steps
        self.n_moved = 0
        for k in range(q):
            self.moved[self.n_moved] = self.working_set.members[k]
            self.steps[self.n_moved] = self.working_set.steps[k]
            self.n_moved += self.working_set.steps[k] != 0
        self.active.add_steps(&self.moved[0], &self.steps[0], self.n_moved, self.should_cache())
        self.other_work += n_steps * (200.0 + q * self.active.evaluator.itemsize / 4)
        self.other_work += 2000.0 + 30 * self.active.n
        return n_steps
