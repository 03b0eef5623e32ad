cimport cython

from fastsvm._runtime.buffer cimport Buffer
from fastsvm._dual.cache cimport RowCache
from fastsvm._kernels.evaluator cimport Evaluator
from fastsvm._dual.variables cimport Variables
from fastsvm._runtime.threads cimport Monitor

# Shrinking removes a fifth of the active variables or more, which bounds the levels.
cdef enum:
    MAX_LEVELS = 200


@cython.final
cdef class ActiveSet:
    cdef Variables variables
    cdef Evaluator evaluator
    cdef RowCache cache
    cdef Monitor monitor
    cdef int n_threads
    cdef bint is_costly  # Whether a row is worth much trouble to avoid computing it twice.
    cdef const Py_ssize_t[::1] sample_of
    # The n active variables, then the batches shrunk, newest first; and the sample of each.
    cdef Py_ssize_t n
    cdef Py_ssize_t[::1] order, samples
    cdef Py_ssize_t n_levels
    cdef Py_ssize_t level_size[MAX_LEVELS]
    # For each level, the beta of the variables that stayed, at the time.
    cdef Buffer snapshots, scratch
    cdef double n_cached_entries

    cdef void restart(self) noexcept nogil
    cdef bint is_settled(self, Py_ssize_t t, double reach) noexcept nogil
    cdef int shrink(self, double reach) except -1 nogil
    cdef int narrow(self, const char* marks, double reach) except -1 nogil
    cdef int restore(self, Py_ssize_t n_levels) except -1 nogil
    cdef int cache_all(self) except -1 nogil
    cdef void add_rows(
        self, void** rows, const double* weights, Py_ssize_t n_rows, Py_ssize_t n, double* totals
    ) noexcept nogil
    cdef int add_steps(
        self, const Py_ssize_t* moved, const double* steps, Py_ssize_t n, bint cache_rows
    ) except -1 nogil
    cdef int add_steps_beside(
        self, const Py_ssize_t* moved, const double* steps, Py_ssize_t n,
        const Py_ssize_t* skipped, Py_ssize_t n_skipped,
    ) except -1 nogil
