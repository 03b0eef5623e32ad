from typing import Any

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._runtime.threads import Monitor

class ClassBlockEvaluator(Evaluator):
    def __init__(self, blocks: Any, source: Evaluator, monitor: Monitor) -> None: ...
