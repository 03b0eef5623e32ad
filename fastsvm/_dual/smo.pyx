"""Sequential minimal optimisation on the block of K that a working set spans.

Pairs are chosen with second-order information (Fan, Chen and Lin, 2005). The loop works on slopes
that are centred and divided by the gap, and only on their change during the round, so float32 is
enough for it at any `tol`. Steps are applied to alpha in float64.
"""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON
from libc.math cimport fabs, frexp, ldexp
from libc.stdlib cimport free
from libc.string cimport memset

from fastsvm._runtime.buffer cimport require, reserve, round_up
from fastsvm._dual.cache cimport aligned_bytes
from fastsvm._kernels.evaluator cimport ROW_PADDING, gather
from fastsvm._runtime.thread_pool cimport parallel_for
from fastsvm._kernels.loops cimport loops_table, real
from fastsvm._dual.variables cimport NEGATIVE, POSITIVE, Variables

from fastsvm._runtime import simd

cdef object smo_loops = simd.load("_dual.simd.smo_loops")


cdef struct Gathering:
    void** sources
    void** targets
    const Py_ssize_t* positions
    Py_ssize_t n, itemsize


cdef void gather_rows(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Gathering* rows = <Gathering*>context
    for k in range(first, stop):
        gather(rows.sources[k], rows.positions, rows.n, rows.itemsize, rows.targets[k])


@cython.final
cdef class Block:
    def __init__(self, ActiveSet active, WorkingSet members, Momentum momentum, diagonal, n_bytes):
        self.n_bytes = n_bytes
        self.active, self.working_set = active, members
        self.momentum, self.diagonal = momentum, diagonal
        self.loops[0] = <SmoLoops*>loops_table(smo_loops, True)
        self.loops[1] = <SmoLoops*>loops_table(smo_loops, False)

    def __dealloc__(self):
        free(self.vectors.allocation)
        free(self.pointers.allocation)
        free(self.effects.allocation)

    cdef int load(self, bint in_cache, bint eager) except -1 nogil:
        """Start a round. Rows are computed now (`eager`) or when a step first needs them.

        With `in_cache`, the working set is the whole active set and its rows are the cache's.
        """
        cdef Py_ssize_t q = self.working_set.n, m = 0, k
        self.in_cache, self.same_columns, self.n_stored = in_cache, False, 0
        self.row_bytes = round_up(q, ROW_PADDING) * self.active.evaluator.itemsize
        require(reserve(&self.pointers, 4 * q * sizeof(void*)))
        if not (in_cache or self.has_storage):  # Small problems never need it.
            with gil:
                self.storage, self.has_storage = aligned_bytes(self.n_bytes), True
        self.rows = <void**>self.pointers.data
        self.samples = <Py_ssize_t*>(self.rows + q)
        cdef void** targets = self.rows + 2 * q
        cdef Py_ssize_t* missing = <Py_ssize_t*>(self.rows + 3 * q)
        for k in range(q):
            self.samples[k] = self.active.sample_of[self.working_set.members[k]]
            self.rows[k] = self.active.cache.find(self.working_set.members[k]) if in_cache else NULL
        for k in range(q if eager else 0):
            if self.active.cache.slot_of[self.working_set.members[k]] < 0:
                targets[m] = self.rows[k] = self.new_row(k)
                missing[m] = self.samples[k]
                m += 1
        return self.active.evaluator.compute_block(missing, m, self.samples, q, targets, False)

    cdef void copy_cached_rows(self) noexcept nogil:
        """Do now, on all threads, what `fetch` would. An eager `load` left only cached rows."""
        cdef Py_ssize_t q = self.working_set.n, size = self.active.evaluator.itemsize, n = 0, k
        cdef void** sources = self.rows + 2 * q
        cdef void** targets = self.rows + 3 * q
        for k in range(q):
            if not self.rows[k]:
                sources[n] = self.active.cache.find(self.working_set.members[k])
                targets[n] = self.rows[k] = self.new_row(k)
                n += 1
        cdef Gathering rows = Gathering(sources, targets, &self.working_set.positions[0], q, size)
        parallel_for(gather_rows, &rows, n, 2.0 * q, self.active.n_threads)

    cdef void* new_row(self, Py_ssize_t k) noexcept nogil:
        if self.in_cache:
            return self.active.cache.claim(self.working_set.members[k])
        self.n_stored += 1
        return &self.storage[(self.n_stored - 1) * self.row_bytes]

    cdef void* fetch(self, Py_ssize_t k) except NULL nogil:
        cdef const void* cached = self.active.cache.find(self.working_set.members[k])
        cdef Py_ssize_t q = self.working_set.n, size = self.active.evaluator.itemsize
        cdef void* row = self.new_row(k)
        self.rows[k] = row
        if cached:
            gather(cached, &self.working_set.positions[0], q, size, row)
            return row
        self.active.evaluator.compute_row(self.samples + k, self.samples, q, row, self.same_columns)
        self.same_columns = True
        return row

    cdef int add_own_steps(self) except -1 nogil:
        """Bring the members' products up to date, from the rows that the steps have used."""
        cdef Py_ssize_t q = self.working_set.n, n = 0, k
        require(reserve(&self.effects, 3 * q * sizeof(double)))
        cdef double* effect = <double*>memset(self.effects.data, 0, q * sizeof(double))
        cdef double* steps = effect + q
        cdef void** rows = <void**>(steps + q)
        for k in range(q):
            rows[n], steps[n] = self.rows[k], self.working_set.steps[k]
            n += steps[n] != 0
        self.active.add_rows(rows, steps, n, q, effect)
        self.active.n_cached_entries += <double>n * q
        for k in range(q):
            self.active.variables.product[self.working_set.members[k]] += effect[k]
        return 0

    cdef Py_ssize_t optimise(self, double gap, double goal, Py_ssize_t limit) except -1 nogil:
        """Step until the block's gap falls to `goal`, and return the number of steps."""
        require(reserve(&self.vectors, 6 * self.row_bytes))
        if self.active.evaluator.itemsize == 4:
            return iterate(self, self.active.variables, <float*>self.vectors.data, gap, goal, limit)
        return iterate(self, self.active.variables, <double*>self.vectors.data, gap, goal, limit)


cdef struct Move:
    double* alpha
    double limit  # The bound that alpha is heading for.


cdef inline Move plan(Variables variables, Py_ssize_t t, int group, int toward) noexcept nogil:
    cdef int part = variables.part_to_move(t, group, toward)
    return Move(&variables.alpha[part, t], variables.bound[part, t] if part == toward else 0)


cdef inline double room(Move move) noexcept nogil:
    return fabs(move.limit - move.alpha[0])


cdef inline void advance(Move move, double step, double rounding) noexcept nogil:
    if room(move) - step <= rounding:
        move.alpha[0] = move.limit
    else:
        move.alpha[0] += step if move.limit > 0 else -step


cdef Py_ssize_t iterate(
    Block block, Variables variables, real* vectors, double gap, double goal, Py_ssize_t limit
) except -1 nogil:
    cdef const Py_ssize_t* members = &block.working_set.members[0]
    cdef double* steps = &block.working_set.steps[0]
    cdef SmoLoops* loops = block.loops[real is double]
    cdef Py_ssize_t q = block.working_set.n, stride = block.row_bytes // sizeof(real)
    cdef Py_ssize_t n_steps = 0, i, j, k
    cdef int n_groups = variables.n_groups, group = 0, n_idle = 0, exponent, g
    cdef double precision = FLT_EPSILON if real is float else DBL_EPSILON
    cdef double tiny = 1e-30 if real is float else DBL_MIN
    cdef double ceiling[2]
    cdef double scale, low, width, floor, step = 0, rounding, slope, curvature
    cdef real* change = vectors
    cdef real* diagonal = vectors + stride
    cdef real* up[2]
    cdef real* down[2]
    cdef const real* K_i = diagonal
    cdef const real* K_j = diagonal
    cdef Move rise, fall

    frexp(gap, &exponent)
    scale = ldexp(1, -exponent)
    for g in range(n_groups):
        up[g], down[g] = vectors + (2 + 2 * g) * stride, vectors + (3 + 2 * g) * stride
        ceiling[g] = 2
    for k in range(q):
        change[k], diagonal[k] = 0, <real>block.diagonal[block.samples[k]]
        steps[k] = variables.beta(members[k])
        set_slopes(variables, members[k], scale, up, down, k)

    while n_steps < limit and n_idle < n_groups:
        group = (group + 1) % n_groups
        i = loops.step_and_pick(change, K_i, K_j, step * scale, up[group], ceiling[group], q)
        step = 0
        if block.momentum.steps_left < 1 and extrapolate(block, variables, scale, change, up, down):
            ceiling[0] = ceiling[1] = 4
            n_idle = 0
            continue
        n_idle += 1
        if i < 0:
            continue
        K_i = <real*>(block.rows[i] or block.fetch(i))
        low, floor = change[i] + up[group][i], precision * fabs(K_i[i]) + tiny
        j = loops.pick_partner(change, down[group], K_i, diagonal, low, K_i[i], floor, q, &width)
        if j < 0 or width <= goal * scale:
            continue
        ceiling[group] = low + 4 * width
        K_j = <real*>(block.rows[j] or block.fetch(j))
        rise = plan(variables, members[i], group, POSITIVE)
        fall = plan(variables, members[j], group, NEGATIVE)
        slope = (change[j] + down[group][j] - low) / scale
        curvature = max(<double>K_i[i] + K_j[j] - K_i[j] - K_j[i], floor)
        step = min(block.momentum.relaxation * slope / curvature, room(rise), room(fall))
        block.momentum.count_step(step * (slope - step * curvature / 2))
        # Rounding must not leave a residue of alpha, which would pass for a support vector.
        rounding = 4 * DBL_EPSILON * max(step, min(rise.alpha[0], fall.alpha[0]))
        advance(rise, step, rounding)
        advance(fall, step, rounding)
        variables.refresh(members[i])
        variables.refresh(members[j])
        set_slopes(variables, members[i], scale, up, down, i)
        set_slopes(variables, members[j], scale, up, down, j)
        n_steps += 1
        n_idle = 0

    for k in range(q):
        steps[k] = variables.beta(members[k]) - steps[k]
    return n_steps


cdef int extrapolate(
    Block block, Variables variables, double scale, real* change, real** up, real** down
) except -1 nogil:
    """Make the move that momentum proposes, if it is a fair one, and say whether it was."""
    cdef const Py_ssize_t* members = &block.working_set.members[0]
    cdef Py_ssize_t q = block.working_set.n, k, t, place
    block.momentum.propose(variables, members, q)
    cdef Py_ssize_t n = block.momentum.n
    if n == 0:
        return False
    require(reserve(&block.effects, (q + n) * sizeof(double)))
    cdef double* effect = <double*>memset(block.effects.data, 0, q * sizeof(double))
    cdef void** rows = <void**>(effect + q)
    cdef const double* moves = &block.momentum.moves[0]
    cdef const Py_ssize_t* places = &block.momentum.places[0]
    cdef double loss = 0, curvature = 0, size = 0, slope
    cdef int group
    for k in range(n):
        rows[k] = block.rows[places[k]] or block.fetch(places[k])
    block.active.add_rows(rows, moves, n, q, effect)
    for k in range(n):
        place = places[k]
        group = variables.n_groups == 2 and variables.beta(members[place]) < 0
        slope = (<double>change[place] + up[group][place]) / scale
        loss += moves[k] * (slope + effect[place] / 2)
        curvature += moves[k] * effect[place]
        size += moves[k] * moves[k] * (<real*>rows[k])[place]
    if not block.momentum.accept(loss, curvature / size):
        return False
    for k in range(n):
        t = members[places[k]]
        move = plan(variables, t, variables.beta(t) < 0, POSITIVE if moves[k] > 0 else NEGATIVE)
        advance(move, fabs(moves[k]), 4 * DBL_EPSILON * move.alpha[0])
        if move.alpha[0] == move.limit:
            variables.refresh(t)
            set_slopes(variables, t, scale, up, down, places[k])
    for k in range(q):
        change[k] += <real>(effect[k] * scale)
    return True


cdef inline void set_slopes(
    Variables variables, Py_ssize_t t, double scale, real** up, real** down, Py_ssize_t k
) noexcept nogil:
    cdef double product = variables.product[t]
    for g in range(variables.n_groups):
        up[g][k] = <real>((product + variables.up[g, t] - variables.middle[g]) * scale)
        down[g][k] = <real>((product + variables.down[g, t] - variables.middle[g]) * scale)
