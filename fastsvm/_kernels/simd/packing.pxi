# Reading dense samples: measuring them, and copying them into the form that tiles need.

from libc.math cimport INFINITY, floor, sqrt
from libc.stdint cimport int16_t, int32_t
from libc.string cimport memset

from fastsvm._kernels.loops cimport DenseRows, Moments, Packed, Rounding
from fastsvm._kernels.simd.vectors cimport transpose_square
from fastsvm._runtime.prefetch cimport prefetch

ctypedef fused stored:
    float
    double


cdef inline const char* address(const DenseRows* source, Py_ssize_t row) noexcept nogil:
    return <const char*>source.values + row * source.n_features * (8 if source.is_double else 4)


cdef inline double sum_along(
    Term term, const stored* row, const double* centre, const double* vector, Py_ssize_t n
) noexcept nogil:
    cdef double sums[STRIP_DOUBLES]
    cdef double total = 0
    cdef Py_ssize_t start = 0, lane, f
    if n >= STRIP_DOUBLES:
        for lane in range(STRIP_DOUBLES):
            sums[lane] = 0
        while start + STRIP_DOUBLES <= n:
            for lane in range(STRIP_DOUBLES):
                f = start + lane
                sums[lane] += term_value(term, row[f] - centre[f], vector[f])
            start += STRIP_DOUBLES
        total = add_lanes(sums)
    for f in range(start, n):
        total += term_value(term, row[f] - centre[f], vector[f])
    return total


cdef inline double sum_row_terms(
    Term term, const DenseRows* source, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n,
    const double* vector,
) noexcept nogil:
    cdef const double* centre = source.centre + first
    if source.is_double:
        return sum_along(term, <const double*>address(source, row) + first, centre, vector, n)
    return sum_along(term, <const float*>address(source, row) + first, centre, vector, n)


cdef double sum_row(
    Term term, const DenseRows* source, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n,
    const double* vector,
) noexcept nogil:
    """The sum of terms between a vector and n features of a centred row, from `first` on."""
    if term == PRODUCT:
        return sum_row_terms(PRODUCT, source, row, first, n, vector)
    if term == SQUARED_DIFFERENCE:
        return sum_row_terms(SQUARED_DIFFERENCE, source, row, first, n, vector)
    if term == ABSOLUTE_DIFFERENCE:
        return sum_row_terms(ABSOLUTE_DIFFERENCE, source, row, first, n, vector)
    return sum_row_terms(CHI_SQUARED, source, row, first, n, vector)


cdef void add_row(
    const DenseRows* source, Py_ssize_t row, double weight, double* vector
) noexcept nogil:
    cdef const double* centre = source.centre
    cdef const double* doubles = <const double*>address(source, row)
    cdef const float* floats = <const float*>address(source, row)
    cdef Py_ssize_t f
    if source.is_double:
        for f in range(source.n_features):
            vector[f] += weight * (doubles[f] - centre[f])
    else:
        for f in range(source.n_features):
            vector[f] += weight * (floats[f] - centre[f])


cdef inline real add_lanes(real* sums) noexcept nogil:
    """The total of STRIP_DOUBLES numbers, which it overwrites."""
    cdef real total = 0
    cdef Py_ssize_t lane
    for lane in range(STRIP_DOUBLES // 2):
        sums[lane] += sums[lane + STRIP_DOUBLES // 2]
    for lane in range(STRIP_DOUBLES // 4):
        sums[lane] += sums[lane + STRIP_DOUBLES // 4]
    for lane in range(STRIP_DOUBLES // 8):
        sums[lane] += sums[lane + STRIP_DOUBLES // 8]
    for lane in range(STRIP_DOUBLES // 8):
        total += sums[lane]
    return total


cdef inline Moments moments_of(
    const stored* row, const double* centre, double level, Py_ssize_t n
) noexcept nogil:
    cdef double norms[STRIP_DOUBLES]
    cdef double sums[STRIP_DOUBLES]
    cdef double squares[STRIP_DOUBLES]
    cdef Moments total = Moments(0, 0, 0)
    cdef Py_ssize_t start = 0, lane
    cdef double x
    if n >= STRIP_DOUBLES:
        for lane in range(STRIP_DOUBLES):
            norms[lane] = sums[lane] = squares[lane] = 0
        while start + STRIP_DOUBLES <= n:
            for lane in range(STRIP_DOUBLES):
                x = row[start + lane]
                norms[lane] += (x - centre[start + lane]) * (x - centre[start + lane])
                sums[lane] += x - level
                squares[lane] += (x - level) * (x - level)
            start += STRIP_DOUBLES
        total = Moments(add_lanes(norms), add_lanes(sums), add_lanes(squares))
    for lane in range(start, n):
        x = row[lane]
        total.norm += (x - centre[lane]) * (x - centre[lane])
        total.sum += x - level
        total.squares += (x - level) * (x - level)
    return total


cdef Moments measure_row(const DenseRows* source, Py_ssize_t row, double level) noexcept nogil:
    cdef Py_ssize_t d = source.n_features
    if source.is_double:
        return moments_of(<const double*>address(source, row), source.centre, level, d)
    return moments_of(<const float*>address(source, row), source.centre, level, d)


cdef inline double squared_norm(const real* row, Py_ssize_t n) noexcept nogil:
    cdef real sums[STRIP_DOUBLES]
    cdef double total = 0
    cdef Py_ssize_t start = 0, lane
    if n >= STRIP_DOUBLES:
        for lane in range(STRIP_DOUBLES):
            sums[lane] = 0
        while start + STRIP_DOUBLES <= n:
            for lane in range(STRIP_DOUBLES):
                sums[lane] += row[start + lane] * row[start + lane]
            start += STRIP_DOUBLES
        total = add_lanes(sums)
    for lane in range(start, n):
        total += <double>row[lane] * row[lane]
    return total


cdef inline void copy_centred(
    const DenseRows* source, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n, real* out
) noexcept nogil:
    cdef const double* centre = source.centre + first
    cdef const double* doubles = <const double*>address(source, row) + first
    cdef const float* floats = <const float*>address(source, row) + first
    cdef Py_ssize_t f
    # Subtracting in float64, before rounding, is what makes large offsets harmless.
    if source.is_double:
        for f in range(n):
            out[f] = <real>(doubles[f] - centre[f])
    else:
        for f in range(n):
            out[f] = <real>(floats[f] - centre[f])


cdef inline void fetch_row(
    const DenseRows* source, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """The CPU foresees the rest of a long row by itself."""
    cdef Py_ssize_t size = 8 if source.is_double else 4, line
    for line in range(min(n * size // 64 + 1, 32)):
        prefetch(address(source, row) + first * size + 64 * line)


cdef void pack_rows(
    const DenseRows* source, const Py_ssize_t* rows, Py_ssize_t first, const Packed* out,
    real* values,
) noexcept nogil:
    """Copy centred rows from their feature `first` on, with norms if `out` has them."""
    cdef Py_ssize_t d = out.n_lines, r
    for r in range(out.n):
        if r + 2 < out.n:
            fetch_row(source, rows[r + 2], first, d)
        copy_centred(source, rows[r], first, d, values + r * d)
        if out.norms:
            (<real*>out.norms)[r] = <real>squared_norm(values + r * d, d)


cdef inline float largest_size(const float* values, Py_ssize_t n) noexcept nogil:
    """Sizes are in the order of their bits, and a maximum of integers vectorises."""
    cdef int32_t largest = 0, bits
    cdef float size
    cdef Py_ssize_t f
    for f in range(n):
        memcpy(&bits, values + f, 4)
        largest = max(largest, bits & 0x7FFFFFFF)
    memcpy(&size, &largest, 4)
    return size


cdef Rounding round_row(
    const DenseRows* source, Py_ssize_t row, double step, int16_t* out
) noexcept nogil:
    """Write a centred row as 16-bit multiples of a scale.

    No stretch of PAIRS_PER_SUM pairs gets a norm past the root of 2**31, so no sum of products
    overflows. A row of whole multiples of `step` is not moved, if they are small.
    """
    cdef float values[2 * PAIRS_PER_SUM]
    cdef float rounded[2 * PAIRS_PER_SUM]
    cdef Py_ssize_t d = source.n_features, first, n, f
    cdef Py_ssize_t n_stretches = (d - 1) // (2 * PAIRS_PER_SUM) + 1, stretch
    cdef double unit = 1e-30, norm = 0, error = 0
    cdef float factor
    for stretch in range(n_stretches):
        first = stretch * 2 * PAIRS_PER_SUM
        n = min(d - first, 2 * PAIRS_PER_SUM)
        copy_centred(source, row, first, n, values)
        unit = max(unit, largest_size(values, n) / 32760.0, sqrt(squared_norm(values, n)) / 46300)
    if not unit < 1e30:
        memset(out, 0, (d + 1) // 2 * 4)
        return Rounding(0, 0, INFINITY)
    if unit < step:
        unit = step / floor(step / unit)
    unit, factor = <float>unit, <float>(1 / unit)
    out[(d - 1) | 1] = 0
    for stretch in range(n_stretches):
        first = stretch * 2 * PAIRS_PER_SUM
        n = min(d - first, 2 * PAIRS_PER_SUM)
        copy_centred(source, row, first, n, values)
        for f in range(n):
            rounded[f] = (values[f] * factor + <float>12582912.0) - <float>12582912.0
            values[f] = values[f] * factor - rounded[f]
            out[first + f] = <int16_t><int32_t>rounded[f]
        norm += squared_norm(rounded, n)
        error += squared_norm(values, n)
    return Rounding(unit, norm * unit * unit, sqrt(error) * unit)


cdef void transpose(
    const real* rows, Py_ssize_t n_rows, Py_ssize_t n_lines, real* out, Py_ssize_t stride
) noexcept nogil:
    """out[line * stride + row] = rows[row * n_lines + line]. `n_rows` is a multiple of four."""
    cdef Py_ssize_t size = sizeof(real), side = 16 // size, line = 0, r
    while line + side <= n_lines:
        for r in range(n_rows // side):
            transpose_square(
                <char*>(rows + r * side * n_lines + line), n_lines * size,
                <char*>(out + line * stride + r * side), stride * size, size,
            )
        line += side
    while line < n_lines:
        for r in range(n_rows):
            memcpy(out + line * stride + r, rows + r * n_lines + line, size)
        line += 1
