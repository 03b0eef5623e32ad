cimport cython

from fastsvm._dual.active cimport ActiveSet
from fastsvm._runtime.buffer cimport Buffer
from fastsvm._dual.variables cimport Variables

cdef enum:
    MOST_MEMBERS = 1024
    MOST_ENTERING = 64

cdef struct Member:
    Py_ssize_t variable
    int part
    double settled  # The beta that the products account for.


@cython.final
cdef class Pivoter:
    cdef ActiveSet active
    cdef Variables variables
    cdef int capacity, size, stride
    cdef double constant, ridge, multiplier
    cdef readonly double work
    cdef readonly Py_ssize_t n_pivots
    cdef Buffer pointers
    cdef Member members[MOST_MEMBERS]
    cdef double[::1] factor, ones, slopes, direction, steps
    cdef Py_ssize_t[::1] samples, moved
    cdef Py_ssize_t n_moved
    cdef unsigned char[::1] is_member

    cdef void forget(self) noexcept nogil
    cdef int run(self, double tol, double max_work, Py_ssize_t max_size) except -1 nogil
    cdef void enlist(self, int position, Py_ssize_t t, int part) noexcept nogil
    cdef int enlist_free(self) noexcept nogil
    cdef int enlist_violators(self, int first, int toward, int quota, double least) noexcept nogil
    cdef int extend(self, int size) except -1 nogil
    cdef void remove(self, int position) noexcept nogil
    cdef void descend(self) noexcept nogil
    cdef void note_move(self, Member* member) noexcept nogil
