"""The distances or products between all rows, computed once for every gamma and every fold."""

import numpy as np

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.matrices import FormulaMatrix, KernelMatrix, StoredMatrix
from fastsvm._kernels.stored import StoredEvaluator
from fastsvm._kernels.table import KERNELS, Kernel
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor, run_tasks

# For each kernel that a table can serve, the one that computes it.
_SOURCE_OF_TERM = {term: name for name, (term, function) in KERNELS.items() if function == "decay"}
SOURCES = {
    name: _SOURCE_OF_TERM.get(term, "linear")
    for name, (term, function) in KERNELS.items()
    if function != "identity"
}
_ROWS_PER_TASK = 256
# A stored distance is off by about eps times the largest one, and gamma magnifies that.
_MOST_MAGNIFICATION = 4e5


class Table:
    """Row i of X is at `places[i]`. Rows that share problems are best kept together in `order`."""

    def __init__(
        self, source: str, X: Matrix, order: Indices, n_threads: int, monitor: Monitor
    ) -> None:
        self.places = np.argsort(order)
        matrix = FormulaMatrix(Kernel(source, 0.0), X, balanced=False, n_threads=n_threads)
        self.reach = 0.0  # No distance is larger.
        if not matrix.kernel.is_linear:
            largest = float(matrix.norms.max())
            is_squared = matrix.kernel.term == "squared_difference"
            self.reach = 4 * largest if is_squared else 2 * (X.shape[1] * largest) ** 0.5
            self.reach = max(self.reach, 1e-300)
            # At this gamma the kernel lies in [1/e, 1], so its logarithm loses nothing.
            matrix = FormulaMatrix(
                Kernel(source, 1 / self.reach), X, balanced=False, n_threads=n_threads
            )
        self.sums = matrix.evaluator(False, n_threads, monitor).block(order, order, symmetric=True)
        if self.reach:

            def take_logarithm(task: int, worker: int) -> None:
                rows = self.sums[task * _ROWS_PER_TASK :][:_ROWS_PER_TASK]
                np.multiply(np.log(rows, out=rows), -self.reach, out=rows)

            run_tasks(take_logarithm, -(-len(order) // _ROWS_PER_TASK), n_threads, monitor)
            np.fill_diagonal(self.sums, 0)

    def is_accurate_for(self, gamma: float) -> bool:
        return gamma * self.reach <= _MOST_MAGNIFICATION

    def matrix(self, formula: FormulaMatrix, places: Indices) -> StoredMatrix:
        """`formula`, read from here. Its rows are the first of `places`, and queries may follow."""
        return StoredMatrix(self.sums, places, formula, formula.kernel)


class SideBySide(KernelMatrix):
    """`formula` at several gammas. Row r at gamma g is sample g * n + r, and a problem may use
    only the samples of one gamma."""

    def __init__(self, table: Table, formula: FormulaMatrix, gammas: Floats) -> None:
        self.sums, self.places = table.sums, np.tile(table.places, len(gammas))
        self.kernel, self.gammas = formula.kernel, gammas.repeat(len(table.places))
        self.allows_float32 = formula.allows_float32
        with np.errstate(over="ignore"):
            norms = np.outer(gammas, formula.norms).ravel()
            self.diagonal = formula.kernel._replace(gamma=1.0).diagonal(norms)
            scale = formula.kernel._replace(gamma=gammas.max()).error_scale(
                formula.norms, subtracts_norms=formula.subtracts_norms
            )
        self.error_scale = np.tile(scale, len(gammas))

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        return StoredEvaluator(
            self.sums, self.places, self.kernel, single, n_threads, monitor, self.gammas
        )
