from typing import Any

from fastsvm._runtime.arrays import Floats, Indices

def fit_sigmoids(
    values: Floats, weights: Floats, copies: Floats, positive: Any, starts: Indices
) -> Floats: ...
