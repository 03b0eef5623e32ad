from fastsvm._runtime.buffer cimport Buffer
from fastsvm._kernels.evaluator cimport Evaluator
from fastsvm._kernels.loops cimport Formula, KernelLoops, Packed, Panel
from fastsvm._kernels.samples cimport Samples
from fastsvm._runtime.threads cimport Monitor

cdef enum:
    N_BUFFERS = 9

# Indices of the buffers that every kind of evaluator uses. The rest are each kind's own.
cdef enum:
    TILE
    TILE_ROWS
    VALUES
    NORMS
    FIRST_OWN_BUFFER

# The loaded rows, or one thread's loaded columns.
cdef struct Workspace:
    const Py_ssize_t* samples
    Py_ssize_t n
    Panel panel
    Packed packed
    Buffer buffers[N_BUFFERS]

# What to do with K[rows, columns]: copy row r to keep[r] unless that is null, and add
# weights[k] times row r to totals[outputs[k]] for k in starts[r]:starts[r + 1].
# Without `starts`, row r has the one weight weights[r]; without `weights`, nothing is added.
# With `symmetric`, the rows are the columns and all are kept, so half can be copied.
cdef struct TileUse:
    void** keep
    const double* weights
    const Py_ssize_t* starts
    const Py_ssize_t* outputs
    double* totals
    bint symmetric


cdef Formula formula_of(kernel) except *


cdef class TiledEvaluator(Evaluator):
    cdef int n_threads
    cdef Monitor monitor
    cdef KernelLoops* loops
    cdef Py_ssize_t tile_height, tile_width, least_width, rows_per_load
    cdef Workspace loaded_rows
    cdef Workspace* workspaces
    cdef Buffer fixed_columns
    cdef Py_ssize_t n_fixed

    cdef bint load_rows(self, Workspace* rows) noexcept nogil
    cdef bint load_columns(self, Workspace* space) noexcept nogil
    cdef bint fill(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride
    ) noexcept nogil

    cdef int sweep(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n,
        TileUse use,
    ) except -1 nogil
    cdef bint sweep_tile(
        self, Workspace* space, Py_ssize_t first_row, Py_ssize_t offset, Py_ssize_t n, TileUse* use
    ) noexcept nogil
    cdef void mirror_tile(
        self, Workspace* space, Py_ssize_t row, Py_ssize_t height, Py_ssize_t offset, void** keep
    ) noexcept nogil
    cdef int fix_columns(self, const Py_ssize_t* columns, Py_ssize_t n) except -1 nogil
    cdef int fill_rows(
        self, const Py_ssize_t* rows, Py_ssize_t m, void* out, Py_ssize_t stride
    ) except -1 nogil


cdef class FormulaEvaluator(TiledEvaluator):
    cdef Formula formula
    cdef Samples row_samples, column_samples
    cdef bint sums_rows_first
    cdef double[::1] direction

    cdef int set_rows(self, Samples rows) except -1
    cdef void apply_function(
        self, Workspace* space, Py_ssize_t first, Py_ssize_t n_rows, char* out, Py_ssize_t stride,
        bint with_norms,
    ) noexcept nogil


cdef inline double read(const void* values, Py_ssize_t index, Py_ssize_t itemsize) noexcept nogil:
    return (<const float*>values)[index] if itemsize == 4 else (<const double*>values)[index]


cdef inline void write(
    void* values, Py_ssize_t index, Py_ssize_t itemsize, double value
) noexcept nogil:
    if itemsize == 4:
        (<float*>values)[index] = <float>value
    else:
        (<double*>values)[index] = value
