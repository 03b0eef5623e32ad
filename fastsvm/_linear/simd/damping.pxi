# Steps of dual descent that move some weights by only a share. `fastsvm._linear.damping` says why.


cdef inline void damped_add(
    const value_t* x, const column_t* columns, double scale, const float* shares, double* w,
    Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        w[columns[j]] += scale * x[j] * shares[columns[j]]


@cython.final
cdef class Steps:
    """How a change in a row's alpha moves the weights: by the row, with each entry multiplied by
    its column's share. Only sparse rows take `shares`, and `norms` must have them in it."""

    cdef DesignMatrix rows
    cdef const float[::1] shares
    cdef const double[::1] norms
    cdef bint damped

    def __init__(self, DesignMatrix rows, norms, shares=None):
        self.rows, self.norms, self.shares, self.damped = rows, norms, shares, shares is not None

    cdef inline void take(self, Py_ssize_t i, double scale, double* w) noexcept nogil:
        if not self.damped:
            self.rows.add(i, scale, w)
            return
        cdef Py_ssize_t at = self.rows.starts[i], n = self.rows.starts[i + 1] - at
        cdef const float* shares = &self.shares[0]
        w[self.rows.width - 1] += scale * self.rows.bias * shares[self.rows.width - 1]
        if self.rows.doubles and self.rows.short_columns:
            damped_add(self.rows.doubles + at, self.rows.short_columns + at, scale, shares, w, n)
        elif self.rows.doubles:
            damped_add(self.rows.doubles + at, self.rows.long_columns + at, scale, shares, w, n)
        elif self.rows.short_columns:
            damped_add(self.rows.singles + at, self.rows.short_columns + at, scale, shares, w, n)
        else:
            damped_add(self.rows.singles + at, self.rows.long_columns + at, scale, shares, w, n)

    def products(self, const Py_ssize_t[::1] index):
        """How far a unit step of each of these rows moves the score of each."""
        result = np.empty((index.shape[0], index.shape[0]))
        cdef double[:, ::1] out = result
        cdef double[::1] step = np.zeros(self.rows.width)
        cdef Py_ssize_t i, j, at, start
        with nogil:
            for i in range(index.shape[0]):
                self.rows.poll(0)
                self.take(index[i], 1, &step[0])
                for j in range(i + 1):
                    out[i, j] = out[j, i] = self.rows.dot(index[j], &step[0])
                start, step[self.rows.width - 1] = self.rows.start(index[i]), 0
                for at in range(start, self.rows.start(index[i] + 1)):
                    step[self.rows.column(at, start)] = 0
        return result


def damped_norms(DesignMatrix rows, const Py_ssize_t[::1] index, const float[::1] shares):
    """The sum of shares * x^2 for each of these sparse rows."""
    result = np.empty(index.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i, at
    cdef double total
    with nogil:
        for i in range(index.shape[0]):
            rows.poll(i)
            total = rows.bias * rows.bias * shares[rows.width - 1]
            for at in range(rows.starts[index[i]], rows.starts[index[i] + 1]):
                total += rows.value(at) * rows.value(at) * shares[rows.column(at, 0)]
            out[i] = total
    return result
