# Sums over rows, on several threads. The rows are cut into slabs by the size of the job alone, and
# the slabs' totals are added in order, so the bits do not depend on the number of threads.

from fastsvm._runtime.buffer cimport require
from fastsvm._runtime.thread_pool cimport parallel_chunks

cdef enum:
    MOST_SLABS = 64
    LEAST_SLAB_CYCLES = 100000
    # A slab takes at least this many cycles for each number in its total, to pay for adding them.
    SLAB_CYCLES_PER_NUMBER = 24


cdef class RowSum:
    cdef DesignMatrix rows
    cdef const Py_ssize_t[::1] index
    cdef Py_ssize_t n_slabs, n_bytes
    cdef bint out_of_memory
    cdef char* first_total
    cdef char* other_totals

    cdef void add_rows(self, Py_ssize_t first, Py_ssize_t stop, void* total) noexcept nogil:
        """Add the terms of index[first:stop]."""

    cdef add_to(self, total, DesignMatrix rows, const Py_ssize_t[::1] index, double row_cycles):
        """Add every row's term to a C-ordered array, and return it."""
        cdef double cycles = index.shape[0] * (row_cycles + <double>ROW_CYCLES)
        cdef double least = max(
            <double>LEAST_SLAB_CYCLES, <double>SLAB_CYCLES_PER_NUMBER * <double>total.size
        )
        self.rows, self.index, self.n_bytes, self.n_slabs = rows, index, total.nbytes, 1
        # The extra totals take at most half as much memory as X.
        while (
            2 * self.n_slabs <= min(<double>MOST_SLABS, cycles / least)
            and (2 * self.n_slabs - 1) * self.n_bytes <= rows.n_bytes // 2
        ):
            self.n_slabs *= 2
        others = np.zeros((self.n_slabs - 1, *total.shape), total.dtype) if self.n_slabs > 1 else ()
        self.first_total = <char*>address(total)
        self.other_totals = <char*>address(others) if self.n_slabs > 1 else NULL
        with nogil:
            parallel_chunks(add_slabs, <void*>self, self.n_slabs, 1, rows.n_threads)
        rows.monitor.raise_if_aborted()
        require(not self.out_of_memory)
        if self.n_slabs > 1:
            total += others.sum(axis=0) if self.n_slabs > 2 else others[0]
        return total

    cdef void add_slab(self, Py_ssize_t slab) noexcept nogil:
        cdef Py_ssize_t n = self.index.shape[0]
        cdef char* total = self.first_total
        if slab:
            total = self.other_totals + (slab - 1) * self.n_bytes
        self.add_rows(n * slab // self.n_slabs, n * (slab + 1) // self.n_slabs, total)


cdef void add_slabs(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Py_ssize_t slab
    for slab in range(first, stop):
        (<RowSum>context).add_slab(slab)


@cython.final
cdef class Combination(RowSum):
    cdef const double[:, ::1] scales

    cdef void add_rows(self, Py_ssize_t first, Py_ssize_t stop, void* total) noexcept nogil:
        cdef Py_ssize_t i, m, width = self.rows.width
        for i in range(first, stop):
            if self.rows.aborted(i):
                return
            for m in range(self.scales.shape[1]):
                if self.scales[i, m] != 0:
                    self.rows.add(self.index[i], self.scales[i, m], <double*>total + m * width)
