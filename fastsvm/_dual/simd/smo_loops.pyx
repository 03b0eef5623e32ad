"""The two passes of an SMO iteration, as branch-free vector loops.

`up` and `down` are added to the gradient, and are infinite where a variable cannot move that way.
Positive floats order as their bits do, so an arg-max is an integer maximum once the position
replaces a score's lowest bits.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from fastsvm._kernels.loops cimport MAX_WORKING_SET, PickPartner, SmoLoops, StepAndPick, real

ctypedef fused key:
    int32_t
    int64_t


cdef inline key ranked(real score, key position) noexcept nogil:
    cdef key bits = 0
    memcpy(&bits, &score, min(sizeof(key), sizeof(real)))
    if key is int32_t:
        return (bits & -MAX_WORKING_SET) | position
    else:
        # A step leaves two slopes equal. Dropping more bits keeps rounding from deciding that tie.
        return (bits >> 32 << 32) | position


cdef inline Py_ssize_t position_of(key best) noexcept nogil:
    return best & (MAX_WORKING_SET - 1) if best >= MAX_WORKING_SET else -1


cdef inline Py_ssize_t step_and_pick_among(
    real* gradient, const real* K_i, const real* K_j, real step, const real* up, real ceiling, key n
) noexcept nogil:
    cdef key t, best = 0
    cdef real value
    for t in range(n):
        value = gradient[t] + step * (K_i[t] - K_j[t])
        gradient[t] = value
        best = max(best, ranked(ceiling - (value + up[t]), t))
    return position_of(best)


cdef Py_ssize_t step_and_pick(
    real* gradient, const real* K_i, const real* K_j, double step, const real* up, double ceiling,
    Py_ssize_t n,
) noexcept nogil:
    """Account for a step up in i and down in j. Return the lowest up slope below `ceiling`."""
    if real is float:
        return step_and_pick_among(gradient, K_i, K_j, <real>step, up, <real>ceiling, <int32_t>n)
    else:
        return step_and_pick_among(gradient, K_i, K_j, step, up, ceiling, <int64_t>n)


cdef inline Py_ssize_t pick_partner_among(
    const real* gradient, const real* down, const real* K_i, const real* diagonal, real low,
    real K_ii, real floor, key n, double* gap,
) noexcept nogil:
    cdef key t, best = 0, widest = 0, bits
    cdef real slope = 0, curvature, zero = 0
    for t in range(n):
        slope = max(gradient[t] + down[t] - low, zero)
        curvature = max(K_ii + diagonal[t] - <real>2 * K_i[t], floor)
        best = max(best, ranked(slope * slope / curvature, t))
        memcpy(&bits, &slope, min(sizeof(key), sizeof(real)))
        widest = max(widest, bits)
    memcpy(&slope, &widest, min(sizeof(key), sizeof(real)))
    gap[0] = slope
    return position_of(best)


cdef Py_ssize_t pick_partner(
    const real* gradient, const real* down, const real* K_i, const real* diagonal, double low,
    double K_ii, double floor, Py_ssize_t n, double* gap,
) noexcept nogil:
    """Return the variable whose step against i gains most, and set the gap from `low`."""
    if real is float:
        return pick_partner_among(
            gradient, down, K_i, diagonal, <real>low, <real>K_ii, <real>floor, <int32_t>n, gap
        )
    else:
        return pick_partner_among(gradient, down, K_i, diagonal, low, K_ii, floor, <int64_t>n, gap)


cdef SmoLoops tables[2]
tables[0] = SmoLoops(<StepAndPick>step_and_pick[float], <PickPartner>pick_partner[float])
tables[1] = SmoLoops(<StepAndPick>step_and_pick[double], <PickPartner>pick_partner[double])
FLOAT32 = PyCapsule_New(&tables[0], NULL, NULL)
FLOAT64 = PyCapsule_New(&tables[1], NULL, NULL)
