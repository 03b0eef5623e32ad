from fastsvm._kernels.samples import PackedSamples
from fastsvm._kernels.tiles import FormulaEvaluator

class DirectEvaluator(FormulaEvaluator): ...

class BlasEvaluator(FormulaEvaluator):
    packed: PackedSamples | None
