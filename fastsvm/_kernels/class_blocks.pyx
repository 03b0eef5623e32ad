"""K for problems on two classes at a time, with each entry computed once.

A class's own block is shared by all its pairs, and is stored. The block between two classes belongs
to one pair, so only that between the two groups of classes now in use is kept.
"""

cimport cython
from libc.stdlib cimport free

from fastsvm._kernels.evaluator cimport Evaluator
from fastsvm._kernels.loops cimport real
from fastsvm._runtime.buffer cimport Buffer, require, reserve
from fastsvm._runtime.threads cimport Monitor

cdef struct Span:
    Py_ssize_t start
    Py_ssize_t stop

# Where the entries of one row are, by the position of their column.
cdef struct Line:
    Span own_span
    Py_ssize_t own_offset, cross_offset, cross_stride


cdef inline void read_line(
    const real* own, const real* cross, Line line, const Py_ssize_t* positions, Py_ssize_t n,
    real* out,
) noexcept nogil:
    cdef Py_ssize_t c, p
    for c in range(n):
        p = positions[c]
        if line.own_span.start <= p < line.own_span.stop:
            out[c] = own[line.own_offset + p]
        else:
            out[c] = cross[line.cross_offset + p * line.cross_stride]


@cython.final
cdef class ClassBlockEvaluator(Evaluator):
    """The rows and columns of a request must come from at most two classes."""

    cdef Evaluator source
    cdef Monitor monitor
    cdef const Py_ssize_t[::1] order, position_of, class_at, class_starts, own_starts
    cdef const Py_ssize_t[:, ::1] group_spans
    cdef const unsigned char[::1] own
    cdef Buffer cross, positions, scratch
    cdef Span cross_rows, cross_columns
    cdef Py_ssize_t cross_stride

    def __init__(self, blocks, Evaluator source not None, Monitor monitor not None):
        """`blocks` is the `ClassBlockMatrix`, and `source` computes entries of its precision."""
        self.source, self.monitor, self.itemsize = source, monitor, source.itemsize
        self.order, self.position_of = blocks.order, blocks.position_of
        self.class_at = blocks.class_at
        self.class_starts, self.own_starts = blocks.class_starts, blocks.own_starts
        self.group_spans, self.own = blocks.group_spans, blocks.own.view("u1")
        self.costs.entry, self.costs.cheap_single_rows = 2, True

    def __dealloc__(self):
        free(self.cross.allocation)
        free(self.positions.allocation)
        free(self.scratch.allocation)

    cdef int compute_block(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n,
        void** out, bint symmetric,
    ) except -1 nogil:
        cdef Py_ssize_t r
        self.prepare(rows, m, columns, n)
        for r in range(m):
            self.read(rows[r], n, out[r])
        return 0

    cdef int compute_row(
        self, const Py_ssize_t* row, const Py_ssize_t* columns, Py_ssize_t n, void* out,
        bint same_columns,
    ) except -1 nogil:
        if not same_columns:  # The solver's row is one of its columns.
            self.prepare(row, 1, columns, n)
        self.read(row[0], n, out)
        return 0

    cdef int add_product(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t m,
        const Py_ssize_t* columns, Py_ssize_t n, double* totals, void** keep,
    ) except -1 nogil:
        cdef Py_ssize_t r, c
        cdef void* row
        self.prepare(rows, m, columns, n)
        require(reserve(&self.scratch, n * self.itemsize))
        for r in range(m):
            row = keep[r] if keep and keep[r] else <void*>self.scratch.data
            self.read(rows[r], n, row)
            if self.itemsize == 4:
                for c in range(n):
                    totals[c] += weights[r] * (<float*>row)[c]
            else:
                for c in range(n):
                    totals[c] += weights[r] * (<double*>row)[c]
        return 0

    cdef int prepare(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n
    ) except -1 nogil:
        """Find the columns' positions, and have the block between the two classes at hand."""
        cdef Py_ssize_t low = self.order.shape[0], high = 0, k, position
        if m == 0 or n == 0:
            return 0
        require(reserve(&self.positions, n * sizeof(Py_ssize_t)))
        for k in range(n + m):
            position = self.position_of[columns[k] if k < n else rows[k - n]]
            low, high = min(low, position), max(high, position)
            if k < n:
                (<Py_ssize_t*>self.positions.data)[k] = position
        if self.class_at[low] == self.class_at[high] or (
            self.cross_rows.start <= low < self.cross_rows.stop
            and self.cross_columns.start <= high < self.cross_columns.stop
        ):
            return 0
        return self.load_cross(self.class_at[low], self.class_at[high])

    cdef int load_cross(self, Py_ssize_t first, Py_ssize_t second) except -1 nogil:
        cdef Span rows = Span(self.group_spans[first, 0], self.group_spans[first, 1])
        cdef Span columns = Span(self.group_spans[second, 0], self.group_spans[second, 1])
        cdef Py_ssize_t m = rows.stop - rows.start, n = columns.stop - columns.start, r
        # It is read down its columns too, which a power of two would crowd into one cache set.
        self.cross_stride, self.cross_rows = (n + 31) // 32 * 32 + 16, Span(0, 0)
        require(reserve(&self.cross, m * (self.cross_stride * self.itemsize + sizeof(void*))))
        cdef void** targets = <void**>(self.cross.data + m * self.cross_stride * self.itemsize)
        for r in range(m):
            targets[r] = self.cross.data + r * self.cross_stride * self.itemsize
        self.source.compute_block(
            &self.order[rows.start], m, &self.order[columns.start], n, targets,
            rows.start == columns.start,
        )
        self.cross_rows, self.cross_columns = rows, columns
        return self.monitor.raise_if_aborted()

    cdef void read(self, Py_ssize_t sample, Py_ssize_t n, void* out) noexcept nogil:
        cdef Py_ssize_t position = self.position_of[sample], own = self.class_at[position]
        cdef Span span = Span(self.class_starts[own], self.class_starts[own + 1])
        cdef const Py_ssize_t* positions = <Py_ssize_t*>self.positions.data
        cdef Line line
        line.own_span = span
        line.own_offset = self.own_starts[own] + (position - span.start) * (span.stop - span.start)
        line.own_offset -= span.start
        line.cross_offset = -self.cross_rows.start * self.cross_stride - self.cross_columns.start
        if self.cross_rows.start <= position < self.cross_rows.stop:
            line.cross_offset += position * self.cross_stride
            line.cross_stride = 1
        else:
            line.cross_offset += position
            line.cross_stride = self.cross_stride
        self.costs.n_entries += n
        if self.itemsize == 4:
            read_line(
                <float*>&self.own[0], <float*>self.cross.data, line, positions, n, <float*>out
            )
        else:
            read_line(
                <double*>&self.own[0], <double*>self.cross.data, line, positions, n, <double*>out
            )
