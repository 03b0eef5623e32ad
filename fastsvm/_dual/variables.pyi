from typing import Any

import numpy as np
from numpy.typing import NDArray

def feasible_point(
    problem: Any, near: NDArray[np.float64] | None = None
) -> NDArray[np.float64]: ...

class Variables:
    @property
    def alpha_array(self) -> NDArray[np.float64]: ...
    @property
    def product_array(self) -> NDArray[np.float64]: ...
