from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

def class_scores(values: _Floats, n_classes: int) -> _Floats: ...
