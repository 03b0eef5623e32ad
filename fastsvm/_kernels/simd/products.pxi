# Products of packed rows with a panel, in blocks whose sums stay in registers (Goto and van de
# Geijn, 2008). BLAS would pack both again for every tile.

from fastsvm._kernels.simd.vectors cimport (
    BLOCK_ROWS,
    NO_INTEGERS,
    VECTOR_BYTES,
    Doubles,
    Floats,
    Integers,
    add_doubles,
    add_floats,
    add_pairs,
    has_vnni,
    spread_double,
    spread_float,
    to_floats,
)
from fastsvm._runtime.buffer cimport round_up

# A line of a panel is a few of these. Each lane of Integers has a pair of 16-bit integers.
ctypedef fused vector:
    Floats
    Doubles
    Integers

ctypedef fused reals:
    Floats
    Doubles

# A strip of floats is taken this many lines at a time.
cdef enum:
    FLOAT_LINES = 512

cdef struct Block:
    Py_ssize_t row, column, line, n_lines
    const char* ahead  # What to fetch from memory meanwhile.
    bint adds
    char* out
    Py_ssize_t stride


cdef inline Py_ssize_t lane_bytes(const vector* _) noexcept nogil:
    return 8 if vector is Doubles else 4


cdef inline reals add_scaled(reals sums, double x, reals z) noexcept nogil:
    if reals is Floats:
        return add_floats(sums, spread_float(<float>x), z)
    else:
        return add_doubles(sums, spread_double(x), z)


cdef inline reals spread(double x, const reals* _) noexcept nogil:
    if reals is Floats:
        return spread_float(<float>x)
    else:
        return spread_double(x)


cdef inline void sum_block(
    const char* rows, Py_ssize_t row_length, const vector* lines, Block block, int height,
    int width, bint vnni, vector* out,
) noexcept nogil:
    """The products of `height` rows with `width` vectors of columns. Both must be constants."""
    cdef vector sums[BLOCK_ROWS][BLOCK_VECTORS]
    cdef vector z
    cdef Py_ssize_t k, at
    cdef int r, v
    for r in range(height):
        for v in range(width):
            if vector is Integers:
                sums[r][v] = NO_INTEGERS
            else:
                sums[r][v] = spread(0, lines)
    for k in range(block.n_lines):
        prefetch(block.ahead + k * VECTOR_BYTES)
        for r in range(height):
            for v in range(width):
                at, z = r * row_length + k, lines[k * BLOCK_VECTORS + v]
                if vector is Floats:
                    sums[r][v] = add_floats(sums[r][v], spread_float((<float*>rows)[at]), z)
                elif vector is Doubles:
                    sums[r][v] = add_doubles(sums[r][v], spread_double((<double*>rows)[at]), z)
                else:
                    sums[r][v] = add_pairs(sums[r][v], (<int32_t*>rows)[at], z, vnni)
    for r in range(height):
        for v in range(width):
            out[r * BLOCK_VECTORS + v] = sums[r][v]


cdef inline void write_block(
    const Packed* rows, const Packed* columns, Block block, int height, int width,
    const vector* sums, const reals* kind,
) noexcept nogil:
    cdef Py_ssize_t size = lane_bytes(sums), row
    cdef const reals* norms = <reals*>(<char*>columns.norms + block.column * size)
    cdef const Floats* scales = <Floats*>(columns.scales + block.column)
    cdef const char* row_norms = <char*>rows.norms if block.line == 0 else <char*>NULL
    cdef const float* row_scales = rows.scales
    cdef double sign = -2 if rows.norms else 1
    cdef reals values[BLOCK_VECTORS]
    cdef reals norm, old, zero = spread(0, kind)
    cdef char* out = block.out + (block.row * block.stride + block.column) * size
    cdef int v
    for row in range(block.row, min(block.row + height, rows.n)):
        for v in range(width):
            values[v] = zero
        if row_norms:
            if reals is Floats:
                norm = spread_float((<float*>row_norms)[row])
            else:
                norm = spread_double((<double*>row_norms)[row])
            for v in range(width):
                values[v] = add_scaled(norm, 1, norms[v])
        if block.adds:
            for v in range(width):
                memcpy(&old, out + v * VECTOR_BYTES, VECTOR_BYTES)
                values[v] = add_scaled(values[v], 1, old)
        for v in range(width):
            if vector is reals:
                values[v] = add_scaled(values[v], sign, sums[v])
            elif vector is Integers and reals is Floats:
                values[v] = add_floats(
                    values[v], to_floats(sums[v]),
                    add_scaled(zero, <float>sign * row_scales[row], scales[v]),
                )
            old = values[v]
            memcpy(out + v * VECTOR_BYTES, &old, VECTOR_BYTES)
        sums += BLOCK_VECTORS
        out += block.stride * size


cdef inline void multiply_block(
    const Packed* rows, const Packed* columns, Block block, int height, int width, bint vnni,
    const vector* kind,
) noexcept nogil:
    cdef vector sums[BLOCK_ROWS * BLOCK_VECTORS]
    cdef Py_ssize_t size = lane_bytes(kind), d = rows.n_lines
    cdef size_t index = <size_t>block.column * size // VECTOR_BYTES
    cdef const vector* lines = <vector*>columns.values + (
        (index // BLOCK_VECTORS * d + block.line) * BLOCK_VECTORS + index % BLOCK_VECTORS
    )
    cdef const char* x = <char*>rows.values + (block.row * d + block.line) * size
    sum_block(x, d, lines, block, height, width, vnni, &sums[0])
    if vector is Doubles:
        write_block(rows, columns, block, height, width, &sums[0], <Doubles*>NULL)
    else:
        write_block(rows, columns, block, height, width, &sums[0], <Floats*>NULL)


cdef inline void multiply_rows(
    const Packed* rows, const Packed* columns, Block block, int width, bint vnni, const vector* kind
) noexcept nogil:
    cdef const char* following = block.ahead
    cdef size_t part = 0
    block.row = 0
    while block.row + 2 < rows.n:
        block.ahead = following + part % BLOCK_VECTORS * block.n_lines * VECTOR_BYTES
        multiply_block(rows, columns, block, BLOCK_ROWS, width, vnni, kind)
        block.row, part = block.row + BLOCK_ROWS, part + 1
    while block.row < rows.n:
        multiply_block(rows, columns, block, 1, width, vnni, kind)
        block.row += 1


cdef inline void multiply_strips(
    const Packed* rows, const Packed* columns, Block block, bint vnni, const vector* kind
) noexcept nogil:
    cdef Py_ssize_t lanes = VECTOR_BYTES // lane_bytes(kind), strip = BLOCK_VECTORS * lanes
    cdef Py_ssize_t depth = PAIRS_PER_SUM if vector is Integers else FLOAT_LINES, d = rows.n_lines
    cdef Py_ssize_t stop, width
    cdef bint adds = block.adds
    block.column -= block.column % lanes
    while block.column < columns.n:
        stop = min(round_up(block.column + 1, strip), columns.n)
        width, block.line = (stop - block.column + lanes - 1) // lanes, 0
        while block.line < d:
            block.n_lines, block.adds = min(depth, d - block.line), adds or block.line > 0
            block.ahead = <char*>columns.values + BLOCK_VECTORS * VECTOR_BYTES * (
                block.column // strip * d + block.line + block.n_lines
            )
            if width == BLOCK_VECTORS:
                multiply_rows(rows, columns, block, BLOCK_VECTORS, vnni, kind)
            elif BLOCK_VECTORS == 2 or width == 1:
                multiply_rows(rows, columns, block, 1, vnni, kind)
            elif width == 2:
                multiply_rows(rows, columns, block, 2, vnni, kind)
            else:
                multiply_rows(rows, columns, block, 3, vnni, kind)
            block.line += depth
        block.column = stop


cdef void multiply(
    const Packed* rows, const Packed* columns, Py_ssize_t first, bint adds, real* out,
    Py_ssize_t stride,
) noexcept nogil:
    """out[row, column] = the product, or with norms the squared distance, for whole vectors of
    columns from the one that has `first`. It reads up to five rows past the last.

    The panel, with its norms and scales, must be aligned to a vector.
    """
    cdef Block block = Block(0, first, 0, 0, NULL, adds, <char*>out, stride)
    if real is double:
        multiply_strips(rows, columns, block, False, <Doubles*>NULL)
    elif not rows.scales:
        multiply_strips(rows, columns, block, False, <Floats*>NULL)
    elif has_vnni():
        multiply_strips(rows, columns, block, True, <Integers*>NULL)
    else:
        multiply_strips(rows, columns, block, False, <Integers*>NULL)
