"""Solving one problem for increasing values of C, each from the last one's solution."""

from libc.math cimport INFINITY, log

from fastsvm._dual.outcome cimport Outcome, summarise
from fastsvm._dual.pivoting cimport Pivoter
from fastsvm._dual.solver cimport CONVERGED, PAUSED, Solver
from fastsvm._dual.variables cimport Variables

import numpy as np

# Pivoting is given up once it has taken this many times as long as expected, and some cycles.
cdef double PATIENCE = 30, LEAST_PATIENCE = 1e7
# With more free variables than this, SMO gets another chance at each C, and takes over if their
# number has tripled.
cdef Py_ssize_t MANY_FREE = 350


cpdef double pivoting_work(double n, double n_free, double ratio) noexcept nogil:
    """Cycles that pivoting spends on its factor when C grows by `ratio`, as measured."""
    return 0.11 * min(log(ratio) + 0.1, 2) * n * n_free * n_free * (1 + n_free / 500)


cpdef double grow(
    Variables variables, const double[:, ::1] bound, double ratio, bint for_smo
) noexcept nogil:
    """Scale a solution to start a problem whose bounds are `ratio` times as wide, and return the
    factor. It is 0 if no variable is at its bound, so that the solution stands as it is."""
    cdef bint is_held = variables.n_groups == 2  # The totals grow too.
    cdef double curvature = 0, slope = 0, factor = ratio, alpha
    cdef Py_ssize_t t
    cdef int part
    for t in range(variables.n):
        curvature += variables.beta(t) * variables.product[t]
        slope += variables.beta(t) * variables.linear[t]
        for part in range(2):
            is_held |= 0 < variables.bound[part, t] <= variables.alpha[part, t]
            slope += variables.epsilon * variables.alpha[part, t]
    if not is_held:
        return 0
    # Pivoting wants the same variables at their bounds, and SMO the lowest objective.
    if for_smo and variables.n_groups == 1 and not -slope >= 0.99 * ratio * curvature:
        factor = max(-slope / curvature, 1) if curvature > 0 else 1
    for t in range(variables.n):
        variables.product[t] *= factor
        for part in range(2):
            alpha = variables.alpha[part, t]
            is_held = factor == ratio and alpha == variables.bound[part, t]
            alpha = bound[part, t] if is_held else min(factor * alpha, bound[part, t])
            variables.alpha[part, t] = alpha
    return factor


def run_path(
    trainer, problem, const double[::1] scales, Py_ssize_t first, start, solved, *, double tol,
    double most_noise, Py_ssize_t most_steps,
):
    """Solve `problem`, with its bounds times each of scales[first:], on a freshly loaded solver
    with a float64 evaluator. `start` is the alpha for scales[first - 1], or zero.

    Fills in a row of `solved` for each. Returns the index of the first scale that is left unsolved,
    with the solver at a feasible point for it. That happens if a product's rounding error passes
    `most_noise`, or if pivoting fails and `most_steps` of SMO do not make up for it.
    """
    cdef Solver solver = trainer.solver
    cdef double[:, ::1] betas = solved.betas, products = solved.products
    cdef Outcome[:, ::1] outcomes = solved.outcomes
    cdef Variables variables = solver.variables
    cdef const double[:, ::1] unit_bound = problem.bound
    current = problem._replace(bound=scales[max(first - 1, 0)] * problem.bound)
    cdef double[:, ::1] bound = current.bound, scratch = np.empty_like(current.bound)
    cdef const Py_ssize_t* samples = &solver.active.sample_of[0]
    cdef Py_ssize_t n = variables.n, step = first, n_iter, t
    cdef double largest = 0, ratio = 4, noise, factor, work
    cdef bint pivots = first > 0, has_failed = False
    cdef int stop, part
    for t in range(n):
        largest = max(largest, solver.block.diagonal[samples[t]])
    cdef Pivoter pivoter = Pivoter(solver.active, largest)
    solver.pose(current, start)
    solver.survey()
    noise = solver.noise()
    with nogil:
        for step in range(first, scales.shape[0]):
            if step:
                ratio = scales[step] / scales[step - 1]
                pivots &= variables.n_free <= MANY_FREE
                pivots |= not has_failed and pivoting_work(n, variables.n_free, ratio) < n * n / 2
                for part in range(2):
                    for t in range(n):
                        scratch[part, t] = scales[step] * unit_bound[part, t]
                # Scaling magnifies the products' errors, which stay when alpha shrinks again.
                factor = grow(variables, scratch, ratio, not pivots or ratio * noise > most_noise)
                noise *= max(factor, 1)
                bound[:, :] = scratch
                solver.move_to(&variables.alpha[0, 0], &variables.alpha[1, 0])
            solver.n_iter = 0
            if not (pivots or has_failed):
                pivoter.forget()
                pivots = smo_is_slower(solver, tol, ratio, n * n * (1 if step else 8))
            if pivots:
                work = pivoting_work(n, variables.n_free, 8) + 10.0 * n * n
                variables.survey(&solver.active.order[0], n)
                solver.measure_scale()
                pivots = pivoter.run(
                    tol * solver.tightening, LEAST_PATIENCE + PATIENCE * work,
                    max(MANY_FREE, 3 * variables.n_free),
                )
                has_failed = not pivots
                solver.n_iter += pivoter.n_pivots
            n_iter = solver.n_iter
            stop = solver.run_rounds(tol, n_iter + most_steps, 0, INFINITY)
            if solver.n_iter > n_iter or variables.n_free == 0:  # It has stepped, or snapped.
                pivoter.forget()
            noise = max(noise, solver.noise())
            if stop != CONVERGED or noise > most_noise:
                break
            outcomes[step, 0] = summarise(solver, stop)
            for t in range(n):
                betas[step, t], products[step, t] = variables.beta(t), variables.product[t]
        else:
            step = scales.shape[0]
    return step


cdef int smo_is_slower(Solver solver, double tol, double ratio, double least) except -1 nogil:
    """Run SMO until it ends, or has taken longer than pivoting would from where it is."""
    cdef double spent = 0, allowed
    while True:
        allowed = least + 1.5 * pivoting_work(solver.variables.n, solver.variables.n_free, ratio)
        if spent >= 0.8 * allowed:
            return True
        if solver.run_rounds(tol, <Py_ssize_t>1 << 30, 0, allowed - spent) != PAUSED:
            return False
        spent += solver.work()
