"""A cache of kernel rows that evicts the least recently used."""

cimport cython

from fastsvm._runtime.buffer cimport round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING, gather
from fastsvm._kernels.loops cimport loops_table
from fastsvm._runtime.thread_pool cimport parallel_for

import numpy as np

from fastsvm._runtime import simd

cdef Py_ssize_t CACHE_LINE = 64
cdef object kernel_loops = simd.load("_kernels.simd.kernel_loops")
cdef KernelLoops* single_loops = <KernelLoops*>loops_table(kernel_loops, True)
cdef KernelLoops* double_loops = <KernelLoops*>loops_table(kernel_loops, False)


cdef object aligned_bytes(Py_ssize_t n):
    """Untouched memory that starts on a cache line. For a large array NumPy asks for huge pages,
    in which rows are much quicker to reach at random."""
    memory = np.empty(n + CACHE_LINE, dtype=np.uint8)
    cdef unsigned char[::1] view = memory
    cdef Py_ssize_t skip = CACHE_LINE - <size_t>&view[0] % CACHE_LINE
    return memory[skip:skip + n]


cdef struct Shortening:
    unsigned char* pool
    Py_ssize_t first_slot, old_bytes, new_bytes, itemsize, n
    const Py_ssize_t* positions


cdef void shorten(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Shortening* rows = <Shortening*>context
    cdef Py_ssize_t slot
    for slot in range(rows.first_slot + first, rows.first_slot + stop):
        gather(
            rows.pool + slot * rows.old_bytes, rows.positions, rows.n, rows.itemsize,
            rows.pool + slot * rows.new_bytes,
        )


@cython.final
cdef class RowCache:
    """Rows of equal length in one pool, whose pages are touched only when a row first needs them.

    Slots form a ring in order of use, closed by a sentinel past the last. A row used in the
    current round is never evicted, so its address holds until `round` changes.
    """

    def __init__(self, Py_ssize_t n_bytes, Py_ssize_t n_rows):
        """Serve the rows 0 to n_rows - 1. `clear` must follow, to set their length."""
        self.pool = aligned_bytes(n_bytes)
        links = np.empty((5, n_rows + 1), dtype=np.intp)
        self.slot_of, self.owner, self.last_round, self.newer, self.older = links
        self.slot_of[:] = -1

    def use(self, Py_ssize_t row):
        """Look a row up in a round of its own, admit it on a miss, and say whether it was a hit."""
        self.round += 1
        if self.find(row):
            return True
        self.claim(row)
        return False

    cpdef void clear(self, Py_ssize_t row_length, Py_ssize_t itemsize) noexcept nogil:
        cdef Py_ssize_t sentinel = self.owner.shape[0] - 1, slot
        for slot in range(self.n_used):
            self.slot_of[self.owner[slot]] = -1
        self.n_used = 0
        self.newer[sentinel] = self.older[sentinel] = sentinel
        self.itemsize, self.loops = itemsize, single_loops if itemsize == 4 else double_loops
        self.set_row_length(row_length)

    cdef void set_row_length(self, Py_ssize_t row_length) noexcept nogil:
        self.row_bytes = round_up(row_length, ROW_PADDING) * self.itemsize
        self.capacity = min(self.pool.shape[0] // self.row_bytes, self.owner.shape[0] - 1)

    cdef void* address(self, Py_ssize_t slot) noexcept nogil:
        return &self.pool[slot * self.row_bytes]

    cdef void make_newest(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t sentinel = self.owner.shape[0] - 1
        self.newer[self.older[slot]] = self.newer[slot]
        self.older[self.newer[slot]] = self.older[slot]
        self.older[slot], self.newer[slot] = self.older[sentinel], sentinel
        self.newer[self.older[sentinel]] = slot
        self.older[sentinel] = slot
        self.last_round[slot] = self.round

    cdef void* find(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t slot = self.slot_of[row]
        if slot < 0:
            return NULL
        self.make_newest(slot)
        return self.address(slot)

    cdef void* claim(self, Py_ssize_t row) noexcept nogil:
        """Room for a row that is not cached, or null if this round uses every slot."""
        cdef Py_ssize_t slot = self.newer[self.owner.shape[0] - 1]
        if self.n_used < self.capacity:
            slot = self.n_used
            self.n_used += 1
            self.newer[slot] = self.older[slot] = slot
        elif self.capacity == 0 or self.last_round[slot] == self.round:
            return NULL
        else:
            self.slot_of[self.owner[slot]] = -1
        self.owner[slot], self.slot_of[row] = row, slot
        self.make_newest(slot)
        return self.address(slot)

    cdef void keep_columns(
        self, const Py_ssize_t* positions, Py_ssize_t n, int n_threads
    ) noexcept nogil:
        """Shorten every row to these increasing positions, which makes room for more rows."""
        cdef Py_ssize_t old_bytes = self.row_bytes, stop
        self.set_row_length(n)
        cdef Shortening rows = Shortening(
            &self.pool[0], 0, old_bytes, self.row_bytes, self.itemsize, n, positions
        )
        while rows.first_slot < self.n_used:
            # These rows land before the first of them begins, so they can move in any order.
            stop = rows.first_slot * old_bytes // self.row_bytes
            stop = min(max(stop, rows.first_slot + 1), self.n_used)
            parallel_for(shorten, &rows, stop - rows.first_slot, n, n_threads)
            rows.first_slot = stop
