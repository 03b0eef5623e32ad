"""The decision values of all the machines on a path, from one pass over the kernel values."""

from collections.abc import Callable

import numpy as np

from fastsvm._model.model import KernelModel
from fastsvm._model.pairs import pair_index
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.blas import single_blas_thread

_BLOCK_ROWS, _BLOCK_COLUMNS = 1024, 512


def path_values(
    models: list[KernelModel], block: Callable[[Indices, Indices], Floats], n_queries: int
) -> Floats:
    """values[step, output, query], with the intercept. `block(rows, queries)` gives part of K."""
    support, n_support = models[0].support, models[0].n_support  # They are all the same.
    dual_coef = np.array([model.dual_coef for model in models])
    values = np.repeat([model.intercept[:, None] for model in models], n_queries, axis=2)
    n_steps, n_places, _ = dual_coef.shape
    n_classes, ends = len(n_support), n_support.cumsum()
    with single_blas_thread():
        for own, end in enumerate(ends):
            outputs = np.arange(n_places)
            if n_classes > 1:
                outputs = pair_index(np.array(own), outputs + (outputs >= own), n_classes)
            for first in range(end - n_support[own], end, _BLOCK_ROWS):
                span = slice(first, min(first + _BLOCK_ROWS, end))
                weights = dual_coef[:, :, span].reshape(n_steps * n_places, -1)
                for query in range(0, n_queries, _BLOCK_COLUMNS):
                    stop = min(query + _BLOCK_COLUMNS, n_queries)
                    sums = weights @ block(support[span], np.arange(query, stop))
                    values[:, outputs, query:stop] += sums.reshape(n_steps, n_places, -1)
    return values
