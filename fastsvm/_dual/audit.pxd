from fastsvm._dual.variables cimport Variables


cdef double rounding_error(
    Variables variables, const Py_ssize_t* samples, const double* error_scale
) noexcept nogil
