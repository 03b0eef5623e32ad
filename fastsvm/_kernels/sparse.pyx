"""Kernel tiles for sparse samples."""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastsvm._runtime.buffer cimport reserve, round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING
from fastsvm._kernels.tiles cimport (
    FIRST_OWN_BUFFER,
    NORMS,
    VALUES,
    FormulaEvaluator,
    Workspace,
    write,
)
from fastsvm._kernels.loops cimport (
    PRODUCT,
    SQUARED_DIFFERENCE,
    Panel,
    PanelRows,
    Term,
    overlap_value,
    real,
    term_value,
)
from fastsvm._kernels.samples cimport Csr, Samples, SparseSamples

# With this few features, counting them costs more than making every one a line, if the lines
# take no more than this much memory.
cdef Py_ssize_t ALL_LINES = 320, ALL_LINES_BYTES = 16 << 20
# Rows that have less than this share of the features, as texts do.
cdef double WIDE = 0.02
# Summing this much of a line takes about as long as one entry of a list.
cdef Py_ssize_t BYTES_PER_ENTRY = 144

cdef enum:
    # For each feature: 0 if no loaded column has it, 1 + its line in the panel, or -1 - its list.
    PLACES = FIRST_OWN_BUFFER
    LISTS
    ENTRIES
    ROW_PARTS
    ROW_STARTS

# The columns that have one feature. List 0 is a header: its `stop` counts the lists.
cdef struct List:
    Py_ssize_t start
    Py_ssize_t stop
    int32_t feature

cdef struct Entry:
    double value
    Py_ssize_t index


cdef class SparseEvaluator(FormulaEvaluator):
    cdef SparseSamples rows, columns

    def __init__(self, kernel, rows, columns, single, n_threads, monitor):
        FormulaEvaluator.__init__(self, kernel, rows, columns, single, n_threads, monitor)
        self.columns = columns

    cdef int set_rows(self, Samples rows) except -1:
        self.row_samples = self.rows = rows
        return 0


@cython.final
cdef class IndexedEvaluator(SparseEvaluator):
    """Looks each row's features up in an index of a tile's columns.

    A feature that many columns have is a dense line, which vector loops sum; a rare one is a
    list. A distance is the two norms plus the overlaps on features that both samples have.
    """

    terms = ("product", "squared_difference", "absolute_difference", "chi_squared")
    cdef const double[::1] row_norms, column_norms
    cdef PanelRows whole_rows

    def __init__(self, kernel, rows, columns, single, n_threads, monitor):
        SparseEvaluator.__init__(self, kernel, rows, columns, single, n_threads, monitor)
        self.tile_height = 64 if self.columns.n_features <= ALL_LINES else 32
        if self.columns.n_features > ALL_LINES:
            self.tile_width = 512 if self.columns.n_features <= 1024 else 1024
        self.costs.entry += 0.5
        if self.rows.mean_length < WIDE * self.rows.n_features:
            self.least_width = 512  # Each tile looks all of a row's features up again.
            # Such rows are nearly orthogonal, and most kernels make them more so.
            self.costs.needs_most_rows = not self.costs.cheap_products
        if self.formula.term != PRODUCT:
            self.column_norms = columns.norms(self.formula.term == SQUARED_DIFFERENCE)

    cdef int set_rows(self, Samples rows) except -1:
        SparseEvaluator.set_rows(self, rows)
        if self.formula.term != PRODUCT:
            self.row_norms = self.rows.norms(self.formula.term == SQUARED_DIFFERENCE)
        return 0

    cdef bint load_rows(self, Workspace* rows) noexcept nogil:
        if self.rows.n_features <= ALL_LINES and not self.copy_whole(rows):
            return False
        return self.formula.term == PRODUCT or self.load_norms(&self.row_norms[0], rows)

    cdef bint has_all_lines(self, Workspace* space) noexcept nogil:
        cdef Py_ssize_t d = self.columns.n_features
        return d <= ALL_LINES and d * space.n * self.itemsize <= ALL_LINES_BYTES

    cdef bint copy_whole(self, Workspace* rows) noexcept nogil:
        """Where every feature is a line, the rows need not be split again for each tile."""
        cdef Csr csr = self.rows.csr
        cdef Py_ssize_t size, n = 0, r, k
        if not self.reserve_parts(rows, rows.samples, rows.n, &size):
            return False
        cdef char* values = rows.buffers[ROW_PARTS].data
        cdef int32_t* lines = <int32_t*>(values + size * self.itemsize)
        cdef Py_ssize_t* starts = <Py_ssize_t*>rows.buffers[ROW_STARTS].data
        starts[0] = 0
        for r in range(rows.n):
            for k in range(csr.starts[rows.samples[r]], csr.starts[rows.samples[r] + 1]):
                write(values, n, self.itemsize, csr.values[k])
                lines[n] = csr.features[k]
                n += 1
            starts[r + 1] = n
        self.whole_rows = PanelRows(rows.n, values, lines, starts)
        return True

    cdef bint reserve_parts(
        self, Workspace* space, const Py_ssize_t* rows, Py_ssize_t n_rows, Py_ssize_t* n_entries
    ) noexcept nogil:
        cdef Py_ssize_t r
        n_entries[0] = 1
        for r in range(n_rows):
            n_entries[0] += self.rows.csr.starts[rows[r] + 1] - self.rows.csr.starts[rows[r]]
        return (
            reserve(&space.buffers[ROW_PARTS], n_entries[0] * (sizeof(Entry) + 12))
            and reserve(&space.buffers[ROW_STARTS], 2 * (n_rows + 1) * sizeof(Py_ssize_t))
        )

    cdef bint load_norms(self, const double* norms, Workspace* space) noexcept nogil:
        cdef Py_ssize_t size = round_up(space.n, ROW_PADDING) * self.itemsize, c
        if not reserve(&space.buffers[NORMS], size):
            return False
        memset(space.buffers[NORMS].data, 0, size)
        for c in range(space.n):
            write(space.buffers[NORMS].data, c, self.itemsize, norms[space.samples[c]])
        return True

    cdef bint load_columns(self, Workspace* space) noexcept nogil:
        if self.formula.term != PRODUCT and not self.load_norms(&self.column_norms[0], space):
            return False
        if not (self.count_features(space) and self.place_features(space)):
            return False
        if self.itemsize == 4:
            spread_columns(self.columns.csr, space, <float*>space.panel.values, self.loops.strip)
        else:
            spread_columns(self.columns.csr, space, <double*>space.panel.values, self.loops.strip)
        return True

    cdef bint count_features(self, Workspace* space) noexcept nogil:
        """List the features that the columns have, and leave their counts in PLACES."""
        cdef Csr csr = self.columns.csr
        cdef Py_ssize_t d = self.columns.n_features, n_entries = 0, n_lists = 1, c, k
        cdef int32_t* places = <int32_t*>space.buffers[PLACES].data
        cdef List* lists = <List*>space.buffers[LISTS].data
        cdef int32_t feature
        if not space.buffers[PLACES].allocation:
            if not reserve(&space.buffers[PLACES], d * sizeof(int32_t)):
                return False
            places = <int32_t*>memset(space.buffers[PLACES].data, 0, d * sizeof(int32_t))
        elif space.buffers[LISTS].allocation:
            for k in range(1, lists[0].stop):
                places[lists[k].feature] = 0
        for c in range(space.n):
            n_entries += csr.starts[space.samples[c] + 1] - csr.starts[space.samples[c]]
        if not reserve(&space.buffers[LISTS], (min(n_entries + ALL_LINES, d) + 2) * sizeof(List)):
            return False
        lists = <List*>space.buffers[LISTS].data
        if self.has_all_lines(space):
            for feature in range(d):
                lists[1 + feature].feature, places[feature] = feature, space.n + ROW_PADDING
            lists[0].stop = 1 + d
            return True
        for c in range(space.n):
            for k in range(csr.starts[space.samples[c]], csr.starts[space.samples[c] + 1]):
                feature = csr.features[k]
                lists[n_lists].feature = feature
                n_lists += places[feature] == 0
                places[feature] += 1
        lists[0].stop = n_lists
        return True

    cdef bint place_features(self, Workspace* space) noexcept nogil:
        """Make each counted feature a line or a list."""
        cdef int32_t* places = <int32_t*>space.buffers[PLACES].data
        cdef List* lists = <List*>space.buffers[LISTS].data
        cdef Py_ssize_t line_bytes = round_up(space.n, self.loops.strip) * self.itemsize
        cdef Py_ssize_t n_lines = 0, n_entries = 0, k, count
        for k in range(1, lists[0].stop):
            count = places[lists[k].feature]
            if count * BYTES_PER_ENTRY >= line_bytes:
                n_lines += 1
                places[lists[k].feature] = n_lines
            else:
                places[lists[k].feature] = -1 - k
                lists[k].start = lists[k].stop = n_entries
                n_entries += count
        if not (
            reserve(&space.buffers[VALUES], n_lines * line_bytes)
            and reserve(&space.buffers[ENTRIES], n_entries * sizeof(Entry))
        ):
            return False
        space.panel = Panel(
            space.buffers[VALUES].data, n_lines, (space.n - 1) // self.loops.strip + 1
        )
        return True

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef const Py_ssize_t* rows = self.loaded_rows.samples + first
        cdef Py_ssize_t n_entries
        cdef PanelRows part = self.whole_rows
        if self.has_all_lines(space):
            part.n_rows, part.starts = n_rows, part.starts + first
            self.loops.sum_terms(self.formula.term, &part, &space.panel, False, out, stride)
        elif not self.reserve_parts(space, rows, n_rows, &n_entries):
            return False
        elif self.itemsize == 4:
            sum_overlaps(self, space, rows, n_rows, n_entries, <float*>out, stride)
        else:
            sum_overlaps(self, space, rows, n_rows, n_entries, <double*>out, stride)
        self.apply_function(space, first, n_rows, out, stride, self.formula.term != PRODUCT)
        return True


cdef void spread_columns(Csr csr, Workspace* space, real* panel, Py_ssize_t strip) noexcept nogil:
    cdef const int32_t* places = <int32_t*>space.buffers[PLACES].data
    cdef List* lists = <List*>space.buffers[LISTS].data
    cdef Entry* entries = <Entry*>space.buffers[ENTRIES].data
    cdef Py_ssize_t size = space.panel.n_lines * strip, s, c, k, place
    for s in range(space.panel.n_strips):
        memset(panel + s * size, 0, size * sizeof(real))
        for c in range(s * strip, min(space.n, (s + 1) * strip)):
            for k in range(csr.starts[space.samples[c]], csr.starts[space.samples[c] + 1]):
                place = places[csr.features[k]]
                if place > 0:
                    panel[s * size + (place - 1 - s) * strip + c] = <real>csr.values[k]
                else:
                    entries[lists[-1 - place].stop] = Entry(csr.values[k], c)
                    lists[-1 - place].stop += 1


cdef void sum_overlaps(
    IndexedEvaluator evaluator, Workspace* space, const Py_ssize_t* rows, Py_ssize_t n_rows,
    Py_ssize_t n_entries, real* out, Py_ssize_t stride,
) noexcept nogil:
    cdef const int32_t* places = <int32_t*>space.buffers[PLACES].data
    cdef const List* lists = <List*>space.buffers[LISTS].data
    cdef const Entry* entries = <Entry*>space.buffers[ENTRIES].data
    # Each row splits into the features that are lists and those that are lines.
    cdef Entry* rare = <Entry*>space.buffers[ROW_PARTS].data
    cdef real* values = <real*>(rare + n_entries)
    cdef int32_t* lines = <int32_t*>(values + n_entries)
    cdef Py_ssize_t* line_starts = <Py_ssize_t*>space.buffers[ROW_STARTS].data
    cdef Py_ssize_t* rare_starts = line_starts + n_rows + 1
    cdef Py_ssize_t n_lines = 0, n_rare = 0, r, k, e
    cdef Term term = evaluator.formula.term
    cdef Csr csr = evaluator.rows.csr
    cdef int32_t place
    cdef real* row
    cdef double x
    line_starts[0] = rare_starts[0] = 0
    for r in range(n_rows):
        for k in range(csr.starts[rows[r]], csr.starts[rows[r] + 1]):
            place = places[csr.features[k]]
            values[n_lines], lines[n_lines] = <real>csr.values[k], place - 1
            rare[n_rare] = Entry(csr.values[k], -1 - place)
            n_lines += place > 0
            n_rare += place < 0
        line_starts[r + 1], rare_starts[r + 1] = n_lines, n_rare
    cdef PanelRows frequent = PanelRows(n_rows, values, lines, line_starts)
    evaluator.loops.sum_terms(term, &frequent, &space.panel, False, out, stride)
    for r in range(n_rows):
        row = out + r * stride
        for k in range(rare_starts[r], rare_starts[r + 1]):
            x = rare[k].value
            for e in range(lists[rare[k].index].start, lists[rare[k].index].stop):
                row[entries[e].index] += <real>overlap_value(term, x, entries[e].value)


@cython.final
cdef class MergedEvaluator(SparseEvaluator):
    """Walks each pair of rows. It is slow, but large norms cannot cancel as they do in an index."""

    def __init__(self, kernel, rows, columns, single, n_threads, monitor):
        SparseEvaluator.__init__(self, kernel, rows, columns, single, n_threads, monitor)
        self.costs.entry = 4 + 10 * self.rows.mean_length

    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t r, c
        cdef double total
        for r in range(n_rows):
            for c in range(round_up(space.n, self.loops.strip)):
                total = 0
                if c < space.n:
                    total = self.sum_terms(self.loaded_rows.samples[first + r], space.samples[c])
                write(out, r * stride + c, self.itemsize, total)
        self.apply_function(space, first, n_rows, out, stride, False)
        return True

    cdef double sum_terms(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef Csr left = self.rows.csr, right = self.columns.csr
        cdef Py_ssize_t i = left.starts[row], i_end = left.starts[row + 1]
        cdef Py_ssize_t j = right.starts[column], j_end = right.starts[column + 1]
        cdef Py_ssize_t past = self.rows.n_features, f, g
        cdef double total = 0, x, z
        while i < i_end or j < j_end:
            f = left.features[i] if i < i_end else past
            g = right.features[j] if j < j_end else past
            x = left.values[i] if f <= g else 0
            z = right.values[j] if g <= f else 0
            total += term_value(self.formula.term, x, z)
            i += f <= g
            j += g <= f
        return total
