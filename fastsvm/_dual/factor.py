"""A low-rank factor of a kernel matrix, by Cholesky with pivoting (Fine and Scheinberg, 2001)."""

import numpy as np

from fastsvm._kernels.evaluator import Evaluator
from fastsvm._runtime.arrays import Floats, Indices


def pivoted_cholesky(
    evaluator: Evaluator, samples: Indices, diagonal: Floats, most: int, *, rough: bool = False
) -> Floats | None:
    """F with F F' = K to within rounding, or None if that takes more than `most` columns.

    With `rough`, any F that it has found by then, and also for an indefinite K.
    """
    columns = np.empty((most, len(samples)))
    residual = diagonal.copy()
    noise = 1e-14 * np.abs(diagonal)
    for rank in range(most + 1):
        pivot = int(np.argmax(np.where(residual > noise, residual, -np.inf)))
        if residual[pivot] <= noise[pivot]:
            # A clearly negative residual shows that K is indefinite, and has no factor.
            is_good = rough or residual.min() >= -1e6 * noise.max()
            return columns[:rank].T if rank and is_good else None
        if rank < most:
            row = evaluator.block(samples[pivot : pivot + 1], samples)[0]
            columns[rank] = (row - columns[:rank, pivot] @ columns[:rank]) / residual[pivot] ** 0.5
            residual -= columns[rank] ** 2
            residual[pivot] = 0
    return columns.T if rough else None
