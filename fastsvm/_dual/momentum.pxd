cimport cython

from fastsvm._dual.variables cimport Variables


@cython.final
cdef class Momentum:
    # Each variable's beta at the end of the last epoch that it took part in.
    cdef double[::1] anchor
    cdef Py_ssize_t n_epochs, steps_left
    # How far the objective has fallen since the last epoch ended, and in recent epochs.
    cdef double epoch_gain, credit
    # What to multiply an SMO step by. Where momentum helps, so does going a little too far.
    cdef double relaxation
    # The proposed extrapolation: members[places[k]] takes a step of moves[k], for k < n.
    cdef Py_ssize_t n
    cdef Py_ssize_t[::1] places
    cdef double[::1] moves, lowest, highest

    cdef void restart(self, Variables variables) noexcept nogil
    cdef void propose(
        self, Variables variables, const Py_ssize_t* members, Py_ssize_t q
    ) noexcept nogil
    cdef bint balance(self, Py_ssize_t first) noexcept nogil
    cdef bint accept(self, double loss, double curvature) noexcept nogil

    cdef inline void count_step(self, double gain) noexcept nogil:
        self.epoch_gain += gain
        self.credit += gain
        self.steps_left -= 1
