cimport cython
from libc.math cimport INFINITY

cdef enum:
    POSITIVE = 0
    NEGATIVE = 1
    NO_PART = -1


cdef void make_feasible(
    double* positive, double* negative, const double* positive_bound, const double* negative_bound,
    Py_ssize_t n, const double* totals,
) noexcept nogil


@cython.final
cdef class Variables:
    cdef readonly Py_ssize_t n
    cdef readonly int n_groups
    cdef double epsilon
    cdef const double[::1] linear
    cdef const double[:, ::1] bound
    cdef double[:, ::1] alpha
    cdef double[::1] product
    # What to add to the product to get the objective's slope when a group moves beta up or down.
    cdef double[:, ::1] up, down
    # Each group's lowest up slope and highest down slope, as of the last survey.
    cdef double low[2]
    cdef double high[2]
    # Its multiplier: the mean slope of its free variables, or the middle of what others allow.
    cdef double middle[2]
    cdef Py_ssize_t n_free
    cdef readonly object alpha_array, product_array

    cdef void refresh(self, Py_ssize_t t) noexcept nogil
    cdef bint snap_to_bounds(self, double[:, ::1] snapped) noexcept nogil
    cdef double multiplier(self, int group) noexcept nogil
    cdef double survey(self, const Py_ssize_t* members, Py_ssize_t n) noexcept nogil

    cdef inline double beta(self, Py_ssize_t t) noexcept nogil:
        return self.alpha[POSITIVE, t] - self.alpha[NEGATIVE, t]

    cdef inline bint is_free(self, Py_ssize_t t) noexcept nogil:
        return (
            0 < self.alpha[POSITIVE, t] < self.bound[POSITIVE, t]
            or 0 < self.alpha[NEGATIVE, t] < self.bound[NEGATIVE, t]
        )

    cdef inline int part_to_move(self, Py_ssize_t t, int group, int toward) noexcept nogil:
        """The part that changes when `group` moves beta[t] toward a sign, or NO_PART."""
        cdef int other = 1 - toward
        cdef bint either = self.n_groups == 1
        if self.alpha[other, t] > 0 and (either or group == other):
            return other
        if self.alpha[toward, t] < self.bound[toward, t] and (either or group == toward):
            return toward
        return NO_PART

    cdef inline double offset(self, Py_ssize_t t, int group, int toward) noexcept nogil:
        cdef int part = self.part_to_move(t, group, toward)
        if part == NO_PART:
            return INFINITY if toward == POSITIVE else -INFINITY
        return self.linear[t] + (self.epsilon if part == POSITIVE else -self.epsilon)
