# The state of the loss terms of one problem. `fastsvm._linear.problem` defines the symbols.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t
from libc.string cimport memset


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

    cdef inline void prefetch_visits(
        self, DesignMatrix rows, const Py_ssize_t* order, Py_ssize_t n_left
    ) noexcept nogil:
        """Ask for what the next visits of a sweep will read, each once its address is at hand."""
        cdef Py_ssize_t i
        if n_left > 12:
            i = order[12]
            prefetch(&self.row[i])
            prefetch(&self.c[i])
            prefetch(&self.t[i, 0])
            prefetch(self.a + i * self.k)
            if rows.sparse:
                prefetch(&rows.starts[self.row[order[8]]])
            rows.prefetch_row(self.row[order[4]])

    def advance(self, const double[:, ::1] move, double step):
        """Account for scores += step * move."""
        if self.n:
            dense_add(&move[0, 0], -step, self.r, self.n * self.k)

    def accept(self, DesignMatrix rows, const double[:, ::1] alpha, dual_weights):
        """Replace alpha, and keep dual_weights = (cost * alpha).T @ X up to date."""
        cdef Combination combination = Combination.__new__(Combination)
        cdef Py_ssize_t k = self.k, i, m, at, n_changed = 0
        if self.n == 0:
            return
        cdef Py_ssize_t[::1] changed = np.empty(self.n, dtype=np.intp)
        cdef const double* new = &alpha[0, 0]
        cdef bint differs
        for i in range(self.n):
            differs = new[i * k] != self.a[i * k]
            for m in range(1, k):
                differs |= new[i * k + m] != self.a[i * k + m]
            changed[n_changed] = i
            n_changed += differs
        cdef double[:, ::1] changes = np.empty((n_changed, k))
        for at in range(n_changed):
            i = changed[at]
            for m in range(k):
                changes[at, m] = self.c[i] * (new[i * k + m] - self.a[i * k + m])
                self.a[i * k + m] = new[i * k + m]
            changed[at] = self.row[i]
        combination.scales = changes
        combination.add_to(dual_weights, rows, changed[:n_changed], k * rows.mean_entries)


def inner(a, b):
    """The sum of the products of two C-ordered float64 arrays."""
    cdef Py_ssize_t n = a.size
    if n != b.size or a.itemsize != 8 or b.itemsize != 8:
        raise ValueError("inner needs float64 arrays of one size.")
    return dense_dot(<const double*>address(a), <const double*>address(b), n)


cdef inline void push_on(double* now, double* before, double momentum, Py_ssize_t n) noexcept nogil:
    cdef double value
    cdef Py_ssize_t i
    for i in range(n):
        value = now[i]
        now[i] = value + momentum * (value - before[i])
        before[i] = value


def extrapolate(double[:, ::1] values, double[:, ::1] previous, double momentum):
    """Go on by `momentum` times the move from `previous`, which becomes the point just left."""
    with nogil:
        push_on(&values[0, 0], &previous[0, 0], momentum, values.shape[0] * values.shape[1])


def shuffle(Py_ssize_t[::1] order, uint64_t seed):
    """Permute in place. The generator is SplitMix64 (Steele, Lea and Flood, 2014)."""
    cdef Py_ssize_t i, j
    cdef uint64_t bits
    for i in range(order.shape[0] - 1, 0, -1):
        seed += 0x9E3779B97F4A7C15ULL
        bits = (seed ^ (seed >> 30)) * 0xBF58476D1CE4E5B9ULL
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
        j = <Py_ssize_t>(<int64_t>(bits >> 12) * 2.0**-52 * (i + 1))
        order[i], order[j] = order[j], order[i]


cdef struct Sweep:
    Py_ssize_t n_kept  # Rows left at the front of the order.
    Py_ssize_t n_moved
    double loss_gap  # The rows' shares of the duality gap, each as it stood on its visit.
    double gain  # The rise in the dual objective.
    double squared_moves  # Summed over the changes that rows made to their own scores.


# Stands in for the curvature of an empty row, whose alpha then goes straight to a bound.
cdef double TINY = 1e-200
