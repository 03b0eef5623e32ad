"""The distances or products between all rows, computed once for every gamma and every fold."""

import numpy as np

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.matrices import FormulaMatrix, Kernel, KernelMatrix
from fastsvm._kernels.stored import Store, TableEvaluator
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor, run_tasks

# For each kernel that a table can serve, the one that computes it.
SOURCES = {
    "rbf": "rbf",
    "laplacian": "laplacian",
    "chi2": "chi2",
    "poly": "linear",
    "sigmoid": "linear",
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
        matrix = FormulaMatrix(Kernel(source, 0.0), X, balanced=False)
        self.reach = 0.0  # No distance is larger.
        if source != "linear":
            largest = float(matrix.norms.max())
            self.reach = 4 * largest if source == "rbf" else 2 * (X.shape[1] * largest) ** 0.5
            self.reach = max(self.reach, 1e-300)
            # At this gamma the kernel lies in [1/e, 1], so its logarithm loses nothing.
            matrix = FormulaMatrix(Kernel(source, 1 / self.reach), X, balanced=False)
        with single_blas_thread():
            self.sums = matrix.evaluator(False, n_threads, monitor).block(
                order, order, symmetric=True
            )
        if self.reach:

            def take_logarithm(task: int, worker: int) -> None:
                rows = self.sums[task * _ROWS_PER_TASK :][:_ROWS_PER_TASK]
                np.multiply(np.log(rows, out=rows), -self.reach, out=rows)

            run_tasks(take_logarithm, -(-len(order) // _ROWS_PER_TASK), n_threads, monitor)
            np.fill_diagonal(self.sums, 0)

    def is_accurate_for(self, gamma: float) -> bool:
        return gamma * self.reach <= _MOST_MAGNIFICATION


class TabledMatrix(KernelMatrix):
    """`formula`, read from a table. Its rows are the first of `places`, and queries may follow."""

    def __init__(self, formula: FormulaMatrix, sums: Floats, places: Indices) -> None:
        self.formula, self.sums, self.places = formula, sums, places
        self.diagonal, self.error_scale = formula.diagonal, formula.error_scale
        self.allows_float32 = formula.allows_float32

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        store = Store(self.sums, self.places)
        return TableEvaluator(
            self.formula.kernel, self.formula.samples, store, single, n_threads, monitor
        )
