import numpy as np
from numpy.typing import NDArray

from fastsvm._linear.problem import Loss, Sweep
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

N_LANES: int

class DesignMatrix:
    matrix: Matrix
    n_rows: int
    width: int
    bias: float
    mean_entries: float
    sparse: bool
    monitor: Monitor
    n_threads: int
    def __init__(
        self, matrix: Matrix, bias: float, monitor: Monitor, n_threads: int = 1
    ) -> None: ...
    def multiply(self, index: Indices, weights: Floats) -> Floats: ...
    def combine(self, index: Indices, scales: Floats) -> Floats: ...
    def squared_norms(self) -> Floats: ...
    def column_counts(self) -> NDArray[np.uint8]: ...

class Terms:
    index: Indices
    cost: Floats
    target: Floats
    residual: Floats
    centre: Floats
    alpha: Floats
    def __init__(self, index: Indices, *parts: Floats) -> None:
        """The other attributes, in the order above."""
    def take(self, positions: Indices) -> Terms: ...
    def advance(self, move: Floats, step: float) -> None: ...
    def accept(self, rows: DesignMatrix, alpha: Floats, dual_weights: Floats) -> None: ...

class Steps:
    def __init__(
        self, rows: DesignMatrix, norms: Floats, shares: NDArray[np.float32] | None = None
    ) -> None: ...
    def products(self, index: Indices) -> Floats: ...

def damped_norms(rows: DesignMatrix, index: Indices, shares: NDArray[np.float32]) -> Floats: ...

# These two are classes, of which only the `Loss` protocol is used.
def BoxLoss(*, one_sided: bool, squared: bool, epsilon: float = 0) -> Loss: ...
def SimplexLoss() -> Loss: ...
def inner(a: Floats, b: Floats) -> float: ...
def extrapolate(values: Floats, previous: Floats, momentum: float) -> None: ...
def shuffle(order: Indices, seed: int) -> None: ...
def score_rows(rows: DesignMatrix, weights: Floats, intercept: Floats) -> Floats | None: ...
def best_columns(scores: Floats) -> Indices: ...
def sweep_lanes(
    rows: DesignMatrix,
    loss: Loss,
    order: Indices,
    target: Floats,
    cost: Floats,
    alpha: Floats,
    weights: NDArray[np.float32],
    relaxation: float,
) -> list[Sweep]: ...
def add_to_gram(
    rows: DesignMatrix, index: Indices, cost: Floats, sign: float, gram: Floats
) -> None: ...
def gram_diagonal(rows: DesignMatrix, index: Indices, cost: Floats) -> Floats: ...
def gram_product(
    rows: DesignMatrix,
    index: Indices,
    cost: Floats,
    faces: NDArray[np.bool_] | None,
    vector: Floats,
) -> Floats: ...
def descend_on_gram(
    hessian: Floats, weights: Floats, gradient: Floats, tolerance: float, max_sweeps: int
) -> bool: ...
def descend_on_columns(
    columns: DesignMatrix,
    features: Indices,
    row_curvature: Floats,
    weights: Floats,
    gradient: Floats,
    *,
    tolerance: float,
    max_sweeps: int,
    seed: int,
) -> int: ...
