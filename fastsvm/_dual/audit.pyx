"""Making sure that a solution found with rounded kernel values is optimal in float64.

The error of a product is taken to be at most `rate * error_scale[sample]`, with the rate measured
on a spread of rows. Every product that such an error could push past `tol` is computed again.
The steps that follow a correction are small, so the corrected products get a rate of their own.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fastsvm._runtime.buffer cimport Buffer, require, reserve
from fastsvm._kernels.evaluator cimport Evaluator
from fastsvm._dual.variables cimport Variables

cdef Py_ssize_t N_PROBES = 16
# How far the worst error may exceed the worst one among the probes.
cdef double SAFETY = 6
# Float32 is used while C times the kernel's scale is below this many times the slopes' scale.
cdef double FLOAT32_REACH = 4e3


@cython.final
cdef class Auditor:
    cdef Evaluator exact
    cdef const double[::1] error_scale
    cdef public const Py_ssize_t[::1] samples
    cdef public double rate
    cdef Buffer scratch, corrected

    def __init__(self, Evaluator exact not None, error_scale):
        self.exact, self.error_scale = exact, error_scale

    def __dealloc__(self):
        free(self.scratch.allocation)
        free(self.corrected.allocation)

    def coarsest(self, const double[::1] linear, const double[:, ::1] bound):
        """Up to how many times float32's errors the entries describe nearly the same problem, so
        that corrections converge."""
        cdef double squares = 0, bounds = 0, n_bounded = 0, low = INFINITY, high = -INFINITY
        cdef Py_ssize_t n = self.samples.shape[0], t
        for t in range(n):
            squares += self.error_scale[self.samples[t]] ** 2
            bounds += max(bound[0, t], bound[1, t])
            n_bounded += max(bound[0, t], bound[1, t]) > 0
            low, high = min(low, linear[t]), max(high, linear[t])
        return FLOAT32_REACH * (high - low or 1) / (bounds / max(n_bounded, 1) * squares / n)

    def correct(self, Variables variables not None, double tol, bint backwards, bint resumes):
        """Replace the doubtful products by exact ones. `rate` can only rise.

        `resumes` says that only solver steps have changed the products since the last call.
        """
        cdef Py_ssize_t n = variables.n, n_support = 0, n_suspects = 0, n_seen = 0, k, t
        cdef Py_ssize_t n_corrected = 0, n_corrected_seen = 0
        require(reserve(&self.scratch, n * (5 * sizeof(double) + 1)))
        require(reserve(&self.corrected, n))
        cdef unsigned char* was_exact = <unsigned char*>self.corrected.data
        cdef double rates[2]  # By `was_exact`.
        rates[0], rates[1] = self.rate, 0
        if not resumes:
            memset(was_exact, 0, n)
        cdef double* weights = <double*>self.scratch.data
        cdef double* products = weights + n
        cdef Py_ssize_t* support = <Py_ssize_t*>(weights + 2 * n)
        cdef Py_ssize_t* suspects = <Py_ssize_t*>(weights + 3 * n)
        cdef Py_ssize_t* columns = <Py_ssize_t*>(weights + 4 * n)
        cdef char* is_exact = <char*>memset(weights + 5 * n, 0, n)
        cdef double error
        with nogil:
            for k in range(n):
                t = n - 1 - k if backwards else k
                support[n_support], weights[n_support] = self.samples[t], variables.beta(t)
                n_support += variables.beta(t) != 0
                n_corrected += was_exact[t]
            for t in range(n):
                n_seen += variables.beta(t) != 0
                n_corrected_seen += was_exact[t]
                suspects[n_suspects] = t
                n_suspects += (
                    self.exact.costs.cheap_products  # All for the price of a few.
                    or t % (n // N_PROBES + 1) == 0
                    or variables.beta(t) != 0 and n_seen % (n_support // N_PROBES + 1) == 0
                    or was_exact[t] != 0 and n_corrected_seen % (n_corrected // N_PROBES + 1) == 0
                )
            while n_suspects:
                for k in range(n_suspects):
                    columns[k], products[k] = self.samples[suspects[k]], 0
                self.exact.add_product(
                    support, weights, n_support, columns, n_suspects, products, NULL
                )
                for k in range(n_suspects):
                    t = suspects[k]
                    error = fabs(products[k] - variables.product[t])
                    if self.error_scale[columns[k]] > 0:
                        error *= SAFETY / self.error_scale[columns[k]]
                        rates[0] = max(rates[0], error)
                        rates[1] = max(rates[1], error if was_exact[t] else 0)
                    variables.product[t], is_exact[t] = products[k], True
                n_suspects = 0
                for t in range(n):
                    error = rates[was_exact[t]] * self.error_scale[self.samples[t]]
                    suspects[n_suspects] = t
                    n_suspects += not is_exact[t] and could_violate(variables, t, error, tol)
        self.rate = rates[0]
        memcpy(was_exact, is_exact, n)


cdef inline bint could_violate(
    Variables variables, Py_ssize_t t, double error, double tol
) noexcept nogil:
    cdef double product = variables.product[t], middle
    cdef bint could = False
    for group in range(variables.n_groups):
        middle = (variables.low[group] + variables.high[group]) / 2
        could |= product + variables.up[group, t] - error < middle - tol / 2
        could |= product + variables.down[group, t] + error > middle + tol / 2
    return could
