from collections.abc import Callable
from typing import Any

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._runtime.threads import Monitor

class CallbackEvaluator(Evaluator):
    def __init__(self, block: Callable[[Any, Any], Any], monitor: Monitor) -> None: ...
