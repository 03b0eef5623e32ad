"""Running the solver on many small problems without returning to Python between them."""

from libc.float cimport DBL_EPSILON
from libc.string cimport memcpy, memset

from fastsvm._dual.outcome cimport Outcome, summarise
from fastsvm._dual.solver cimport CONVERGED, Solver
from fastsvm._dual.variables cimport Variables, make_feasible

import numpy as np

from fastsvm._dual.solver import TRUSTED_ROUNDING


def run_batch(
    trainer, problem, const Py_ssize_t[::1] samples, const Py_ssize_t[::1] starts,
    double[:, ::1] alpha, solved, *, double tol, double max_work, double entry_error,
):
    """Optimise each problem on samples[starts[k]:starts[k + 1]], from the feasible point
    closest to `alpha`, and fill in `solved`. Return those that are left for the trainer.

    Entries are float64, or else float32 and within `entry_error` times their scales of the truth.
    A solution is then kept only if it meets `tol` with every entry at its worst.
    """
    cdef Solver solver = trainer.solver
    cdef double[::1] beta = solved.betas[0], product = solved.products[0]
    cdef Outcome[::1] outcomes = solved.outcomes[0]
    cdef Py_ssize_t max_iter = trainer.settings.max_iter, t
    cdef Py_ssize_t n_problems = starts.shape[0] - 1, largest = 0, first, n, size, k, part
    cdef const double[::1] all_linear = problem.linear
    cdef const double[:, ::1] all_bounds = problem.bound, totals = problem.totals
    cdef double sums[2]
    cdef int stop
    for k in range(n_problems):
        largest = max(largest, starts[k + 1] - starts[k])

    # The solver reads each problem from these arrays, of which it uses the first `n` entries.
    current = problem._replace(linear=np.zeros(largest), bound=np.zeros((2, largest)))
    cdef double[::1] linear = current.linear
    cdef double[:, ::1] bound = current.bound
    cdef Py_ssize_t[::1] rows = np.zeros(largest, dtype=np.intp)
    solver.load(rows, trainer.fast if entry_error else trainer.exact)
    cdef Variables variables = solver.variables
    variables.pose(current)
    with nogil:
        for k in range(n_problems):
            first = starts[k]
            variables.n = n = starts[k + 1] - first
            size = n * sizeof(double)
            memcpy(&rows[0], &samples[first], n * sizeof(Py_ssize_t))
            memcpy(&linear[0], &all_linear[first], size)
            memset(&variables.product[0], 0, size)
            for part in range(2):
                memcpy(&bound[part, 0], &all_bounds[part, first], size)
                memset(&variables.alpha[part, 0], 0, size)
                sums[part] = 0 if totals is None else totals[part, k]
            make_feasible(
                &alpha[0, first], &alpha[1, first], &bound[0, 0], &bound[1, 0], n,
                NULL if totals is None else sums,
            )
            solver.active.restart()
            solver.move_to(&alpha[0, first], &alpha[1, first])
            solver.n_iter = 0
            stop = solver.run_rounds(tol, max_iter, 0, max_work)

            memcpy(&product[first], &variables.product[0], size)
            for t in range(n):
                beta[first + t] = variables.beta(t)
            outcomes[k] = summarise(solver, stop)
    cdef double worst = 2 * entry_error / DBL_EPSILON  # A gap is between two products.
    cdef double most_noise = TRUSTED_ROUNDING * solver.tol
    return [
        k for k in range(n_problems)
        if outcomes[k].stop != <int>CONVERGED or outcomes[k].noise > most_noise
        or outcomes[k].kkt_violation + worst * outcomes[k].noise > outcomes[k].tolerance
    ]
