cimport cython

from fastsvm._dual.active cimport ActiveSet
from fastsvm._runtime.buffer cimport Buffer
from fastsvm._kernels.loops cimport SmoLoops
from fastsvm._dual.momentum cimport Momentum
from fastsvm._dual.working_set cimport WorkingSet


@cython.final
cdef class Block:
    cdef ActiveSet active
    cdef WorkingSet working_set
    cdef Momentum momentum
    cdef const double[::1] diagonal
    cdef SmoLoops* loops[2]
    cdef unsigned char[::1] storage
    cdef Buffer vectors, pointers, effects
    cdef void** rows
    cdef Py_ssize_t* samples
    cdef Py_ssize_t n_bytes, row_bytes, n_stored
    cdef bint has_storage, in_cache, same_columns

    cdef int load(self, bint in_cache, bint eager) except -1 nogil
    cdef void copy_cached_rows(self) noexcept nogil
    cdef void* new_row(self, Py_ssize_t k) noexcept nogil
    cdef void* fetch(self, Py_ssize_t k) except NULL nogil
    cdef Py_ssize_t optimise(self, double gap, double goal, Py_ssize_t limit) except -1 nogil
    cdef int add_own_steps(self) except -1 nogil
