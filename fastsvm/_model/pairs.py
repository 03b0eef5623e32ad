"""How a classifier's coefficients are laid out, which is as in LIBSVM.

Pairs of classes run (0, 1), (0, 2) ... (1, 2) ..., and a pair's first class is the positive one. In
`dual_coef`, a support vector of class c has one entry for each other class o: in row o if o < c,
and otherwise in row o - 1.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm._runtime.arrays import Floats, Indices

# Five million pairs, whose records alone take gigabytes.
MAX_CLASSES = 3200


def pair_index(first: Indices, second: Indices, n_classes: int) -> Indices:
    """The position of the pair of two different classes, given in either order."""
    i, j = np.minimum(first, second), np.maximum(first, second)
    return i * (2 * n_classes - i - 3) // 2 + j - 1


def output_weights(dual_coef: Floats, n_support: Indices) -> Any:
    """`dual_coef` as CSR, with a row for each support vector and a column for each output."""
    if (k := len(n_support)) == 1:
        return sp.csr_array(dual_coef.T)
    vectors, rows = np.nonzero(dual_coef.T)
    own = np.repeat(np.arange(k), n_support)[vectors]
    starts = np.searchsorted(vectors, np.arange(dual_coef.shape[1] + 1))
    return sp.csr_array(
        (dual_coef[rows, vectors], pair_index(own, rows + (rows >= own), k), starts),
        shape=(dual_coef.shape[1], k * (k - 1) // 2),
    )


def reordered_pairs(order: Indices) -> tuple[Indices, Floats]:
    """If class i is the old class order[i]: each pair's old position, and -1 if it turned round."""
    first, second = (order[side] for side in np.triu_indices(len(order), 1))
    return pair_index(first, second, len(order)), np.where(first < second, 1.0, -1.0)
