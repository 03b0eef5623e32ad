from typing import Any

from fastsvm._dual.solver import Solver
from fastsvm._runtime.arrays import Floats

OUTCOME: Any

def outcome_of(solver: Solver, stop: int, error_scale: Floats) -> Any: ...
