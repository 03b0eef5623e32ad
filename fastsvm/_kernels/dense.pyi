from fastsvm._kernels.tiles import FormulaEvaluator
from fastsvm._kernels.samples import PackedSamples

class DirectEvaluator(FormulaEvaluator): ...

class BlasEvaluator(FormulaEvaluator):
    packed: PackedSamples | None
