from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

def vote(
    values: _Floats, n_classes: int, pair_error: _Floats, row_error: _Floats
) -> NDArray[np.intp]: ...
def class_scores(values: _Floats, n_classes: int) -> _Floats: ...
