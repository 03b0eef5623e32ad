from fastsvm._dual.solver cimport Solver

# Python reads this as a NumPy record, so every field has one type and there is no padding.
cdef struct Outcome:
    double intercept
    double width  # Half the distance between the two groups' multipliers.
    double dual_objective  # As minimised. The primal one is `duality_gap` less this.
    double duality_gap
    double squared_norm  # Of w, in feature space.
    double kkt_violation
    double scale  # Of the decision values, against which the violation is large or small.
    double tolerance  # What the violation had to meet.
    double n_iter
    double stop
    double noise  # About the largest rounding error of a float64 product.


cdef Outcome summarise(Solver solver, int stop) noexcept nogil
