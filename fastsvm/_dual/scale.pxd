from fastsvm._dual.variables cimport Variables
from fastsvm._dual.working_set cimport Candidate


cdef double problem_scale(
    Variables variables, double first_gap, double reach, double noise, Candidate* scratch
) noexcept nogil
