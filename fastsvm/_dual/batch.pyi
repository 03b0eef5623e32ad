from fastsvm._dual.problem import DualProblem, Solved
from fastsvm._dual.trainer import Trainer
from fastsvm._runtime.arrays import Floats, Indices

def run_batch(
    trainer: Trainer,
    problem: DualProblem,
    samples: Indices,
    starts: Indices,
    near: Floats,
    solved: Solved,
    *,
    tol: float,
    max_work: float,
    entry_error: float,
) -> list[int]: ...
