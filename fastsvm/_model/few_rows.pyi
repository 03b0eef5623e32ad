from fastsvm._kernels.samples import Samples
from fastsvm._kernels.tiles import FormulaEvaluator
from fastsvm._runtime.arrays import Floats

FEW: int

class FewRows:
    def __init__(self, tiles: FormulaEvaluator) -> None: ...
    def kernel(self, queries: Samples) -> Floats: ...
