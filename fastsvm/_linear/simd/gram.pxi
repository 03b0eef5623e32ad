# The matrix G = sum_i cost_i x_i x_i' over chosen rows. Only its upper triangle is kept.

from libc.math cimport sqrt
from libc.stdlib cimport free, malloc
from scipy.linalg.cython_blas cimport dsyrk, ssyrk

cdef enum:
    TILE_ROWS = 128
    # Below one entry in this many, scattering a row's products beats BLAS on a dense copy.
    SPARSE_RATIO = 5
    FLOPS_PER_CYCLE = 16


def add_to_gram(DesignMatrix rows, index, const double[::1] cost, double sign, gram):
    """gram += sign * G, where `cost` has one entry for each entry of `index`."""
    cdef GramSum terms = GramSum.__new__(GramSum)
    terms.cost, terms.sign, terms.single = cost, sign, gram.itemsize == 4
    terms.scatters = rows.mean_entries * <double>SPARSE_RATIO < rows.width
    cdef double row_cycles = rows.width * (1 + rows.width / <double>FLOPS_PER_CYCLE)
    terms.add_to(gram, rows, index, rows.mean_entries**2 if terms.scatters else row_cycles)


@cython.final
cdef class GramSum(RowSum):
    cdef const double[::1] cost
    cdef double sign
    cdef bint single, scatters

    cdef void add_rows(self, Py_ssize_t first, Py_ssize_t stop, void* total) noexcept nogil:
        if self.single:
            add_products(self, first, stop, <float*>total)
        else:
            add_products(self, first, stop, <double*>total)


cdef void add_products(
    GramSum terms, Py_ssize_t first, Py_ssize_t stop, value_t* gram
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int width = terms.rows.width, n_tile
    cdef value_t one = 1, sign = <value_t>terms.sign
    if terms.scatters:
        for i in range(first, stop):
            if terms.rows.aborted(i):
                return
            scatter_products(terms.rows, terms.index[i], terms.sign * terms.cost[i], gram)
        return
    cdef value_t* tile = <value_t*>malloc(<size_t>TILE_ROWS * width * sizeof(value_t))
    if not tile:
        terms.out_of_memory = True
    while tile and first < stop and not terms.rows.aborted(0):
        n_tile = min(<Py_ssize_t>TILE_ROWS, stop - first)
        for i in range(first, first + n_tile):
            if i + 2 < stop:
                terms.rows.prefetch_row(terms.index[i + 2])
            copy_row(terms.rows, terms.index[i], sqrt(terms.cost[i]), tile + (i - first) * width)
        if value_t is float:
            ssyrk("L", "N", &width, &n_tile, &sign, tile, &width, &one, gram, &width)
        else:
            dsyrk("L", "N", &width, &n_tile, &sign, tile, &width, &one, gram, &width)
        first += n_tile
    free(tile)


cdef inline void copy_row(
    DesignMatrix rows, Py_ssize_t i, double scale, value_t* out
) noexcept nogil:
    cdef Py_ssize_t start = rows.start(i), n = rows.width - 1, at
    out[n] = <value_t>(scale * rows.bias)
    if rows.sparse:
        memset(out, 0, n * sizeof(value_t))
        for at in range(start, rows.starts[i + 1]):
            out[rows.column(at, start)] = <value_t>(scale * rows.value(at))
    elif rows.doubles:
        dense_copy(rows.doubles + start, scale, out, n)
    elif rows.singles:
        dense_copy(rows.singles + start, scale, out, n)
    elif rows.signed_bytes:
        dense_copy(rows.signed_bytes + start, scale, out, n)
    else:
        dense_copy(rows.unsigned_bytes + start, scale, out, n)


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


def gram_diagonal(DesignMatrix rows, index, const double[::1] cost):
    """The diagonal of G."""
    cdef DiagonalSum terms = DiagonalSum.__new__(DiagonalSum)
    terms.cost = cost
    return terms.add_to(np.zeros(rows.width), rows, index, 2 * rows.mean_entries)


@cython.final
cdef class DiagonalSum(RowSum):
    cdef const double[::1] cost

    cdef void add_rows(self, Py_ssize_t first, Py_ssize_t stop, void* total) noexcept nogil:
        cdef double* out = <double*>total
        cdef Py_ssize_t i, at, start
        cdef double value, cost
        for i in range(first, stop):
            if self.rows.aborted(i):
                return
            start, cost = self.rows.start(self.index[i]), self.cost[i]
            for at in range(start, self.rows.start(self.index[i] + 1)):
                value = self.rows.value(at)
                out[self.rows.column(at, start)] += cost * value * value
            out[self.rows.width - 1] += cost * self.rows.bias * self.rows.bias


def gram_product(DesignMatrix rows, index, const double[::1] cost, faces, vector):
    """G @ vector without G, reading each row once.

    With several outputs, a row acts on those that `faces` marks, less their mean.
    """
    cdef ProductSum terms = ProductSum.__new__(ProductSum)
    terms.cost, terms.vector = cost, vector
    cdef double n_products = 1
    if faces is not None:
        terms.faces, n_products = <const uint8_t*>address(faces), 3
    return terms.add_to(np.zeros(vector.shape), rows, index, 2 * n_products * rows.mean_entries)


@cython.final
cdef class ProductSum(RowSum):
    cdef const double[::1] cost
    cdef const double[:, ::1] vector
    cdef const uint8_t* faces

    cdef void add_rows(self, Py_ssize_t first, Py_ssize_t stop, void* total) noexcept nogil:
        cdef Py_ssize_t k = self.vector.shape[0], width = self.rows.width, i, m, row, n_face
        cdef double* out = <double*>total
        cdef double mean
        cdef double* scores = <double*>malloc(k * sizeof(double))
        if not scores:
            self.out_of_memory = True
            return
        for i in range(first, stop):
            if self.rows.aborted(i):
                break
            row, mean, n_face = self.index[i], 0, 0
            for m in range(k):
                if k == 1 or self.faces[i * k + m]:
                    scores[m] = self.rows.dot(row, &self.vector[m, 0])
                    mean += scores[m]
                    n_face += 1
            mean = mean / n_face if k > 1 else 0
            for m in range(k):
                if k == 1 or self.faces[i * k + m]:
                    self.rows.add(row, self.cost[i] * (scores[m] - mean), out + m * width)
        free(scores)
