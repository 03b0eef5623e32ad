from fastsvm._dual.problem import DualProblem, Solved
from fastsvm._dual.trainer import Trainer
from fastsvm._dual.variables import Variables
from fastsvm._runtime.arrays import Floats

def pivoting_work(n: float, n_free: float, ratio: float) -> float: ...
def grow(variables: Variables, bound: Floats, ratio: float, for_smo: bool) -> float: ...
def run_path(
    trainer: Trainer,
    problem: DualProblem,
    scales: Floats,
    first: int,
    start: Floats,
    solved: Solved,
    **limits: float,
) -> int: ...
