from typing import Any

from numpy.typing import NDArray

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.samples import Samples
from fastsvm._runtime.arrays import Floats, Indices

def assign(
    evaluator: Evaluator,
    short_rows: NDArray[Any] | None,
    offsets: NDArray[Any],
    columns: Indices,
    norms: Floats,
    rounding: float,
    labels: Indices,
    gaps: Floats,
) -> bool: ...
def lower_gaps(gaps: Floats, labels: Indices, moves: Floats) -> Indices: ...
def transfer(
    samples: Samples,
    short_rows: NDArray[Any] | None,
    weights: Floats,
    labels: Indices,
    members: Indices,
    sums: Floats,
    totals: Floats,
) -> int: ...
def dense_distances(X: NDArray[Any], centres: Floats, own: Indices) -> Floats: ...
def own_products(samples: Samples, centres: Floats, own: Indices) -> Floats: ...
