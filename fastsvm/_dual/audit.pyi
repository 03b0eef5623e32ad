import numpy as np
from numpy.typing import NDArray

from fastsvm._dual.variables import Variables
from fastsvm._kernels.evaluator import Evaluator

class Auditor:
    samples: NDArray[np.intp]
    rate: float
    def __init__(self, exact: Evaluator, error_scale: NDArray[np.float64]) -> None: ...
    def coarsest(self, linear: NDArray[np.float64], bound: NDArray[np.float64]) -> float: ...
    def correct(self, variables: Variables, tol: float, backwards: bool, resumes: bool) -> None: ...
