# The matrix G = sum_i cost_i x_i x_i' over chosen rows. Only its upper triangle is kept.

from libc.math cimport sqrt
from scipy.linalg.cython_blas cimport dsyrk, dtrsv, ssyrk
from scipy.linalg.cython_lapack cimport dpotrf

cdef enum:
    TILE_ROWS = 128
    # Below one entry in this many, scattering a row's products beats BLAS on a dense copy.
    SPARSE_RATIO = 5


def add_to_gram(
    DesignMatrix rows,
    const Py_ssize_t[::1] index,
    const double[::1] cost,
    double sign,
    value_t[:, ::1] gram,
):
    """gram += sign * G, where `cost` has one entry for each entry of `index`."""
    cdef Py_ssize_t i, j, first = 0
    cdef int width = rows.width, n_tile
    cdef value_t one = 1, scale = sign
    if rows.mean_entries * <double>SPARSE_RATIO < width:
        with nogil:
            for i in range(index.shape[0]):
                rows.poll(i)
                scatter_products(rows, index[i], sign * cost[i], &gram[0, 0])
        return
    cdef value_t[:, ::1] tile = np.empty((TILE_ROWS, width), dtype=np.asarray(gram).dtype)
    cdef double[::1] row = np.zeros(width)
    cdef value_t* out = &gram[0, 0]
    with nogil:
        while first < index.shape[0]:
            rows.poll(0)
            n_tile = min(<Py_ssize_t>TILE_ROWS, index.shape[0] - first)
            for i in range(n_tile):
                rows.add(index[first + i], sqrt(cost[first + i]), &row[0])
                for j in range(width):
                    tile[i, j] = <value_t>row[j]
                    row[j] = 0
            if value_t is float:
                ssyrk("L", "N", &width, &n_tile, &scale, &tile[0, 0], &width, &one, out, &width)
            else:
                dsyrk("L", "N", &width, &n_tile, &scale, &tile[0, 0], &width, &one, out, &width)
            first += n_tile


cdef void scatter_products(
    DesignMatrix rows, Py_ssize_t i, double cost, value_t* gram
) noexcept nogil:
    cdef Py_ssize_t start = rows.start(i), end = rows.start(i + 1), last = rows.width - 1, a, b
    cdef double scale
    cdef value_t* line
    for a in range(start, end):
        scale = cost * rows.value(a)
        line = gram + rows.column(a, start) * rows.width
        for b in range(a, end):
            line[rows.column(b, start)] += scale * rows.value(b)
        line[last] += scale * rows.bias
    gram[last * rows.width + last] += cost * rows.bias * rows.bias


def gram_diagonal(DesignMatrix rows, const Py_ssize_t[::1] index, const double[::1] cost):
    """The diagonal of G."""
    result = np.zeros(rows.width)
    cdef double[::1] out = result
    cdef Py_ssize_t i, at, start
    with nogil:
        for i in range(index.shape[0]):
            rows.poll(i)
            start = rows.start(index[i])
            for at in range(start, rows.start(index[i] + 1)):
                out[rows.column(at, start)] += cost[i] * rows.value(at) * rows.value(at)
            out[rows.width - 1] += cost[i] * rows.bias * rows.bias
    return result


def gram_product(
    DesignMatrix rows,
    const Py_ssize_t[::1] index,
    const double[::1] cost,
    const unsigned char[:, ::1] free,
    const double[:, ::1] vector,
):
    """G @ vector without G, reading each row once.

    With several outputs, a row acts on those that `free` marks, less their mean.
    """
    cdef Py_ssize_t k = vector.shape[0], i, m, n_free
    cdef double mean
    result = np.zeros((k, rows.width))
    cdef double[:, ::1] out = result
    cdef double[::1] scores = np.empty(k)
    with nogil:
        for i in range(index.shape[0]):
            rows.poll(i)
            mean, n_free = 0, 0
            for m in range(k):
                if free[i, m]:
                    scores[m] = rows.dot(index[i], &vector[m, 0])
                    mean += scores[m]
                    n_free += 1
            mean = mean / n_free if k > 1 else 0
            for m in range(k):
                if free[i, m]:
                    rows.add(index[i], cost[i] * (scores[m] - mean), &out[m, 0])
    return result


@cython.final
cdef class Cholesky:
    """A factorisation of matrix + shift * I, from the upper triangle of a semidefinite matrix.

    Where rounding leaves it indefinite, the diagonal is inflated until it is not.
    """

    cdef double[:, ::1] factor

    def __init__(self, matrix, double shift, double inflation=0):
        cdef int n = len(matrix), failed = 1
        cdef Py_ssize_t i
        while failed:
            if inflation > 10:
                raise FloatingPointError("The matrix is not finite and semidefinite.")
            self.factor = np.array(matrix, dtype=np.float64, order="C")
            with nogil:
                for i in range(n):
                    self.factor[i, i] += shift + inflation * self.factor[i, i]
                dpotrf("L", &n, &self.factor[0, 0], &n, &failed)
            inflation = max(100 * inflation, 1e-14)

    def solve(self, right_side):
        result = np.array(right_side, order="C")
        cdef double[::1] x = result.reshape(-1)
        cdef int n = x.shape[0], one = 1
        dtrsv("L", "N", "N", &n, &self.factor[0, 0], &n, &x[0], &one)
        dtrsv("L", "T", "N", &n, &self.factor[0, 0], &n, &x[0], &one)
        return result
