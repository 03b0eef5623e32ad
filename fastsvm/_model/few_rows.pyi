import numpy as np
from numpy.typing import NDArray

from fastsvm._kernels.samples import Samples
from fastsvm._kernels.tiles import FormulaEvaluator
from fastsvm._model.weights import OutputWeights

FEW: int

class FewRows:
    def __init__(self, evaluator: FormulaEvaluator, weights: OutputWeights) -> None: ...
    def values(self, queries: Samples) -> NDArray[np.float64]: ...
