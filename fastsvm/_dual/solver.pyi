from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm._dual.variables import Variables
from fastsvm._kernels.evaluator import Evaluator

class Stop(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    PAUSED = 2
    HALTED = 3
    STALLED = 4
    FAILED = 5
    NOT_FINITE = 6

TRUSTED_ROUNDING: float

class Solver:
    n_iter: int
    task: int
    def __init__(self, matrix: Any, settings: Any, largest: int, monitor: Any) -> None: ...
    @property
    def variables(self) -> Variables: ...
    @property
    def gap(self) -> float: ...
    @property
    def tightening(self) -> float: ...
    def load(self, samples: NDArray[np.intp], evaluator: Evaluator) -> None: ...
    def pose(self, problem: Any, alpha: NDArray[np.float64]) -> None: ...
    def noise(self) -> float: ...
    def survey(self) -> float: ...
    def run(
        self, tol: float, max_iter: int, pause_iter: int, pause_work: float
    ) -> tuple[Stop, float]: ...
