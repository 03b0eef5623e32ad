from fastsvm._dual.solver cimport Solver


cdef void record(
    Solver solver, int stop, const double* error_scale, double[:, ::1] outcomes, Py_ssize_t column
) noexcept nogil
