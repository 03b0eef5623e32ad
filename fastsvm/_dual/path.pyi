from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastsvm._dual.solver import Solver
from fastsvm._dual.variables import Variables

_Floats: TypeAlias = NDArray[np.float64]

def pivoting_work(n: float, n_free: float, ratio: float) -> float: ...
def grow(variables: Variables, bound: _Floats, ratio: float, for_smo: bool) -> float: ...
def run_path(
    solver: Solver,
    error_scale: _Floats,
    problem: Any,
    scales: _Floats,
    first: int,
    start: _Floats,
    betas: _Floats,
    products: _Floats,
    outcomes: _Floats,
    tol: float,
    most_noise: float,
    most_steps: int,
) -> int: ...
