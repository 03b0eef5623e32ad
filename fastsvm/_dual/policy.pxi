# The solver's choices of when to shrink, what to cache and how large a block to take. They change
# its speed and never its optimum. Work is in CPU cycles, and the figures are measured.

# The block gets one part in this many of the memory, and the row cache the rest.
cdef Py_ssize_t MEMORY_PARTS = 4
# An entry of K above the first is worth much trouble not to compute twice. Below the second,
# reading it from the cache is hardly quicker than computing it.
cdef double COSTLY_ENTRY = 8, CHEAP_ENTRY = 2.5
# Reading a cached entry costs this, and a step this plus a cycle for every four bytes of its row.
cdef double CACHED_ENTRY = 0.5, STEP_CYCLES = 200
# A round costs this, and a pass over the active variables.
cdef double ROUND_CYCLES = 2000, PASS_CYCLES_PER_VARIABLE = 30
# Shrinking loses cached entries. It waits until the steps have cost as much as those, at this
# many cycles an entry; or, with costly rows, until there have been this many for each variable.
cdef double STEP_CYCLES_PER_ENTRY = 4, STEPS_BEFORE_SHRINKING = 10
# After the work of this many passes over the support vectors, shrinking gets bolder, down to the
# least reach. Variables come back once the gap is this share of what it was when they left.
cdef double CAUTIOUS_PASSES = 1.5, LEAST_REACH = 0.05, STALE_GAP = 0.04
cdef Py_ssize_t MANY_VARIABLES = 6 * MAX_WORKING_SET
# A pass or a restoring is taken to have at least this many rows.
cdef double FEWEST_ROWS = 256
# Small blocks waste fewer costly rows. Large ones spread a round's pass across more steps.
cdef Py_ssize_t COSTLY_BLOCK = 128, CHEAP_BLOCK = 512, ACTIVE_PER_MEMBER = 8
# Past this share of a matrix's rows, computing all of it at once is quicker than row by row.
# The forecast of that share is believed once the second share has been cached.
cdef double MOST_ROWS = 0.4, FIRST_ROWS = 1.0 / 16
# Once the gap is this share of its largest, a block in which few move has too many mild violators.
cdef double LATE_GAP = 0.3
# A product reads the block, and does not compute those columns again, if they are this share.
cdef double WIDE_BLOCK = 1.0 / 12
# A round ends when its block's gap is this share of the whole gap: sooner where a new block is
# cheap, and hardly at all where rows are so short that shrinking gains less than rounds cost.
cdef double ROUND_GOAL = 0.1, CHEAP_ROUND_GOAL = 0.3, SHORT_ROUND_GOAL = 1e-4, SHORT_ROW = 256
# It also ends after this many steps for each member, so that a stale block is replaced.
cdef Py_ssize_t STEPS_PER_MEMBER = 20
# A focus has one part in this many of the columns that make a round trip. Its rounds end when its
# gap is this share of the whole gap, or after this many steps for each member.
cdef Py_ssize_t FOCUS_PARTS = 2, STEPS_PER_FOCUSED = 4
cdef double FOCUS_GOAL = 0.5
# The last round aims under tol, for its own rounding. Float64 needs little room, and where it
# stops then hardly depends on where rounds end.
cdef double FLOAT32_AIM = 0.9, FLOAT64_AIM = 0.999


cdef bint fits_whole(ActiveSet active, Py_ssize_t size) noexcept nogil:
    """Whether all active variables can be the working set, with its rows in the cache."""
    if active.evaluator.costs.cheap_single_rows:
        size = MAX_WORKING_SET  # Only the rows that steps need are computed.
    return active.n <= min(active.cache.capacity, size)


cdef bint should_shrink(ActiveSet active, Py_ssize_t n_iter) noexcept nogil:
    if fits_whole(active, 0):
        return n_iter > active.n * max(1, active.evaluator.costs.entry / STEP_CYCLES_PER_ENTRY)
    return (
        not active.is_costly
        or active.evaluator.costs.cheap_products
        # Until then, cached rows update every product for less than restoring would cost.
        or active.cache.n_used == active.cache.capacity < active.variables.n_free
        or n_iter > STEPS_BEFORE_SHRINKING * active.variables.n
    )


cdef bint restores_cheaply(ActiveSet active, Py_ssize_t n) noexcept nogil:
    """Whether n variables can come back without losing costly rows or making a round trip, and are
    so many that their products outweigh the steps."""
    return n > MANY_VARIABLES and not (active.is_costly or active.evaluator.costs.latent_from)


cdef double shrinking_reach(ActiveSet active, double work, double n_support) noexcept nogil:
    """A few outliers set the gap, so most variables within it never move. A long fit can afford
    to bet on that."""
    if not (active.variables.n_free and restores_cheaply(active, active.n)):
        return 1
    cdef double one_pass = active.evaluator.costs.entry * active.variables.n
    cdef double caution = CAUTIOUS_PASSES * one_pass * max(n_support, FEWEST_ROWS) / (work + 1)
    return min(max(caution * caution, LEAST_REACH), 1)


cdef bint is_stale(
    ActiveSet active, Py_ssize_t level, double share_of_gap, double work_since
) noexcept nogil:
    """Restoring a level waits until it costs less than the work done since it began."""
    cdef Py_ssize_t n = active.level_size[level - 1]
    cdef double entries = (n - active.n) * max(<double>active.variables.n_free, FEWEST_ROWS)
    return (
        restores_cheaply(active, n)
        and share_of_gap < STALE_GAP
        and work_since > active.evaluator.costs.entry * entries
    )


cdef bint has_latency(ActiveSet active) noexcept nogil:
    """Whether a product with all the active variables is a round trip."""
    return 0 < active.evaluator.costs.latent_from <= active.n


cdef Py_ssize_t block_size(ActiveSet active, Py_ssize_t n_bytes) noexcept nogil:
    """Room for the free variables and as many again."""
    cdef Py_ssize_t least = max(CHEAP_BLOCK, active.n // ACTIVE_PER_MEMBER)
    cdef Py_ssize_t most = <Py_ssize_t>sqrt(n_bytes // active.evaluator.itemsize)
    least = max(COSTLY_BLOCK if active.is_costly else least, 2 * active.variables.n_free)
    return min(least, most, MAX_WORKING_SET) // ROW_PADDING * ROW_PADDING


cdef bint should_cache(ActiveSet active, Py_ssize_t n_iter) noexcept nogil:
    """Cheaper rows are cached only once they are being used again, and if the free ones fit."""
    return active.is_costly or (
        active.evaluator.costs.entry > CHEAP_ENTRY
        and not active.evaluator.costs.latent_from
        and n_iter > active.n
        and active.variables.n_free <= active.cache.capacity
    )


cdef bint should_reuse_block(ActiveSet active, Py_ssize_t size) noexcept nogil:
    """For a round that caches nothing. Cached rows have every column already."""
    return (
        size > WIDE_BLOCK * active.n
        and active.cache.n_used == 0
        and not active.evaluator.costs.cheap_products
    )


cdef bint should_cache_all(
    ActiveSet active, Py_ssize_t n_iter, Py_ssize_t size, double share_wanted
) noexcept nogil:
    """Whether half of the matrix costs less than the rows that are still to come."""
    cdef Py_ssize_t n = active.n, n_cached = active.cache.n_used
    if not active.is_costly or n > active.cache.capacity or 2 * n_cached > n:
        return False
    if active.evaluator.costs.cheap_products and not fits_whole(active, size):
        return False
    return (
        active.evaluator.costs.needs_most_rows and n_iter < n
        or n <= size and not active.evaluator.costs.cheap_single_rows
        or n_cached > FIRST_ROWS * n and share_wanted * n - n_cached > MOST_ROWS * n
    )


cdef double round_goal(ActiveSet active, bint whole, double gap, double tol) noexcept nogil:
    cdef double goal = ROUND_GOAL if whole or active.is_costly else CHEAP_ROUND_GOAL
    if whole and active.n <= SHORT_ROW:
        goal = SHORT_ROUND_GOAL
    return max((FLOAT32_AIM if active.evaluator.itemsize == 4 else FLOAT64_AIM) * tol, goal * gap)


cdef double round_cycles(ActiveSet active, Py_ssize_t n_steps, Py_ssize_t size) noexcept nogil:
    """Without the entries of K, which are counted where they are computed or read."""
    cdef double step = STEP_CYCLES + size * active.evaluator.itemsize / 4
    return n_steps * step + ROUND_CYCLES + PASS_CYCLES_PER_VARIABLE * active.n
