# The scores of a fitted model, in one pass over rows that have not been checked.

from libc.math cimport isfinite


@cython.final
cdef class Scoring:
    cdef DesignMatrix rows
    cdef const double[:, ::1] weights
    cdef const double[::1] intercept
    cdef double[:, ::1] out
    cdef Py_ssize_t n_entries
    cdef bint failed

    cdef void score(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t k = self.out.shape[1], i, m
        cdef bint finite = True
        if self.rows.sparse and not self.is_in_bounds(first, stop):
            self.failed = True
            return
        for i in range(first, stop):
            if k == 1:
                self.out[i, 0] = self.rows.stored_dot(i, &self.weights[0, 0])
            else:
                self.score_sparse_row(i, self.rows.starts[stop])
            for m in range(k):
                self.out[i, m] += self.intercept[m]
                finite &= isfinite(self.out[i, m]) != 0
        if not finite:
            self.failed = True

    cdef void score_sparse_row(self, Py_ssize_t i, Py_ssize_t n_checked) noexcept nogil:
        cdef Py_ssize_t k = self.out.shape[1], at, line
        cdef const double* later
        memset(&self.out[i, 0], 0, k * sizeof(double))
        for at in range(self.rows.starts[i], self.rows.starts[i + 1]):
            later = &self.weights[self.rows.column(min(at + 16, n_checked - 1), 0), 0]
            for line in range(min(k // 8 + 1, 4)):
                prefetch(later + 8 * line)
            dense_add(
                &self.weights[self.rows.column(at, 0), 0], self.rows.value(at), &self.out[i, 0], k
            )

    cdef bint is_in_bounds(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef const Py_ssize_t* starts = &self.rows.starts[0]
        cdef Py_ssize_t i, n = starts[stop] - starts[first], n_columns = self.rows.width - 1
        cdef bint good = starts[first] >= 0 and starts[stop] <= self.n_entries
        for i in range(first, stop):
            good &= starts[i] <= starts[i + 1]
        if not good or n == 0:
            return good
        if self.rows.short_columns:
            return all_below(self.rows.short_columns + starts[first], n, n_columns)
        return all_below(self.rows.long_columns + starts[first], n, n_columns)


cdef inline bint all_below(const column_t* columns, Py_ssize_t n, Py_ssize_t limit) noexcept nogil:
    cdef column_t least = 0, most = 0
    cdef Py_ssize_t j
    for j in range(n):
        least, most = min(least, columns[j]), max(most, columns[j])
    return least == 0 and most < limit


cdef void score_chunks(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    while first < stop and not (<Scoring>context).rows.aborted(0):
        (<Scoring>context).score(first, min(first + 4 * ROWS_PER_POLL, stop))
        first += 4 * ROWS_PER_POLL


def score_rows(DesignMatrix rows, weights, intercept):
    """X @ weights + intercept, for sparse rows or for one column of weights.

    Return None if an index is out of bounds or a score is not finite, as it is for a row that
    holds NaN or infinity.
    """
    cdef Scoring scoring = Scoring.__new__(Scoring)
    scores = np.empty((rows.n_rows, len(intercept)))
    scoring.rows, scoring.weights, scoring.intercept, scoring.out = rows, weights, intercept, scores
    scoring.n_entries = len(rows.matrix.data) if rows.sparse else 0
    rows.each_row(score_chunks, <void*>scoring, rows.n_rows, scoring.out.shape[1] // 4 + 1)
    return None if scoring.failed else scores


def best_columns(const double[:, ::1] scores):
    """`scores.argmax(axis=1)`, which NumPy is slow at for short rows."""
    result = np.empty(scores.shape[0], dtype=np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Py_ssize_t i, m, best
    cdef double most
    with nogil:
        for i in range(scores.shape[0]):
            best, most = 0, scores[i, 0]
            for m in range(1, scores.shape[1]):
                best += (m - best) * (scores[i, m] > most)
                most = max(most, scores[i, m])
            out[i] = best
    return result
