cimport cython

from fastsvm._runtime.buffer cimport Buffer
from fastsvm._dual.variables cimport Variables

cdef struct Candidate:
    double score
    Py_ssize_t variable


cdef void partition(Candidate* items, Py_ssize_t n, Py_ssize_t k) noexcept nogil


@cython.final
cdef class WorkingSet:
    cdef Py_ssize_t n
    cdef unsigned int seed
    # Each member's variable, its position among the active ones, and its step in the last round.
    cdef Py_ssize_t[::1] members, positions
    cdef double[::1] steps
    cdef Buffer candidates, marks

    cdef void take_all(self, const Py_ssize_t* active, Py_ssize_t n_active) noexcept nogil
    cdef int choose(
        self, Variables variables, const Py_ssize_t* active, Py_ssize_t n_active, Py_ssize_t size
    ) except -1 nogil
    cdef Py_ssize_t mark_lowest(self, Py_ssize_t n_candidates, Py_ssize_t quota) noexcept nogil
