"""Distances from the centre of a ball, taken so that an offset in the rows costs no digits."""

import numpy as np
import scipy.sparse as sp

from fastsvm._runtime.arrays import Floats, Matrix, dense

# A coordinate of the centre that is this many radii from zero is an offset.
_OFFSET = 1e3


def squared_distances(X: Matrix, centre: Matrix, radius: float) -> Floats:
    """`centre` is a matrix of one row."""
    if not sp.issparse(X):
        differences = X - dense(centre)
        return np.einsum("ij,ij->i", differences, differences)
    centre, n = sp.csr_array(centre).sorted_indices(), X.shape[0]
    places = np.searchsorted(centre.indices, X.indices)
    is_shared = np.append(centre.indices, np.int32(-1))[places] == X.indices
    met, rows = (
        np.append(centre.data, np.float64(0))[places] * is_shared,
        np.arange(n).repeat(np.diff(X.indptr)),
    )
    total = np.asarray(np.bincount(rows, (X.data - met) ** 2, n), np.float64)
    # Add the coordinates that a row lacks. Summed apart and in one order, offsets cancel exactly.
    for side in (np.greater, np.less_equal):
        whole, part = (a**2 * side(np.abs(a), _OFFSET * radius) for a in (centre.data, met))
        total += np.append(0, whole).cumsum()[-1] - np.bincount(rows, part, n)
    return total
