"""The decomposition solver: rounds of shrink, select, step and update.

`variables.pyx` states the problem. The solver sees the data only through an evaluator.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, isnan, log, sqrt

from fastsvm._runtime.buffer cimport require, reserve, round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING, Evaluator
from fastsvm._kernels.loops cimport MAX_WORKING_SET
from fastsvm._dual.momentum cimport Momentum
from fastsvm._dual.scale cimport problem_scale
from fastsvm._dual.working_set cimport Candidate

import numpy as np

include "policy.pxi"

# Products whose errors are below this share of the tolerance need no second look. A small scale
# never tightens the tolerance past that.
cdef double trusted_rounding = 0.01
TRUSTED_ROUNDING = trusted_rounding
# Once the gap is under tol, the scale is measured each time that the gap falls by this factor.
cdef double MEASURE_EVERY = 16
# Progress is judged from about this many variables. Gathering support vectors, and then closing
# the gap, take about these shares of a fit.
cdef Py_ssize_t N_WATCHED = 256, LEAST_SPACING = 8
cdef double GATHERING = 0.6, CLOSING = 0.38


@cython.final
cdef class Solver:
    """One worker's solver and memory, used for one problem after another."""

    def __init__(self, matrix, settings, Py_ssize_t largest, monitor):
        """For problems of up to `largest` rows."""
        cdef Py_ssize_t n_bytes = settings.cache_bytes  # For the row cache and the block.
        cdef Py_ssize_t least = ROW_PADDING * ROW_PADDING * sizeof(double)
        cdef double whole_matrix = <double>largest * round_up(largest, ROW_PADDING) * sizeof(double)
        cdef Py_ssize_t most = MAX_WORKING_SET * MAX_WORKING_SET * sizeof(double)
        cdef Py_ssize_t capacity = min(largest, MAX_WORKING_SET)
        self.block_bytes = max(min(n_bytes // MEMORY_PARTS, most), least)
        n_bytes = <Py_ssize_t>min(max(n_bytes - self.block_bytes, least), whole_matrix)
        self.cache = RowCache(n_bytes, largest)
        self.active = ActiveSet(self.cache, largest, settings.n_threads, monitor)
        self.working_set = WorkingSet(capacity, settings.n_threads)
        momentum = Momentum(largest, capacity)
        n_bytes = <Py_ssize_t>min(self.block_bytes, whole_matrix)
        self.block = Block(self.active, self.working_set, momentum, matrix.diagonal, n_bytes)
        self.moved, self.steps = np.empty(largest, dtype=np.intp), np.empty(largest)
        self.snapped, self.error_scale = np.empty((2, largest)), matrix.error_scale
        self.tol, self.shrinking = settings.tol, settings.shrinking

    def load(self, const Py_ssize_t[::1] samples not None, Evaluator evaluator not None):
        """Start afresh on these samples, at alpha = 0."""
        if not 0 < samples.shape[0] <= self.moved.shape[0]:
            raise ValueError("The problem has the wrong size for this solver.")
        self.active.variables = self.variables = Variables(samples.shape[0])
        self.active.sample_of, self.active.evaluator = samples, evaluator
        cdef Py_ssize_t latent_from = evaluator.costs.latent_from
        # A remote row is never cached, as it would have to travel.
        self.active.is_costly = evaluator.costs.entry > COSTLY_ENTRY and not latent_from
        if latent_from:
            self.focus = WorkingSet(latent_from // FOCUS_PARTS, self.active.n_threads)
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
        cdef bint is_zero = True
        for t in range(self.variables.n):
            is_zero &= positive[t] == negative[t]
            self.moved[n_moved] = t
            self.steps[n_moved] = (positive[t] - negative[t]) - self.variables.beta(t)
            self.variables.alpha[0, t], self.variables.alpha[1, t] = positive[t], negative[t]
            self.variables.refresh(t)
            n_moved += self.steps[n_moved] != 0
        self.working_set.n, self.working_set.seed, self.n_moved, self.first_gap = 0, 0, 0, 0
        self.block.momentum.restart(self.variables)
        if is_zero:
            for t in range(self.variables.n):
                self.variables.product[t] = 0
        if is_zero or n_moved == 0:
            return 0
        self.cache.round += 1
        cdef bint cache_rows = self.active.is_costly or fits_whole(self.active, 0)
        return self.active.add_steps(&self.moved[0], &self.steps[0], n_moved, cache_rows)

    def survey(self):
        """Measure the gap again, after a change to the products."""
        self.gap = self.variables.survey(&self.active.order[0], self.active.n)
        return self.gap

    def run(self, double tol, Py_ssize_t max_iter, Py_ssize_t pause_iter, double pause_work):
        """Optimise until the gap is `tol * tightening` or `n_iter` is `max_iter`. Pause once
        `n_iter` is `pause_iter` and `pause_work` more cycles are spent.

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
            + CACHED_ENTRY * self.active.n_cached_entries
        )

    cdef int run_rounds(
        self, double tol, Py_ssize_t max_iter, Py_ssize_t pause_iter, double pause_work
    ) except -1 nogil:
        cdef bint stuck = False, may_snap = True
        cdef double next_measure = tol
        cdef Stop stop
        self.other_work = self.active.evaluator.costs.n_entries = self.active.n_cached_entries = 0
        self.tightening = 1
        while True:
            self.gap = self.variables.survey(&self.active.order[0], self.active.n)
            self.first_gap = max(self.first_gap, self.gap)
            if self.gap <= next_measure:
                self.measure_scale()
                next_measure = max(tol * self.tightening, self.gap / MEASURE_EVERY)
            if isnan(self.gap):
                stop = NOT_FINITE
            elif self.gap <= tol * self.tightening:
                stop = CONVERGED
            elif self.n_iter >= max_iter:
                stop = ITERATION_LIMIT
            elif self.active.monitor.halted:
                stop = HALTED
            elif stuck:
                stop = STALLED
            elif self.n_iter >= pause_iter and self.work() >= pause_work:
                stop = PAUSED
            elif self.restore_stale():
                continue
            else:
                self.report(tol * self.tightening)
                if has_latency(self.active):
                    stuck = self.run_focus(tol * self.tightening, max_iter - self.n_iter) == 0
                else:
                    stuck = self.run_round(tol * self.tightening, max_iter - self.n_iter) == 0
                continue
            if self.active.n_levels:
                self.active.restore(0)
            elif may_snap and stop == CONVERGED and self.variables.snap_to_bounds(self.snapped):
                self.move_to(&self.snapped[0, 0], &self.snapped[1, 0])
                may_snap = False
            else:
                break
            stuck = False
        if stop != CONVERGED and stop != NOT_FINITE:
            self.measure_scale()
        return stop

    cpdef double noise(self) noexcept nogil:
        """About the largest error of a product that is summed in float64."""
        cdef double total = 0, largest = 0, size
        cdef Py_ssize_t t
        for t in range(self.variables.n):
            size = self.error_scale[self.active.sample_of[t]]
            total += fabs(self.variables.beta(t)) * size
            largest = max(largest, size)
        return DBL_EPSILON * total * largest

    cdef int measure_scale(self) except -1 nogil:
        require(reserve(&self.working_set.candidates, (self.variables.n + 1) * sizeof(Candidate)))
        cdef Candidate* scratch = <Candidate*>self.working_set.candidates.data
        cdef double reach = self.noise() / DBL_EPSILON
        cdef double noise = DBL_EPSILON * (reach + fabs(self.variables.middle[0]))
        self.scale = problem_scale(self.variables, self.first_gap, reach, noise, scratch)
        self.tightening = min(max(self.scale, noise / (trusted_rounding * self.tol)), 1)
        return 0

    cdef int report(self, double tol) except -1 nogil:
        """The gap holds steady while support vectors gather, then falls about geometrically."""
        cdef Py_ssize_t n_support = 0, n_waiting = 1, t = 0
        cdef Py_ssize_t step = self.variables.n // N_WATCHED + LEAST_SPACING
        cdef double product, middle = self.variables.middle[0]
        while t < self.variables.n:
            product = self.variables.product[t]
            if self.variables.beta(t) != 0:
                n_support += 1
            else:
                n_waiting += product + self.variables.up[0, t] < middle
                n_waiting += product + self.variables.down[0, t] > middle
            t += step
        self.n_support = n_support * step
        self.share_wanted = <double>(n_support + n_waiting - 1) * step / t
        cdef double gathered = GATHERING * (<double>n_support / (n_support + n_waiting))
        cdef double closed = log(self.first_gap / self.gap) / log(self.first_gap / tol)
        if self.task >= 0:
            self.active.monitor.set_progress(self.task, gathered + CLOSING * closed, self.gap)
        return self.active.monitor.raise_if_aborted()

    cdef int shrink(self) except -1 nogil:
        cdef Py_ssize_t level = self.active.n_levels + 1
        self.level_gap[level], self.level_work[level] = self.gap, self.work()
        return self.active.shrink(shrinking_reach(self.active, self.work(), self.n_support))

    cdef int restore_stale(self) except -1 nogil:
        """Bring back what was set aside long ago, and say whether there was any. A mistake that is
        found only at the end costs the whole convergence again."""
        cdef Py_ssize_t level
        cdef double work_since
        for level in range(1, self.active.n_levels + 1):
            work_since = self.work() - self.level_work[level]
            if is_stale(self.active, level, self.gap / self.level_gap[level], work_since):
                self.active.restore(level - 1)
                return True
        return False

    cdef Py_ssize_t run_focus(self, double tol, Py_ssize_t max_steps) except -1 nogil:
        """Many rounds for one round trip: shrink to a few thousand variables, chosen as a working
        set is, and bring the others up to date once those have settled."""
        if self.shrinking:
            self.shrink()
        if not has_latency(self.active):
            return self.run_round(tol, max_steps)
        cdef Py_ssize_t n_levels = self.active.n_levels, n_steps = 0, n_new = 1, k
        cdef Py_ssize_t size = self.focus.members.shape[0]
        cdef double goal = max(tol, FOCUS_GOAL * self.gap)
        self.focus.choose(self.variables, &self.active.order[0], self.active.n, size, False)
        for k in range(self.focus.n):
            self.focus.steps[k] = self.variables.beta(self.focus.members[k])
        self.other_work += PASS_CYCLES_PER_VARIABLE * self.active.n
        self.active.narrow(self.focus.marks.data, 1)
        with gil:
            (<object>self.active.evaluator).expect(np.asarray(self.active.samples)[:self.active.n])
        max_steps = min(max_steps, STEPS_PER_FOCUSED * size)
        while n_new and n_steps < max_steps and self.gap > goal:
            n_new = self.run_round(tol, max_steps - n_steps)
            n_steps += n_new
            self.gap = self.variables.survey(&self.active.order[0], self.active.n)
        self.active.restore(n_levels)
        for k in range(self.focus.n):
            self.focus.steps[k] -= self.variables.beta(self.focus.members[k])
        return n_steps

    cdef Py_ssize_t run_round(self, double tol, Py_ssize_t max_steps) except -1 nogil:
        cdef Py_ssize_t size = block_size(self.active, self.block_bytes), n_steps, q, k
        if self.shrinking and should_shrink(self.active, self.n_iter):
            self.shrink()
        if should_cache_all(self.active, self.n_iter, size, self.share_wanted):
            self.active.cache_all()
        cdef bint whole = fits_whole(self.active, size), most_move = False
        self.cache.round += 1
        if whole:
            self.working_set.take_all(&self.active.order[0], self.active.n)
        else:
            # If most rows will be needed, threads compute them sooner together.
            most_move = self.n_moved > MOST_ROWS * self.working_set.n
            self.working_set.choose(
                self.variables, &self.active.order[0], self.active.n, size,
                not most_move and self.gap < LATE_GAP * self.first_gap,
            )
        q = self.working_set.n
        self.block.load(whole, most_move or not self.active.evaluator.costs.cheap_single_rows)
        if most_move:
            self.block.copy_cached_rows()
        cdef double goal = round_goal(self.active, whole, self.gap, tol)
        n_steps = self.block.optimise(self.gap, goal, min(STEPS_PER_MEMBER * q, max_steps))
        self.n_iter += n_steps
        self.n_moved = 0
        for k in range(q):
            self.moved[self.n_moved] = self.working_set.members[k]
            self.steps[self.n_moved] = self.working_set.steps[k]
            self.n_moved += self.working_set.steps[k] != 0
        cdef bint cache_rows = should_cache(self.active, self.n_iter)
        if not cache_rows and should_reuse_block(self.active, q):
            self.block.add_own_steps()
            self.active.add_steps_beside(
                &self.moved[0], &self.steps[0], self.n_moved, &self.working_set.positions[0], q
            )
        else:
            self.active.add_steps(&self.moved[0], &self.steps[0], self.n_moved, cache_rows)
        self.other_work += round_cycles(self.active, n_steps, q)
        return n_steps
