from typing import Any

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._runtime.arrays import Floats, Indices

class TiledEvaluator(Evaluator):
    def __init__(self, *arguments: Any) -> None: ...
    def product(self, rows: Indices, columns: Indices, weights: Any) -> Floats: ...

class FormulaEvaluator(TiledEvaluator):
    terms: tuple[str, ...]
