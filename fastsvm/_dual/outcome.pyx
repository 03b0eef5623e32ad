"""How a problem ended, as one record for compiled code and for Python."""

from fastsvm._dual.audit cimport rounding_error
from fastsvm._dual.variables cimport POSITIVE, Variables

import numpy as np

cdef Outcome example
OUTCOME = np.dtype([(name, np.float64) for name in <dict>example])


def outcome_of(Solver solver not None, int stop, const double[::1] error_scale):
    return np.void(tuple((<dict>summarise(solver, stop, &error_scale[0])).values()), OUTCOME)


cdef Outcome summarise(Solver solver, int stop, const double* error_scale) noexcept nogil:
    """As of the solver's last survey."""
    cdef Outcome outcome = objectives(solver.variables)
    outcome.kkt_violation, outcome.n_iter, outcome.stop = solver.gap, solver.n_iter, stop
    outcome.noise = rounding_error(solver.variables, &solver.active.sample_of[0], error_scale)
    return outcome


cdef Outcome objectives(Variables variables) noexcept nogil:
    cdef double multipliers[2]
    cdef double squared_norm = 0, objective = 0, duality_gap = 0, slope, alpha
    cdef Outcome outcome
    cdef Py_ssize_t t
    cdef int part
    multipliers[0], multipliers[1] = variables.middle[0], variables.middle[variables.n_groups - 1]
    for t in range(variables.n):
        squared_norm += variables.beta(t) * variables.product[t]
        objective += variables.beta(t) * variables.linear[t]
        for part in range(2):
            alpha = variables.alpha[part, t]
            slope = variables.product[t] + variables.linear[t] - multipliers[part]
            slope = variables.epsilon + (slope if part == POSITIVE else -slope)
            objective += variables.epsilon * alpha
            duality_gap += slope * (alpha if slope > 0 else alpha - variables.bound[part, t])
    outcome.intercept = 0.0 - (multipliers[0] + multipliers[1]) / 2
    outcome.width = (multipliers[0] - multipliers[1]) / 2
    outcome.dual_objective, outcome.duality_gap = objective + squared_norm / 2, duality_gap
    outcome.squared_norm = squared_norm
    return outcome
