# The tables through which the rest of the core calls the vector loops. Each module in simd/
# exports two of them, for float32 and float64; every `void*` points to numbers of that type.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int16_t, int32_t

ctypedef fused real:
    float
    double

# A kernel is function(sum over features of term(x, z)).
cdef enum Term:
    PRODUCT
    SQUARED_DIFFERENCE
    ABSOLUTE_DIFFERENCE
    CHI_SQUARED

cdef enum Function:
    IDENTITY
    POWER
    TANH
    DECAY

cdef struct Formula:
    Term term
    Function function
    double gamma
    double coef0
    Py_ssize_t degree

# A centred row's squared norm, and the sum and squares of its uncentred values less some level.
cdef struct Moments:
    double norm
    double sum
    double squares

# A row as 16-bit multiples of `scale`: its squared norm, and its distance from the original.
cdef struct Rounding:
    double scale
    double norm
    double distance

# Dense samples, one after another or as the columns of a panel. With `scales`, a line holds two
# features as 16-bit integers. With `norms`, their products are to become squared distances.
cdef struct Packed:
    void* values
    void* norms
    float* scales
    Py_ssize_t n
    Py_ssize_t n_lines

cdef struct DenseRows:
    const void* values
    bint is_double
    Py_ssize_t n_features
    const double* centre

# Rows to combine with a panel. Dense rows have no `lines`: they use every line in order.
cdef struct PanelRows:
    Py_ssize_t n_rows
    const void* values
    const int32_t* lines
    const Py_ssize_t* starts

# Samples stored as columns, in strips of a few vector registers: values[strip][line][lane].
cdef struct Panel:
    void* values
    Py_ssize_t n_lines
    Py_ssize_t n_strips

ctypedef void (*PackRows)(
    const DenseRows* source, const Py_ssize_t* rows, Py_ssize_t first, const Packed* out,
    void* values,
) noexcept nogil
ctypedef void (*Transpose)(
    const void* rows, Py_ssize_t n_rows, Py_ssize_t n_lines, void* out, Py_ssize_t stride
) noexcept nogil
ctypedef void (*Multiply)(
    const Packed* rows, const Packed* columns, Py_ssize_t first, bint adds, void* out,
    Py_ssize_t stride,
) noexcept nogil
ctypedef void (*SumTerms)(
    Term term, const PanelRows* rows, const Panel* panel, bint adds, void* out, Py_ssize_t stride
) noexcept nogil
ctypedef void (*ApplyFunction)(
    const Formula* formula, void* values, Py_ssize_t n, double row_norm, const void* norms
) noexcept nogil
ctypedef void (*AddRows)(
    void** rows, Py_ssize_t offset, const double* weights, Py_ssize_t n_rows, Py_ssize_t n,
    double* out,
) noexcept nogil

ctypedef struct KernelLoops:
    Py_ssize_t strip
    Py_ssize_t product_strip  # Of the panels for `multiply`.
    PackRows pack_rows
    Transpose transpose
    Multiply multiply
    SumTerms sum_terms
    ApplyFunction apply_function
    AddRows add_rows
    double (*sum_row)(
        Term term, const DenseRows* source, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n,
        const double* vector,
    ) noexcept nogil
    void (*add_row)(
        const DenseRows* source, Py_ssize_t row, double weight, double* vector
    ) noexcept nogil
    Moments (*measure_row)(const DenseRows* source, Py_ssize_t row, double level) noexcept nogil
    Rounding (*round_row)(
        const DenseRows* source, Py_ssize_t row, double step, int16_t* out
    ) noexcept nogil

# The pair searches keep a position in the low bits of a score, so this is a power of two. A larger
# block would not stay in the CPU cache.
cdef enum:
    MAX_WORKING_SET = 2048

ctypedef Py_ssize_t (*StepAndPick)(
    void* gradient, const void* K_i, const void* K_j, double step, const void* up, double ceiling,
    Py_ssize_t n,
) noexcept nogil
ctypedef Py_ssize_t (*PickPartner)(
    const void* gradient, const void* down, const void* K_i, const void* diagonal, double low,
    double K_ii, double floor, Py_ssize_t n, double* gap,
) noexcept nogil

ctypedef struct SmoLoops:
    StepAndPick step_and_pick
    PickPartner pick_partner


cdef inline real term_value(Term term, real x, real z) noexcept nogil:
    cdef real difference = x - z, total = x + z
    if term == PRODUCT:
        return x * z
    if term == SQUARED_DIFFERENCE:
        return difference * difference
    if term == ABSOLUTE_DIFFERENCE:
        return max(difference, -difference)
    return difference * difference / (total if total > 0 else <real>1)


cdef inline real overlap_value(Term term, real x, real z) noexcept nogil:
    """term(x, z) - term(x, 0) - term(0, z): zero if either is, so sparse rows can skip it."""
    cdef real zero = 0
    if term == PRODUCT:
        return x * z
    if term == SQUARED_DIFFERENCE:
        return <real>-2 * x * z
    return term_value(term, x, z) - term_value(term, x, zero) - term_value(term, zero, z)


cdef inline void* loops_table(module, bint single) except NULL:
    return PyCapsule_GetPointer(module.FLOAT32 if single else module.FLOAT64, NULL)
