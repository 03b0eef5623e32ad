"""Cholesky's factorisation by panels, which threads can share and Ctrl-C can come between."""

cimport cython
from scipy.linalg.cython_blas cimport dgemm, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from fastsvm._runtime.thread_pool cimport parallel_chunks
from fastsvm._runtime.threads cimport Monitor

import numpy as np

from fastsvm._linear.tiled import by_rows

cdef enum:
    PANEL = 128


@cython.final
cdef class Cholesky:
    """A factorisation of matrix + shift * I, from the upper triangle of a semidefinite matrix.

    Where rounding leaves it indefinite, the diagonal is inflated until it is not. BLAS reads by
    columns, so to it and to the comments here the triangle is the lower one.
    """

    cdef double[:, ::1] factor
    cdef Monitor monitor
    cdef int n, start  # `start` is the first column of the current panel.

    def __init__(
        self, matrix, Monitor monitor not None, int n_threads=1, double shift=0, double inflation=0
    ):
        cdef bint done = False
        cdef Py_ssize_t i
        self.n, self.monitor = len(matrix), monitor
        while not done:
            if inflation > 10:
                raise FloatingPointError("The matrix is not finite and semidefinite.")
            if self.n <= PANEL:
                self.factor = np.array(matrix, np.float64, order="C")
            else:
                self.factor = by_rows(matrix.shape, matrix.__getitem__, monitor)
            with nogil:
                for i in range(self.n):
                    self.factor[i, i] += shift + inflation * self.factor[i, i]
                done = self.factorise(n_threads)
            monitor.raise_if_aborted()
            inflation = max(100 * inflation, 1e-14)

    cdef bint factorise(self, int n_threads) noexcept nogil:
        cdef int size, failed = 0, n_below
        self.start = 0
        while self.start < self.n and not failed:
            size = min(<int>PANEL, self.n - self.start)
            dpotrf("L", &size, &self.factor[self.start, self.start], &self.n, &failed)
            n_below = (self.n - self.start - 1) // PANEL
            if n_below and not failed:
                parallel_chunks(divide_tiles, <void*>self, n_below, 1, n_threads)
                parallel_chunks(update_panels, <void*>self, n_below, 1, n_threads)
                failed = self.monitor.aborted()
            self.start += PANEL
        return not failed

    cdef void divide_tile(self, Py_ssize_t tile) noexcept nogil:
        """Finish the panel's rows in one tile below the diagonal."""
        cdef int row = self.start + (tile + 1) * PANEL, width = PANEL
        cdef int height = min(width, self.n - row)
        cdef double one = 1
        dtrsm(
            "R", "L", "T", "N", &height, &width, &one,
            &self.factor[self.start, self.start], &self.n, &self.factor[self.start, row], &self.n,
        )

    cdef void update_panel(self, Py_ssize_t later) noexcept nogil:
        """Take the finished panel's products from a later one."""
        cdef int first = self.start + (later + 1) * PANEL, depth = PANEL
        cdef int width = min(depth, self.n - first), height = self.n - first - width
        cdef double one = 1, minus = -1
        cdef double* source = &self.factor[self.start, first]
        cdef double* out = &self.factor[first, first]
        if self.monitor.aborted():
            return
        dsyrk("L", "N", &width, &depth, &minus, source, &self.n, &one, out, &self.n)
        if height:
            dgemm(
                "N", "T", &height, &width, &depth, &minus,
                source + width, &self.n, source, &self.n, &one, out + width, &self.n,
            )

    def solve(self, right_side):
        result = np.array(right_side, order="C")
        cdef double[::1] x = result.reshape(-1)
        cdef int one = 1
        dtrsv("L", "N", "N", &self.n, &self.factor[0, 0], &self.n, &x[0], &one)
        dtrsv("L", "T", "N", &self.n, &self.factor[0, 0], &self.n, &x[0], &one)
        return result


cdef void divide_tiles(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    for tile in range(first, stop):
        (<Cholesky>context).divide_tile(tile)


cdef void update_panels(
    void* context, Py_ssize_t first, Py_ssize_t stop, int worker
) noexcept nogil:
    for later in range(first, stop):
        (<Cholesky>context).update_panel(later)
