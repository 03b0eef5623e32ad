# Products of packed rows with a panel, in blocks whose sums stay in registers (Goto and van de
# Geijn, 2008). BLAS would pack both again for every tile.

from fastsvm._kernels.simd.vectors cimport (
    BLOCK_ROWS,
    VECTOR_BYTES,
    Doubles,
    Floats,
    Integers,
    add_doubles,
    add_floats,
    add_pairs,
    has_vnni,
)
from fastsvm._runtime.buffer cimport round_up

# What a line of a panel has for each sample. An int32 is a pair of 16-bit integers.
ctypedef fused item:
    float
    double
    int32_t

# A strip is taken this many lines at a time, so that they stay in the first-level cache.
cdef enum:
    FLOAT_LINES = 512


cdef inline void sum_block(
    const item* rows, Py_ssize_t row_length, const item* lines, Py_ssize_t n_lines,
    const char* ahead, int height, int width, bint vnni, item* out,
) noexcept nogil:
    """The products of `height` rows with `width` vectors of columns. Both must be constants."""
    cdef Floats floats[BLOCK_ROWS][BLOCK_VECTORS]
    cdef Doubles doubles[BLOCK_ROWS][BLOCK_VECTORS]
    cdef Integers integers[BLOCK_ROWS][BLOCK_VECTORS]
    cdef Py_ssize_t lanes = VECTOR_BYTES // sizeof(item), k
    cdef const item* z
    cdef int r, v
    for r in range(height):
        for v in range(width):
            memset(&floats[r][v], 0, VECTOR_BYTES)
            memset(&doubles[r][v], 0, VECTOR_BYTES)
            memset(&integers[r][v], 0, VECTOR_BYTES)
    for k in range(n_lines):
        prefetch(ahead + k * VECTOR_BYTES)
        for r in range(height):
            for v in range(width):
                z = lines + (k * BLOCK_VECTORS + v) * lanes
                if item is float:
                    floats[r][v] = add_floats(floats[r][v], rows[r * row_length + k], z)
                elif item is double:
                    doubles[r][v] = add_doubles(doubles[r][v], rows[r * row_length + k], z)
                else:
                    integers[r][v] = add_pairs(integers[r][v], rows[r * row_length + k], z, vnni)
    for r in range(height):
        for v in range(width):
            if item is float:
                (<Floats*>out)[r * BLOCK_VECTORS + v] = floats[r][v]
            elif item is double:
                (<Doubles*>out)[r * BLOCK_VECTORS + v] = doubles[r][v]
            else:
                (<Integers*>out)[r * BLOCK_VECTORS + v] = integers[r][v]


cdef struct Block:
    Py_ssize_t row, n_rows, column, line, n_lines
    const char* ahead  # What to fetch from memory meanwhile.
    bint adds


cdef inline void write_block(
    const Packed* rows, const Packed* columns, Block block, int width, const item* sums,
    real* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t lanes = VECTOR_BYTES // sizeof(item), n = width * lanes, r, c
    cdef real scales[STRIP_FLOATS]
    cdef real starts[STRIP_FLOATS]
    cdef real values[STRIP_FLOATS]
    cdef real factor = -2 if rows.norms else 1, scale, start
    cdef bint with_norms = rows.norms and block.line == 0
    cdef real* target
    if item is int32_t:
        memcpy(scales, columns.scales + block.column, n * sizeof(real))
    if with_norms:
        memcpy(starts, <real*>columns.norms + block.column, n * sizeof(real))
    else:
        memset(starts, 0, n * sizeof(real))
    for r in range(block.n_rows):
        target = out + (block.row + r) * stride + block.column
        start = (<real*>rows.norms)[block.row + r] if with_norms else 0
        scale = factor * rows.scales[block.row + r] if item is int32_t else factor
        for c in range(n):
            values[c] = (start + starts[c]) + <real>sums[r * BLOCK_VECTORS * lanes + c] * (
                scale * scales[c] if item is int32_t else scale
            )
        if block.adds:
            for c in range(n):
                values[c] += target[c]
        for c in range(n):
            target[c] = values[c]


cdef inline void multiply_block(
    const Packed* rows, const Packed* columns, Block block, int width, bint vnni, const item* _,
    void* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Floats room[BLOCK_ROWS * BLOCK_VECTORS]
    cdef item* sums = <item*>room
    cdef Py_ssize_t strip = BLOCK_VECTORS * VECTOR_BYTES // sizeof(item), d = rows.n_lines
    cdef Py_ssize_t lane = block.column % strip
    cdef const item* x = <item*>rows.values + block.row * d + block.line
    cdef const item* z = (
        <item*>columns.values + (block.column - lane) * d + block.line * strip + lane
    )
    if block.n_rows == 1:
        sum_block(x, d, z, block.n_lines, block.ahead, 1, width, vnni, sums)
    else:
        sum_block(x, d, z, block.n_lines, block.ahead, BLOCK_ROWS, width, vnni, sums)
    if item is double:
        write_block(rows, columns, block, width, sums, <double*>out, stride)
    else:
        write_block(rows, columns, block, width, sums, <float*>out, stride)


cdef inline void multiply_strips(
    const Packed* rows, const Packed* columns, Py_ssize_t first, bint adds, bint vnni,
    const item* kind, void* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t lanes = VECTOR_BYTES // sizeof(item), strip = BLOCK_VECTORS * lanes
    cdef Py_ssize_t depth = PAIRS_PER_SUM if item is int32_t else FLOAT_LINES, d = rows.n_lines
    cdef Py_ssize_t stop, width
    cdef const char* following
    cdef Block block
    block.column = first // lanes * lanes
    while block.column < columns.n:
        stop = min(round_up(block.column + 1, strip), columns.n)
        width, block.line = (stop - block.column + lanes - 1) // lanes, 0
        while block.line < d:
            block.n_lines, block.adds = min(depth, d - block.line), adds or block.line > 0
            following = <char*>columns.values + sizeof(item) * strip * (
                block.column // strip * d + block.line + block.n_lines
            )
            block.row = 0
            while block.row < rows.n:
                block.n_rows = min(rows.n - block.row, BLOCK_ROWS)
                block.n_rows = block.n_rows if block.n_rows > 2 else 1
                block.ahead = following + (
                    block.row // BLOCK_ROWS % BLOCK_VECTORS * block.n_lines * VECTOR_BYTES
                )
                if width == BLOCK_VECTORS:
                    multiply_block(rows, columns, block, BLOCK_VECTORS, vnni, kind, out, stride)
                elif width == 1 or BLOCK_VECTORS == 2:
                    multiply_block(rows, columns, block, 1, vnni, kind, out, stride)
                elif width == 2:
                    multiply_block(rows, columns, block, 2, vnni, kind, out, stride)
                else:
                    multiply_block(rows, columns, block, 3, vnni, kind, out, stride)
                block.row += block.n_rows
            block.line += depth
        block.column = stop


cdef void multiply(
    const Packed* rows, const Packed* columns, Py_ssize_t first, bint adds, real* out,
    Py_ssize_t stride,
) noexcept nogil:
    """out[row, column] = the product, or with norms the squared distance, for whole vectors of
    columns from the one that has `first`. It reads rows up to a multiple of BLOCK_ROWS."""
    if real is double or not rows.scales:
        multiply_strips(rows, columns, first, adds, False, out, out, stride)
    elif has_vnni():
        multiply_strips(rows, columns, first, adds, True, <int32_t*>NULL, out, stride)
    else:
        multiply_strips(rows, columns, first, adds, False, <int32_t*>NULL, out, stride)
