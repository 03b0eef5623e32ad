from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastsvm._kernels.samples import Samples
from fastsvm._runtime.threads import Monitor

_Indices: TypeAlias = NDArray[np.intp]

class Evaluator:
    @property
    def entry_cost(self) -> float: ...
    def block(
        self,
        rows: _Indices,
        columns: _Indices,
        symmetric: bool = False,
        out: NDArray[Any] | None = None,
    ) -> NDArray[Any]: ...
    def product(self, rows: _Indices, columns: _Indices, weights: Any) -> NDArray[np.float64]: ...

class FormulaEvaluator(Evaluator):
    def __init__(
        self,
        kernel: Any,
        rows: Samples,
        columns: Samples,
        single: bool,
        n_threads: int,
        monitor: Monitor,
    ) -> None: ...
