"""How a problem ended, as one record for compiled code and for Python."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t

from fastsvm._dual.variables cimport NEGATIVE, POSITIVE, Variables

import numpy as np

# In rounding errors. The solver takes values that are truly zero down to about a hundred of them.
cdef double NO_MARGIN = 500
cdef Outcome example
OUTCOME = np.dtype([(name, np.float64) for name in <dict>example])


def outcome_of(Solver solver not None, int stop):
    return np.void(tuple((<dict>summarise(solver, stop)).values()), OUTCOME)


def report(const Outcome[::1] outcomes):
    """The primal objectives, duality gaps, KKT violations and margins; and the steps."""
    figures, steps = np.empty((4, outcomes.shape[0])), np.empty(outcomes.shape[0], dtype=np.int64)
    cdef double[:, ::1] out = figures
    cdef int64_t[::1] n_iter = steps
    cdef int64_t most = 0
    cdef Py_ssize_t k
    for k in range(outcomes.shape[0]):
        out[0, k] = outcomes[k].duality_gap - outcomes[k].dual_objective
        out[1, k], out[2, k] = fabs(outcomes[k].duality_gap), outcomes[k].kkt_violation
        out[3, k] = 2 / sqrt(outcomes[k].squared_norm) if outcomes[k].squared_norm > 0 else INFINITY
        n_iter[k] = <int64_t>outcomes[k].n_iter
        most = max(most, n_iter[k])
    return figures, steps if most >> 31 else steps.astype(np.int32)


cdef Outcome summarise(Solver solver, int stop) noexcept nogil:
    """As of the solver's last survey."""
    cdef Outcome outcome = objectives(solver.variables)
    outcome.kkt_violation, outcome.n_iter, outcome.stop = solver.gap, solver.n_iter, stop
    outcome.scale, outcome.tolerance = solver.scale, solver.tol * solver.tightening
    outcome.noise = solver.noise()
    cdef double lean = min(NO_MARGIN * outcome.noise, solver.tol / 4)
    if solver.variables.n_groups == 2 and max(fabs(outcome.width), solver.gap) < lean:
        lean_to_heavier_class(solver.variables, lean, &outcome)
    return outcome


cdef void lean_to_heavier_class(Variables variables, double lean, Outcome* outcome) noexcept nogil:
    """With too small a nu, nu-SVC's optimum is f = 0, and rounding would choose every label."""
    cdef double excess = 0
    for t in range(variables.n):
        if variables.linear[t] != 0:  # It is nu-SVR.
            return
        excess += variables.bound[POSITIVE, t] - variables.bound[NEGATIVE, t]
    outcome.width, outcome.intercept = 0, lean if excess >= 0 else -lean


cdef Outcome objectives(Variables variables) noexcept nogil:
    cdef double multipliers[2]
    cdef double squared_norm = 0, objective = 0, duality_gap = 0, slope, alpha
    cdef Outcome outcome
    cdef Py_ssize_t t
    cdef int part
    multipliers[0] = variables.multiplier(0)
    multipliers[1] = variables.multiplier(1) if variables.n_groups == 2 else multipliers[0]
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
