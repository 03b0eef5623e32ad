"""The features  inverse(L) k(landmarks, x),  where L L' is the landmarks' own kernel matrix.

Their products equal the kernel wherever one row is a landmark (Williams and Seeger, 2001). The
kernel values are called raw, and the features whitened.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastsvm._kernels.gamma import OVERFLOW
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.table import Kernel
from fastsvm._linear.tiled import TiledAlgebra, by_rows, zeros
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

# A landmark is dropped if the others leave less than this share of its squared length unexplained.
_NEGLIGIBLE = 1e-10
_N_PANELS = 4

AnyKernel: TypeAlias = Kernel | Callable[[Matrix, Matrix], Floats]


class LandmarkKernel:
    """Computes k(rows, landmarks). It can be pickled, and threads can share a built-in one."""

    def __init__(self, kernel: AnyKernel, landmarks: Matrix) -> None:
        self.kernel, self.landmarks = kernel, landmarks
        self.allows_threads = isinstance(kernel, Kernel)
        if isinstance(kernel, Kernel):
            self.matrix = FormulaMatrix(kernel, landmarks, balanced=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return LandmarkKernel, (self.kernel, self.landmarks)

    def __call__(self, X: Matrix, monitor: Monitor, room: Floats | None = None) -> Floats:
        """The result may be the first rows of `room`. Some allocators, such as a Dask worker's,
        make a new block's page faults take longer than its kernel values."""
        if not isinstance(self.kernel, Kernel):
            return self.kernel(X, self.landmarks)
        evaluator = self.matrix.evaluator(False, 1, monitor, rows=self.matrix.view(X))
        n = X.shape[0]
        out = None if room is None else room[:n]
        return evaluator.block(np.arange(n), np.arange(self.landmarks.shape[0]), out=out)


class FeatureMap:
    """Keeps the landmarks that are independent, and the triangular `factor` L of their matrix."""

    def __init__(self, kernel: AnyKernel, landmarks: Matrix, algebra: TiledAlgebra) -> None:
        room = zeros(2 * landmarks.shape[:1], algebra.monitor)
        matrix = LandmarkKernel(kernel, landmarks)(landmarks, algebra.monitor, room)
        self.mean_square = float(np.vdot(matrix, matrix)) / matrix.size
        if not np.isfinite(self.mean_square):
            raise ValueError(OVERFLOW)
        kept, self.factor, unexplained = _independent_part(matrix, algebra)
        may_be_indefinite = not isinstance(kernel, Kernel) or kernel.is_indefinite
        if may_be_indefinite and not unexplained < 2 * _NEGLIGIBLE:
            # The signs of the eigenvalues are dropped, as in scikit-learn's Nystroem.
            least = _NEGLIGIBLE * self.mean_square**0.5
            kept, self.factor, _ = _independent_part(algebra.absolute(matrix, least), algebra)
        # Features are raw values times this upper triangle.
        self.whitener = algebra.triangular_inverse(self.factor).T
        self.raw = LandmarkKernel(kernel, landmarks[kept])


def _independent_part(matrix: Floats, algebra: TiledAlgebra) -> tuple[Indices, Floats, float]:
    """`pivoted_cholesky`, with each pivot taken as a share of its landmark's squared length."""
    lengths = np.sqrt(np.abs(matrix.diagonal()))
    lengths[lengths == 0] = lengths.max() or 1
    scaled = by_rows(
        matrix.shape, lambda i: matrix[i] / lengths / lengths[i, None], algebra.monitor
    )
    np.fill_diagonal(scaled, scaled.diagonal().round())  # Rounding must not pick the pivot.
    kept, factor, unexplained = algebra.pivoted_cholesky(scaled, _NEGLIGIBLE)
    if not len(kept):
        return np.arange(1), np.eye(1), unexplained
    factor *= lengths[kept, None]
    return kept, factor, unexplained


def whiten(raw: Floats, whitener: Floats) -> Floats:
    """raw @ whitener, skipping most of the zeros below the diagonal."""
    features = np.empty(raw.shape)
    width = max(-(-len(whitener) // _N_PANELS), 64)
    for first in range(0, len(whitener), width):
        stop = first + width
        np.matmul(raw[:, :stop], whitener[:stop, first:stop], out=features[:, first:stop])
    return features
