# The state of the loss terms of one problem. `fastsvm._linear.problem` defines the symbols.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t


cdef double* writable(array) except? NULL:
    cdef double[:, ::1] memory = array
    return &memory[0, 0] if memory.shape[0] else NULL


@cython.final
cdef class Terms:
    """One entry for each row in `index`. All but `index` and `cost` have a column per output.

    `residual` is target - score, and `centre` is the alpha towards which smoothing pulls.
    These two and `alpha` change in place.
    """

    cdef readonly object index, cost, target, residual, centre, alpha
    cdef Py_ssize_t n, k
    cdef const Py_ssize_t[::1] row
    cdef const double[::1] c
    cdef const double[:, ::1] t
    cdef double* r
    cdef double* a0
    cdef double* a

    def __init__(self, index, cost, target, residual, centre, alpha):
        self.index, self.cost, self.target = index, cost, target
        self.residual, self.centre, self.alpha = residual, centre, alpha
        self.row, self.c, self.t = index, cost, target
        self.r, self.a0, self.a = writable(residual), writable(centre), writable(alpha)
        self.n, self.k = target.shape

    def take(self, positions):
        """A copy of some of the terms."""
        parts = self.index, self.cost, self.target, self.residual, self.centre, self.alpha
        return Terms(*[part.take(positions, axis=0) for part in parts])

    def advance(self, const double[:, ::1] move, double step):
        """Account for scores += step * move."""
        if self.n:
            dense_add(&move[0, 0], -step, self.r, self.n * self.k)

    def accept(self, DesignMatrix rows, const double[:, ::1] alpha, double[:, ::1] dual_weights):
        """Replace alpha, and keep dual_weights = (cost * alpha).T @ X up to date."""
        cdef Py_ssize_t i, m
        cdef double change
        with nogil:
            for i in range(self.n):
                rows.poll(i)
                for m in range(self.k):
                    change = alpha[i, m] - self.a[i * self.k + m]
                    if change != 0:
                        rows.add(self.row[i], self.c[i] * change, &dual_weights[m, 0])
                        self.a[i * self.k + m] = alpha[i, m]


def shuffle(Py_ssize_t[::1] order, uint64_t seed):
    """Permute in place. The generator is SplitMix64 (Steele, Lea and Flood, 2014)."""
    cdef Py_ssize_t i, j
    cdef uint64_t bits
    for i in range(order.shape[0] - 1, 0, -1):
        seed += 0x9E3779B97F4A7C15ULL
        bits = (seed ^ (seed >> 30)) * 0xBF58476D1CE4E5B9ULL
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
        j = (bits ^ (bits >> 31)) % <uint64_t>(i + 1)
        order[i], order[j] = order[j], order[i]


cdef struct Sweep:
    Py_ssize_t n_kept  # Rows left at the front of the order.
    Py_ssize_t n_moved
    double loss_gap  # The rows' shares of the duality gap, each as it stood on its visit.
    double gain  # The rise in the dual objective.
    double squared_moves  # Summed over the changes that rows made to their own scores.


# Stands in for the curvature of an empty row, whose alpha then goes straight to a bound.
cdef double TINY = 1e-200
