from typing import Any

from fastsvm._dual.solver import Solver

OUTCOME: Any

def outcome_of(solver: Solver, stop: int) -> Any: ...
def report(outcomes: Any) -> tuple[Any, Any]: ...
