"""The vector loops that compute kernel values, written so that the C compiler vectorises them."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from fastsvm._kernels.loops cimport (
    ABSOLUTE_DIFFERENCE,
    CHI_SQUARED,
    DECAY,
    POWER,
    PRODUCT,
    SQUARED_DIFFERENCE,
    TANH,
    AddRows,
    ApplyFunction,
    Formula,
    KernelLoops,
    Multiply,
    PackRows,
    Panel,
    PanelRows,
    SumTerms,
    Term,
    Transpose,
    overlap_value,
    real,
    term_value,
)
from fastsvm._kernels.simd.vectors cimport BLOCK_VECTORS, HAS_PAIRS, STRIP_DOUBLES, STRIP_FLOATS

# Products of 16-bit integers are summed in 32 bits for this many pairs, and then in float32.
# The fewer, the more digits each integer can have.
cdef enum:
    PAIRS_PER_SUM = 64

include "fastsvm/_kernels/simd/packing.pxi"
include "fastsvm/_kernels/simd/products.pxi"


cdef inline Py_ssize_t strip_of(const real* _) noexcept nogil:
    return STRIP_FLOATS if real is float else STRIP_DOUBLES


cdef inline void sum_strips(
    Term term, bint sparse, const PanelRows* rows, const Panel* panel, bint adds, real* out,
    Py_ssize_t stride,
) noexcept nogil:
    cdef real sums[STRIP_FLOATS]
    cdef Py_ssize_t strip = strip_of(out), d = panel.n_lines, s, r, k, lane
    cdef const real* values = <const real*>rows.values
    cdef const real* lines
    cdef const real* line
    cdef real* target
    cdef real x
    for s in range(panel.n_strips):
        lines = <const real*>panel.values + s * d * strip
        for r in range(rows.n_rows):
            for lane in range(strip):
                sums[lane] = 0
            if sparse:
                for k in range(rows.starts[r], rows.starts[r + 1]):
                    x, line = values[k], lines + rows.lines[k] * strip
                    for lane in range(strip):
                        sums[lane] += overlap_value(term, x, line[lane])
            else:
                for k in range(d):
                    x, line = values[r * d + k], lines + k * strip
                    for lane in range(strip):
                        sums[lane] += term_value(term, x, line[lane])
            target = out + r * stride + s * strip
            if adds:
                for lane in range(strip):
                    sums[lane] += target[lane]
            for lane in range(strip):
                target[lane] = sums[lane]


cdef inline void sum_term(
    Term term, const PanelRows* rows, const Panel* panel, bint adds, real* out, Py_ssize_t stride
) noexcept nogil:
    if rows.starts:
        sum_strips(term, True, rows, panel, adds, out, stride)
    else:
        sum_strips(term, False, rows, panel, adds, out, stride)


cdef void sum_terms(
    Term term, const PanelRows* rows, const Panel* panel, bint adds, real* out, Py_ssize_t stride
) noexcept nogil:
    """out[row, column] = the sum of terms, or for sparse rows of their overlaps.

    With `adds`, that is added to what `out` holds.
    """
    # Constant arguments make the compiler build one branch-free loop for each case.
    if term == PRODUCT:
        sum_term(PRODUCT, rows, panel, adds, out, stride)
    elif term == SQUARED_DIFFERENCE:
        sum_term(SQUARED_DIFFERENCE, rows, panel, adds, out, stride)
    elif term == ABSOLUTE_DIFFERENCE:
        sum_term(ABSOLUTE_DIFFERENCE, rows, panel, adds, out, stride)
    else:
        sum_term(CHI_SQUARED, rows, panel, adds, out, stride)


cdef double LOG2_E = 1.4426950408889634
# Limits of a clamp. GCC turns constant ones into a comparison and a blend, not one maximum.
cdef double LEAST_EXPONENT32 = -60, LEAST_EXPONENT64 = -500, LEAST_DISTANCE = 0


cdef inline real two_to_the(real x, real least, bint less_one) noexcept nogil:
    """2**x, or 2**x - 1, for x <= 0, to about one rounding error.

    With x = k + r and |r| <= 1/2, the integer k goes into the exponent bits and 2**r - 1 is a
    polynomial (interpolated at Chebyshev points). x is raised to `least`, so that no product of
    results is subnormal, which is slow.
    """
    cdef real shifted, r, r2, p, power, one = 1
    cdef uint32_t bits32, exponent32
    cdef uint64_t bits64, exponent64
    x = x if x > least else least
    if real is float:
        shifted = x + <float>12582912.0  # 1.5 * 2**23: leaves k in the low bits.
        r = x - (shifted - <float>12582912.0)
        p = <float>0.00961808256 + (<float>0.00133908634 + <float>0.000154531629 * r) * r
        p = <float>0.693147188 + (<float>0.240226508 + (<float>0.0555035711 + p * r) * r) * r
        power = one if less_one else one + r * p
        memcpy(&exponent32, &shifted, 4)
        memcpy(&bits32, &power, 4)
        bits32 += exponent32 << 23
        memcpy(&power, &bits32, 4)
    else:
        shifted = x + 6755399441055744.0  # 1.5 * 2**52.
        r = x - (shifted - 6755399441055744.0)
        r2 = r * r
        p = 1.0178062445845774e-07 + 7.072585949269223e-09 * r + 4.4549605981865186e-10 * r2
        p = 1.525273382983612e-05 + 1.321544258792169e-06 * r + p * r2
        p = 0.0013333558146416936 + 0.0001540353044173605 * r + p * r2
        p = 0.0555041086648216 + 0.009618129107606888 * r + p * r2
        p = 0.6931471805599453 + 0.24022650695910097 * r + p * r2
        power = one if less_one else one + r * p
        memcpy(&exponent64, &shifted, 8)
        memcpy(&bits64, &power, 8)
        bits64 += exponent64 << 52
        memcpy(&power, &bits64, 8)
    return (power * r) * p + (power - one) if less_one else power


cdef inline void apply_power(const Formula* formula, real* values, Py_ssize_t n) noexcept nogil:
    cdef real base[STRIP_FLOATS]
    cdef real gamma = <real>formula.gamma, coef0 = <real>formula.coef0
    cdef Py_ssize_t strip = strip_of(values), s, lane, degree
    cdef real* out
    for s in range(n // strip):
        out = values + s * strip
        for lane in range(strip):
            base[lane] = gamma * out[lane] + coef0
            out[lane] = 1
        degree = formula.degree
        while degree:
            if degree & 1:
                for lane in range(strip):
                    out[lane] *= base[lane]
            degree >>= 1
            for lane in range(strip):
                base[lane] *= base[lane]


cdef void apply_function(
    const Formula* formula, real* values, Py_ssize_t n, double row_norm, const real* norms
) noexcept nogil:
    """Turn sums into kernel values, in whole strips. With `norms`, the sums are overlaps."""
    cdef real rate = <real>(-LOG2_E * formula.gamma), norm = <real>row_norm
    cdef real least = <real>(LEAST_EXPONENT32 if real is float else LEAST_EXPONENT64)
    cdef real zero = <real>LEAST_DISTANCE
    cdef real offset = <real>(-LOG2_E * formula.coef0), x, less_one
    cdef Py_ssize_t t
    if norms and formula.function != DECAY:
        for t in range(n):
            values[t] = max(values[t] + (norms[t] + norm), zero)
    if formula.function == DECAY and norms:
        for t in range(n):
            values[t] = two_to_the(rate * max(values[t] + (norms[t] + norm), zero), least, False)
    elif formula.function == DECAY:
        for t in range(n):
            values[t] = two_to_the(rate * values[t], least, False)
    elif formula.function == POWER:
        apply_power(formula, values, n)
    elif formula.function == TANH:
        for t in range(n):
            x = <real>2 * (rate * values[t] + offset)
            less_one = two_to_the(min(x, -x), least, True)
            values[t] = (less_one if x > 0 else -less_one) / (less_one + <real>2)


cdef void add_rows(
    real** rows, Py_ssize_t offset, const double* weights, Py_ssize_t n_rows, Py_ssize_t n,
    double* out,
) noexcept nogil:
    """out[:n] += the weighted sum of rows[r][offset:offset + n], in float64 and in order."""
    cdef Py_ssize_t r = 0, t
    cdef const real* a
    cdef const real* b
    cdef const real* c
    cdef const real* d
    cdef double wa, wb, wc, wd
    while r + 4 <= n_rows:  # Four at a time saves three quarters of the stores.
        a, b = rows[r] + offset, rows[r + 1] + offset
        c, d = rows[r + 2] + offset, rows[r + 3] + offset
        wa, wb, wc, wd = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for t in range(n):
            out[t] = out[t] + wa * a[t] + wb * b[t] + wc * c[t] + wd * d[t]
        r += 4
    while r < n_rows:
        a, wa = rows[r] + offset, weights[r]
        for t in range(n):
            out[t] += wa * a[t]
        r += 1


cdef object export(KernelLoops* table, const real* precision):
    table.strip, table.product_strip = strip_of(precision), strip_of(precision) * BLOCK_VECTORS // 8
    table.sum_row, table.measure_row, table.round_row = sum_row, measure_row, round_row
    table.add_row = add_row
    # The table declares void pointers where these functions take typed ones.
    table.pack_rows = <PackRows>pack_rows[real]
    table.transpose = <Transpose>transpose[real]
    table.multiply = <Multiply>multiply[real]
    table.sum_terms = <SumTerms>sum_terms[real]
    table.apply_function = <ApplyFunction>apply_function[real]
    table.add_rows = <AddRows>add_rows[real]
    return PyCapsule_New(table, NULL, NULL)


cdef KernelLoops tables[2]
MULTIPLIES_PAIRS = bool(HAS_PAIRS)
FLOAT32 = export(&tables[0], <float*>NULL)
FLOAT64 = export(&tables[1], <double*>NULL)
