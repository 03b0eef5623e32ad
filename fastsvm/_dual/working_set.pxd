cimport cython

from fastsvm._runtime.buffer cimport Buffer
from fastsvm._dual.variables cimport Variables

cdef struct Candidate:
    double score
    Py_ssize_t variable

# One end of a group's slopes, signed so that its violators are low, and the search among them.
cdef struct End:
    const double* product
    const double* offsets
    double sign, extreme, centre, limit
    bint sharp
    unsigned int seed
    const Py_ssize_t* active
    const char* chosen
    double cutoff
    Candidate* candidates
    Py_ssize_t* counts


cdef void partition(Candidate* items, Py_ssize_t n, Py_ssize_t k) noexcept nogil


@cython.final
cdef class WorkingSet:
    cdef Py_ssize_t n
    cdef unsigned int seed
    # Each member's variable, its position among the active ones, and its step in the last round.
    cdef Py_ssize_t[::1] members, positions
    cdef double[::1] steps
    cdef Buffer candidates, marks, counts
    cdef int n_threads

    cdef void take_all(self, const Py_ssize_t* active, Py_ssize_t n_active) noexcept nogil
    cdef int choose(
        self, Variables variables, const Py_ssize_t* active, Py_ssize_t n_active, Py_ssize_t size,
        bint sharp,
    ) except -1 nogil
    cdef Py_ssize_t find_candidates(self, End* end, Py_ssize_t n, Py_ssize_t quota) noexcept nogil
    cdef Py_ssize_t mark_lowest(self, Py_ssize_t n_candidates, Py_ssize_t quota) noexcept nogil
