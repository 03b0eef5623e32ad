"""The size of a problem's decision values. Where it is under one, `tol` is multiplied by it.

A fixed `tol` would stop a problem in small units before it starts. Each scale here changes with
the units, is not swayed by a few wild rows, and is one or more for an ordinary problem.
"""

from libc.math cimport INFINITY, fabs

from fastsvm._dual.variables cimport NEGATIVE, POSITIVE
from fastsvm._dual.working_set cimport partition

# Times a median deviation. Standardised targets then have a scale over one, even if skewed.
cdef double TARGET_DEVIATIONS = 3
# A detector's values crowd toward its boundary, so that their median distance from it is short.
cdef double BOUNDARY_DISTANCES = 8
# A small C makes the decision values vary less than the targets. They are followed only down to
# this share of the targets or of their own terms, since the optimum may be a constant.
cdef double FLATTEST = 1e-3


cdef double problem_scale(
    Variables variables, double first_gap, double reach, double noise, Candidate* scratch
) noexcept nogil:
    """As of the last survey. `reach` is the size of a product's terms, and differences under
    `noise` are ties. `scratch` has n places."""
    cdef double low = INFINITY, high = -INFINITY, spread
    cdef Py_ssize_t n = 0, n_free = 0, t
    cdef bint has_negatives = False, has_targets = False
    for t in range(variables.n):
        if variables.bound[POSITIVE, t] + variables.bound[NEGATIVE, t] > 0:
            low, high = min(low, variables.product[t]), max(high, variables.product[t])
            has_negatives |= variables.bound[NEGATIVE, t] > 0
            has_targets |= variables.linear[t] != 0
            n_free += variables.is_free(t)
            scratch[n] = Candidate(variables.linear[t], t)
            n += 1
    if not has_negatives:  # A novelty detector.
        if 4 * n_free > n:  # So many rows are on the boundary that their values say nothing.
            return first_gap
        for t in range(n):
            scratch[t].score += variables.product[scratch[t].variable]
        return BOUNDARY_DISTANCES * median_distance(scratch, n, variables.middle[0], noise)
    if not has_targets:  # nu-SVC, which finds its own margin.
        return fabs(variables.middle[0] - variables.middle[variables.n_groups - 1])
    spread = TARGET_DEVIATIONS * median_distance(scratch, n, median(scratch, n), 0)
    return min(spread, max(high - low, FLATTEST * min(spread, reach)))


cdef double median(Candidate* values, Py_ssize_t n) noexcept nogil:
    partition(values, n, n // 2)
    return values[n // 2].score if n else 0


cdef double median_distance(
    Candidate* values, Py_ssize_t n, double centre, double noise
) noexcept nogil:
    """Of the values that are not at the centre, as most of a target's or a label's may be."""
    cdef Py_ssize_t n_apart = 0, k
    for k in range(n):
        values[n_apart].score = fabs(values[k].score - centre)
        n_apart += values[n_apart].score > noise
    return median(values, n_apart)
