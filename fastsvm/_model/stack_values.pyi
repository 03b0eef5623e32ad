from fastsvm._kernels.evaluator import Evaluator
from fastsvm._runtime.arrays import Floats, Indices

def stack_values(
    evaluator: Evaluator, betas: Floats, stride: int, queries: Indices, edges: Indices
) -> Floats: ...
