from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm._dual.solver import Solver
from fastsvm._kernels.evaluator import Evaluator

def run_batch(
    solver: Solver,
    evaluator: Evaluator,
    error_scale: NDArray[np.float64],
    samples: NDArray[np.intp],
    starts: NDArray[np.intp],
    problem: Any,
    alpha: NDArray[np.float64],
    product: NDArray[np.float64],
    outcomes: NDArray[np.float64],
    tol: float,
    max_iter: int,
    max_work: float,
) -> None: ...
