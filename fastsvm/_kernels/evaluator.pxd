cdef enum:
    # `compute_row` may write past a row's end, up to the next multiple of this.
    ROW_PADDING = 128

# What an evaluator's operations cost, for callers that have a choice between them.
cdef struct Costs:
    double entry  # Of one entry of a block, in CPU cycles, roughly.
    bint cheap_products  # A product takes one pass over the samples, however many rows it has.
    bint cheap_single_rows  # A row costs no more alone than in a block.
    bint needs_most_rows  # Fetching rows on demand will save little.
    # A product with this many columns is a round trip. Zero if none is.
    Py_ssize_t latent_from
    double n_entries  # Computed since the caller last set this to zero.


cdef class Evaluator:
    cdef readonly Py_ssize_t itemsize  # Of the entries that it writes: 4 or 8.
    cdef readonly Costs costs

    cdef int compute_block(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n,
        void** out, bint symmetric,
    ) except -1 nogil
    cdef int compute_row(
        self, const Py_ssize_t* row, const Py_ssize_t* columns, Py_ssize_t n, void* out,
        bint same_columns,
    ) except -1 nogil
    cdef int add_product(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t m,
        const Py_ssize_t* columns, Py_ssize_t n, double* totals, void** keep,
    ) except -1 nogil


cdef inline void gather(
    const void* source, const Py_ssize_t* positions, Py_ssize_t n, Py_ssize_t itemsize, void* out
) noexcept nogil:
    cdef Py_ssize_t k
    if itemsize == 4:
        for k in range(n):
            (<float*>out)[k] = (<const float*>source)[positions[k]]
    else:
        for k in range(n):
            (<double*>out)[k] = (<const double*>source)[positions[k]]
