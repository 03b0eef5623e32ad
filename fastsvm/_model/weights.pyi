from typing import Any

import numpy as np
from numpy.typing import NDArray

class OutputWeights:
    def __init__(self, weights: Any, columns: NDArray[Any] | None = None) -> None: ...
    def apply(self, kernel: NDArray[Any], n_threads: int) -> NDArray[np.float64]: ...
