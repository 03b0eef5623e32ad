# Tiles of long samples. Each slice of their features is packed just before it is used, so X is read
# once for a tile and never copied. A tile's features are split into parts that threads can share.
# The parts depend on the number of features alone, and are added in order.

# A tile has this many bytes in a row, and as many rows as columns.
cdef Py_ssize_t SLICED_TILE_BYTES = 2048
# A part has at least this many features, which also bounds the parts' memory by a quarter of X's.
cdef Py_ssize_t LEAST_PART = 2048, MOST_PARTS = 32
cdef Py_ssize_t LONGEST_SLICE = 1024, SLICE_ROWS = 24
# Up to this many rows are summed against the columns where they lie, which saves a panel.
cdef Py_ssize_t FEW_ROWS = 4


cdef struct SlicedTile:
    void* evaluator
    const Py_ssize_t* rows
    const Py_ssize_t* columns
    Py_ssize_t m, n, stride, n_parts, width, depth, scratch_bytes
    bint is_symmetric
    char* out  # For the first part.
    char* other_parts
    char* scratch


cdef bint sum_slices(
    DenseEvaluator self, Workspace* space, const Py_ssize_t* rows, Py_ssize_t m, char* out,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t size = self.itemsize, n = space.n, n_parts = 1
    cdef Py_ssize_t width = min(round_up(n, self.strip), self.tile_width)
    cdef Py_ssize_t depth = min(PANEL_BYTES // (width * size), LONGEST_SLICE) // 16 * 16
    if m <= FEW_ROWS and size == 8:
        width, depth = 0, 4 * LONGEST_SLICE // round_up(m, 2)
    while n_parts < MOST_PARTS and 2 * n_parts * LEAST_PART <= self.n_lines:
        n_parts *= 2
    cdef int n_threads = threads_for((m + 16.0) * n * self.n_lines / 32, self.n_threads)
    n_threads = min(n_threads, n_parts)
    cdef Py_ssize_t scratch_bytes = self.packed_bytes(width + SLICE_ROWS, depth)
    if not (
        reserve(&space.buffers[VALUES], n_threads * scratch_bytes)
        and reserve(&space.buffers[PARTS], (n_parts - 1) * m * stride * size)
    ):
        return False
    cdef bint is_symmetric = rows == space.samples and m == n <= width and self.rows is self.columns
    cdef SlicedTile tile = SlicedTile(
        <void*>self, rows, space.samples, m, n, stride, n_parts, width, depth, scratch_bytes,
        is_symmetric, out, space.buffers[PARTS].data, space.buffers[VALUES].data,
    )
    parallel_chunks(run_part, &tile, n_parts, 1, n_threads)
    if size == 4:
        add_parts(&tile, <float*>out)
    else:
        add_parts(&tile, <double*>out)
    return True


cdef void run_part(void* tile, Py_ssize_t part, Py_ssize_t _, int worker) noexcept nogil:
    sum_part(<DenseEvaluator>(<SlicedTile*>tile).evaluator, <SlicedTile*>tile, part, worker)


cdef void sum_part(
    DenseEvaluator self, SlicedTile* tile, Py_ssize_t part, int worker
) noexcept nogil:
    cdef Py_ssize_t size = self.itemsize, length = round_up(self.n_lines // tile.n_parts + 1, 16)
    cdef Py_ssize_t first = part * length, stop = min(first + length, self.n_lines), feature = first
    cdef Py_ssize_t depth, row, column, part_bytes = tile.m * tile.stride * size
    cdef char* out = tile.other_parts + (part - 1) * part_bytes if part else tile.out
    cdef char* panel_room = tile.scratch + worker * tile.scratch_bytes
    cdef char* row_room = panel_room + self.packed_bytes(tile.width, tile.depth)
    cdef Packed rows, panel
    while feature < stop and not self.monitor.aborted():
        depth, column = min(tile.depth, stop - feature), 0
        if tile.width == 0:
            rows = Packed(row_room, NULL, NULL, tile.m, depth)
            self.rows.pack(tile.rows, feature, rows, False)
            sum_in_place(self, tile, rows, feature, feature > first, <double*>out)
        while tile.width and column < tile.n:
            panel = self.packed_at(panel_room, min(tile.width, tile.n - column), tile.width, depth)
            self.pack_panel(tile.columns + column, feature, panel, row_room)
            row = 0
            while row < tile.m:
                rows = self.packed_at(row_room, min(SLICE_ROWS, tile.m - row), SLICE_ROWS, depth)
                self.rows.pack(tile.rows + row, feature, rows, size == 4)
                self.clear_rows(rows, min(SLICE_ROWS - rows.n, SPARE_ROWS))
                self.sum_terms(
                    rows, panel, row if tile.is_symmetric else 0, feature > first,
                    out + (row * tile.stride + column) * size, tile.stride,
                )
                row += SLICE_ROWS
            column += tile.width
        feature += depth


cdef void sum_in_place(
    DenseEvaluator self, SlicedTile* tile, Packed rows, Py_ssize_t feature, bint adds, double* out
) noexcept nogil:
    cdef Py_ssize_t c, r
    cdef double total
    for c in range(tile.n):
        for r in range(rows.n):
            total = self.loops.sum_row(
                self.formula.term, &self.columns.source, tile.columns[c], feature, rows.n_lines,
                <double*>rows.values + r * rows.n_lines,
            )
            out[r * tile.stride + c] = out[r * tile.stride + c] + total if adds else total


cdef void add_parts(const SlicedTile* tile, real* out) noexcept nogil:
    cdef Py_ssize_t r, c, part, first
    cdef const real* other
    cdef real* row
    for r in range(tile.m):
        row, first = out + r * tile.stride, r if tile.is_symmetric else 0
        for part in range(tile.n_parts - 1):
            other = <real*>tile.other_parts + (part * tile.m + r) * tile.stride
            for c in range(first, tile.n):
                row[c] += other[c]
        for c in range(first):
            row[c] = out[c * tile.stride + r]
