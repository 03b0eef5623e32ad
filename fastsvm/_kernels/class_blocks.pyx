"""K for problems on two classes at a time, with each entry computed once.

A class's own block is shared by all its pairs, and is stored. The block between two classes belongs
to one pair, so only that between the two groups of classes now in use is kept.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from fastsvm._kernels.evaluator cimport Evaluator, gather
from fastsvm._kernels.loops cimport KernelLoops, loops_table, real
from fastsvm._runtime.buffer cimport Buffer, require, reserve, round_up
from fastsvm._runtime.threads cimport Monitor

from fastsvm._runtime import simd

cdef object kernel_loops = simd.load("_kernels.simd.kernel_loops")

# Neighbouring columns of one class.
cdef struct Run:
    Py_ssize_t own, first, n
    bint is_contiguous

cdef struct Span:
    Py_ssize_t start
    Py_ssize_t stop

cdef enum:
    # A transposition reads and writes whole cache lines in squares of this side.
    SQUARE = 16
    # A shorter run is gathered sooner than memcpy is called.
    SHORTEST_COPY = 32


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    """A stride near n. A power of two would crowd a square's rows into one set of the CPU cache."""
    return round_up(n, 2 * SQUARE) + SQUARE


cdef void transpose(const real* block, Py_ssize_t m, Py_ssize_t n, real* out) noexcept nogil:
    cdef Py_ssize_t stride = padded(n), out_stride = padded(m), band, r, c
    for band in range((m + SQUARE - 1) // SQUARE):
        for c in range(n):
            for r in range(band * SQUARE, min(m, (band + 1) * SQUARE)):
                out[c * out_stride + r] = block[r * stride + c]


@cython.final
cdef class ClassBlockEvaluator(Evaluator):
    """The rows and columns of a request must come from at most two classes."""

    cdef Evaluator source
    cdef Monitor monitor
    cdef const Py_ssize_t[::1] order, position_of, class_at, class_starts, own_starts
    cdef const Py_ssize_t[:, ::1] group_spans
    cdef const unsigned char[::1] own
    cdef Buffer cross, mirror, positions, scratch
    cdef Span cross_rows, cross_columns
    cdef Run* runs
    cdef Py_ssize_t n_runs
    cdef KernelLoops* loops

    def __init__(self, blocks, Evaluator source not None, Monitor monitor not None):
        """`blocks` is the `ClassBlockMatrix`, and `source` computes entries of its precision."""
        self.source, self.monitor, self.itemsize = source, monitor, source.itemsize
        self.order, self.position_of = blocks.order, blocks.position_of
        self.class_at = blocks.class_at
        self.class_starts, self.own_starts = blocks.class_starts, blocks.own_starts
        self.group_spans, self.own = blocks.group_spans, blocks.own.view("u1")
        self.loops = <KernelLoops*>loops_table(kernel_loops, self.itemsize == 4)
        self.costs.entry, self.costs.cheap_single_rows = 1, True

    def __dealloc__(self):
        free(self.cross.allocation)
        free(self.mirror.allocation)
        free(self.positions.allocation)
        free(self.scratch.allocation)

    cdef int compute_block(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n,
        void** out, bint symmetric,
    ) except -1 nogil:
        cdef Py_ssize_t r
        self.prepare(rows, m, columns, n)
        for r in range(m):
            self.read(rows[r], out[r])
        return 0

    cdef int compute_row(
        self, const Py_ssize_t* row, const Py_ssize_t* columns, Py_ssize_t n, void* out,
        bint same_columns,
    ) except -1 nogil:
        if not same_columns:  # The solver's row is one of its columns.
            self.prepare(row, 1, columns, n)
        self.read(row[0], out)
        return 0

    cdef int add_product(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t m,
        const Py_ssize_t* columns, Py_ssize_t n, double* totals, void** keep,
    ) except -1 nogil:
        cdef Py_ssize_t r
        cdef void* row
        self.prepare(rows, m, columns, n)
        require(reserve(&self.scratch, n * self.itemsize))
        for r in range(m):
            row = keep[r] if keep and keep[r] else <void*>self.scratch.data
            self.read(rows[r], row)
            self.loops.add_rows(&row, 0, weights + r, 1, n, totals)
        return 0

    cdef int prepare(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n
    ) except -1 nogil:
        """Cut the columns into runs of one class, and have the block between the two at hand."""
        cdef Py_ssize_t low = self.order.shape[0], high = 0, position, own, k
        if m == 0 or n == 0:
            return 0
        require(reserve(&self.positions, n * (sizeof(Py_ssize_t) + sizeof(Run))))
        cdef Py_ssize_t* positions = <Py_ssize_t*>self.positions.data
        cdef Run* runs = <Run*>(positions + n)
        self.runs, self.n_runs = runs, 0
        for k in range(n):
            positions[k] = position = self.position_of[columns[k]]
            low, high, own = min(low, position), max(high, position), self.class_at[position]
            if k and own == runs[self.n_runs - 1].own:
                runs[self.n_runs - 1].n += 1
                runs[self.n_runs - 1].is_contiguous &= position == positions[k - 1] + 1
            else:
                runs[self.n_runs] = Run(own, k, 1, True)
                self.n_runs += 1
        for k in range(m):
            low, high = min(low, self.position_of[rows[k]]), max(high, self.position_of[rows[k]])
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
        cdef Py_ssize_t size = self.itemsize
        cdef bint symmetric = rows.start == columns.start
        self.cross_rows = Span(0, 0)
        require(
            reserve(&self.cross, m * padded(n) * size)
            and reserve(&self.mirror, n * padded(m) * size)
            and reserve(&self.scratch, m * sizeof(void*))
        )
        cdef void** targets = <void**>self.scratch.data
        for r in range(m):
            targets[r] = self.cross.data + r * padded(n) * size
        self.source.compute_block(
            &self.order[rows.start], m, &self.order[columns.start], n, targets, symmetric
        )
        if size == 4 and not symmetric:
            transpose(<float*>self.cross.data, m, n, <float*>self.mirror.data)
        elif not symmetric:
            transpose(<double*>self.cross.data, m, n, <double*>self.mirror.data)
        self.cross_rows, self.cross_columns = rows, columns
        return self.monitor.raise_if_aborted()

    cdef void read(self, Py_ssize_t sample, void* out) noexcept nogil:
        cdef Py_ssize_t position = self.position_of[sample], own = self.class_at[position]
        cdef Py_ssize_t start = self.class_starts[own], size = self.itemsize, row
        cdef const Py_ssize_t* positions = <Py_ssize_t*>self.positions.data
        cdef Span near = self.cross_rows, far = self.cross_columns
        cdef const char* across = self.cross.data
        cdef const char* line
        cdef Run run
        if not near.start <= position < near.stop:
            near, far, across = far, near, self.mirror.data
        # Both are indexed by a column's position.
        across += ((position - near.start) * padded(far.stop - far.start) - far.start) * size
        row = self.own_starts[own] + (position - start) * (self.class_starts[own + 1] - start)
        for run in self.runs[:self.n_runs]:
            line = <const char*>&self.own[0] + (row - start) * size if run.own == own else across
            if run.is_contiguous and run.n >= SHORTEST_COPY:
                memcpy(
                    <char*>out + run.first * size, line + positions[run.first] * size, run.n * size
                )
            else:
                gather(line, positions + run.first, run.n, size, <char*>out + run.first * size)
            self.costs.n_entries += run.n
