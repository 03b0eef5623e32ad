# The class that wins most of its pairs, found by playing few of them.
#
# A knock-out names a favourite, which nearly always beats all the others. If it does not, a rival
# is dropped as soon as it has lost more often. A pair whose value may have either sign is a loss
# in a class's worst case only, and the label is DOUBTFUL if that could change the winner.

from libc.math cimport isfinite

cdef enum:
    DOUBTFUL = -1

cdef struct Tournament:
    Layout layout
    # A pair's value is in values[pair, query], or else is summed from the query's kernel values.
    const double* values
    RowsOf rows
    const double* intercept
    const Py_ssize_t* ranks  # Ties go to the lowest, and a value of zero to the higher of a pair.
    # A value is within pair_error * query_error of the truth.
    const double* pair_error
    const double* query_error
    Py_ssize_t* labels
    char* scratch
    Py_ssize_t scratch_bytes

cdef struct Query:
    Py_ssize_t index
    const void* kernel
    bint single, overflows


cdef inline double class_sum(
    const Layout* layout, const Query* query, Py_ssize_t own, Py_ssize_t line
) noexcept nogil:
    cdef Py_ssize_t start = layout.starts[own], n = layout.starts[own + 1] - start
    cdef const double* weights = layout.dual_coef + line * layout.n_vectors + start
    if query.single:
        return dot(weights, <const float*>query.kernel + start, n)
    return dot(weights, <const double*>query.kernel + start, n)


cdef inline int play(
    const Tournament* job, Query* query, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    """1 if class a beats class b, -1 if it loses, and 0 if the error could decide."""
    cdef Py_ssize_t i = min(a, b), j = max(a, b), pair = pair_of(i, j, job.layout.n_classes)
    cdef double value
    if job.values:
        value = job.values[pair * job.rows.n_rows + query.index]
    else:
        value = class_sum(&job.layout, query, i, j - 1) + class_sum(&job.layout, query, j, i)
        value += job.intercept[pair]
    query.overflows |= not isfinite(value)
    if job.pair_error and not fabs(value) > job.pair_error[pair] * job.query_error[query.index]:
        return 0
    return 1 if (value > 0 or value == 0 and job.ranks[i] > job.ranks[j]) == (a == i) else -1


cdef Py_ssize_t find_winner(
    const Tournament* job, Query* query, Py_ssize_t* opponents
) noexcept nogil:
    cdef Py_ssize_t k = job.layout.n_classes, best = 0, c, p
    cdef bint unbeaten = True
    cdef int result
    for c in range(1, k):
        result = play(job, query, best, c)
        best, unbeaten = c if result < 0 else best, result < 0 or unbeaten and result > 0
    for c in range(best if best > 1 else 0):
        unbeaten = unbeaten and play(job, query, best, c) > 0
    if unbeaten:
        return best

    # A record is a class's losses times k, plus its rank. The lowest wins.
    cdef Py_ssize_t favourite = best, best_low = k * k, best_high = k * k, rival = k * k, low, high
    for c in range(k):
        opponents[c] = (favourite + c) % k
    for c in range(favourite, favourite + k):
        low = high = job.ranks[c % k]
        for p in range(k):
            result = 1 if opponents[p] == c % k else play(job, query, c % k, opponents[p])
            low, high = low + k * (result < 0), high + k * (result <= 0)
            if result < 0:  # Those who win are tried sooner.
                opponents[p], opponents[p // 4] = opponents[p // 4], opponents[p]
            if low > best_high:
                break
        if high < best_high:
            rival, best, best_low, best_high = min(rival, best_low), c % k, low, high
        else:
            rival = min(rival, low)
    return best if rival > best_high else DOUBTFUL


cdef void vote_on_queries(
    void* context, Py_ssize_t first, Py_ssize_t stop, int worker
) noexcept nogil:
    cdef Tournament* job = <Tournament*>context
    cdef Py_ssize_t* opponents = <Py_ssize_t*>(job.scratch + worker * job.scratch_bytes)
    cdef double* gathered = <double*>(opponents + job.layout.n_classes)
    cdef Py_ssize_t index, winner
    cdef Query query
    for index in range(first, stop):
        query = Query(index, job.rows.values + index * job.rows.row_bytes, job.rows.single, False)
        if job.rows.columns:
            read_row(&job.rows, index, 0, job.layout.n_vectors, gathered)
            query.kernel, query.single = gathered, False
        winner = find_winner(job, &query, opponents)
        job.labels[index] = DOUBTFUL if query.overflows else winner


cdef object run_tournament(Tournament job, const Py_ssize_t[::1] ranks, errors, int n_threads):
    cdef Py_ssize_t n = job.rows.n_rows, k = job.layout.n_classes
    cdef const double[::1] pair_error, query_error
    cdef double cycles = 30.0 * k + job.layout.n_vectors
    labels = np.zeros(n, dtype=np.intp)
    if k == 1 or n == 0:  # A model of one label has no pairs.
        return labels
    if errors is not None:
        pair_error, query_error = errors
        if pair_error.shape[0] != k * (k - 1) // 2 or query_error.shape[0] != n:
            raise ValueError("The errors have the wrong size.")
        job.pair_error, job.query_error = &pair_error[0], &query_error[0]
    n_threads = threads_for(n * cycles, n_threads)
    cdef Py_ssize_t[::1] out = labels
    cdef double[:, ::1] scratch = np.empty((n_threads, k + job.layout.n_vectors + 8))
    job.ranks, job.labels = &ranks[0], &out[0]
    job.scratch, job.scratch_bytes = <char*>&scratch[0, 0], scratch.strides[0]
    with nogil:
        parallel_for(vote_on_queries, &job, n, cycles, n_threads)
    return labels


def vote_on_values(const double[:, ::1] values, ranks, errors, int n_threads):
    """The winner for each column. `errors` is None, or has those of the pairs and the queries."""
    cdef Tournament job
    memset(&job, 0, sizeof(job))
    job.layout.n_classes, job.rows.n_rows = len(ranks), values.shape[1]
    job.values = &values[0, 0] if values.shape[0] and values.shape[1] else NULL
    if values.shape[0] != len(ranks) * (len(ranks) - 1) // 2:
        raise ValueError("There must be a value for each pair.")
    return run_tournament(job, ranks, errors, n_threads)


def vote_on_kernel(
    Coefficients model not None, kernel, const double[::1] intercept, ranks, errors, int n_threads
):
    """As `vote_on_values`, from a row of kernel values for each query."""
    cdef Tournament job
    memset(&job, 0, sizeof(job))
    if intercept.shape[0] != model.n_outputs or len(ranks) != model.layout.n_classes:
        raise ValueError("There must be an intercept for each pair, and a rank for each class.")
    job.layout, job.rows.n_rows = model.layout, len(kernel)
    job.intercept = &intercept[0] if model.n_outputs else NULL
    if model.width:
        job.rows = rows_of(kernel, model.columns, model.width)
    return run_tournament(job, ranks, errors, n_threads)
