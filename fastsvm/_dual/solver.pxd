cimport cython

from fastsvm._dual.active cimport MAX_LEVELS, ActiveSet
from fastsvm._dual.cache cimport RowCache
from fastsvm._dual.smo cimport Block
from fastsvm._dual.variables cimport Variables
from fastsvm._dual.working_set cimport WorkingSet


cpdef enum Stop:
    CONVERGED
    ITERATION_LIMIT
    PAUSED
    HALTED
    STALLED  # Near the optimum.
    FAILED  # Stalled far from it.
    NOT_FINITE


@cython.final
cdef class Solver:
    cdef readonly Variables variables
    # `tightening` multiplies every tolerance. It is the problem's `scale`, if that is under one.
    cdef readonly double gap, scale, tightening
    cdef public Py_ssize_t n_iter
    cdef public Py_ssize_t task  # Whose progress it reports, unless negative.
    cdef ActiveSet active
    cdef WorkingSet working_set, focus
    cdef Block block
    cdef RowCache cache
    cdef Py_ssize_t block_bytes, n_moved
    cdef bint shrinking
    cdef const double[::1] error_scale
    cdef double tol, other_work, first_gap, share_wanted, n_support
    # As they were when each level of the active set began.
    cdef double level_gap[MAX_LEVELS]
    cdef double level_work[MAX_LEVELS]
    cdef Py_ssize_t[::1] moved
    cdef double[::1] steps
    cdef double[:, ::1] snapped

    cdef int move_to(self, const double* positive, const double* negative) except -1 nogil
    cdef double work(self) noexcept nogil
    cdef int run_rounds(
        self, double tol, Py_ssize_t max_iter, Py_ssize_t pause_iter, double pause_work
    ) except -1 nogil
    cpdef double noise(self) noexcept nogil
    cdef int measure_scale(self) except -1 nogil
    cdef int report(self, double tol) except -1 nogil
    cdef int shrink(self) except -1 nogil
    cdef int restore_stale(self) except -1 nogil
    cdef Py_ssize_t run_focus(self, double tol, Py_ssize_t max_steps) except -1 nogil
    cdef Py_ssize_t run_round(self, double tol, Py_ssize_t max_steps) except -1 nogil
