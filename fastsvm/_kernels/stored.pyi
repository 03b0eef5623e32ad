from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.samples import Samples
from fastsvm._runtime.threads import Monitor

class Store:
    def __init__(self, matrix: NDArray[Any], places: NDArray[np.intp] | None = None) -> None: ...

class StoredEvaluator(Evaluator):
    def __init__(self, store: Store, single: bool, n_threads: int, monitor: Monitor) -> None: ...

class TableEvaluator(Evaluator):
    def __init__(
        self,
        kernel: Any,
        samples: Samples,
        store: Store,
        single: bool,
        n_threads: int,
        monitor: Monitor,
    ) -> None: ...
