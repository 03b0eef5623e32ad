"""The grid that a search uses when it is given none: powers of 4 around the data's own scale."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics.pairwise import additive_chi2_kernel, pairwise_distances
from sklearn.utils import check_array

from fastsvm._estimators.callable_kernel import count_rows, evaluate, take_rows
from fastsvm._estimators.validation import check_labels, check_weights
from fastsvm._kernels.table import Kernel
from fastsvm._search.folds import Fold
from fastsvm._train.classification import largest_nu

_SAMPLE_ROWS = 256
_C_POWERS = range(-2, 6)
_GAMMA_POWERS = range(-3, 3)
# With a product inside, a large gamma only scales or saturates the kernel.
_PRODUCT_GAMMA_POWERS = range(-2, 2)
_NU_SHARES = (0.025, 0.05, 0.1, 0.2, 0.4, 0.8)


def default_grid(estimator: Any, prefix: str, fold: Fold) -> dict[str, list[float]]:
    """For a final estimator, from the training rows that it gets in one fold."""
    params = estimator.get_params(deep=False)
    if not any(base.__module__ == "fastsvm" for base in type(estimator).__mro__):
        raise ValueError(
            f"There is no default grid for {type(estimator).__name__}, which is not one of "
            "fastsvm's estimators. Pass param_grid."
        )
    if fold.error is not None:
        raise fold.error
    kernel, grid = params.get("kernel", "linear"), {}
    spread = _spread(kernel, fold.X)
    has_gamma = isinstance(kernel, str) and kernel not in ("linear", "precomputed")
    if "C" in params:
        centre = 1.0 if has_gamma else 1 / spread
        if is_regressor(estimator):
            centre *= float(np.asarray(fold.y, dtype=np.float64).std(axis=0).mean()) or 1.0
        grid["C"] = _powers_of_four(centre, _C_POWERS)
    else:
        limit = 1.0
        if is_classifier(estimator):
            labels = check_labels(estimator, fold.y, count_rows(fold.X))[1]
            weights = check_weights(fold.fit_params.get("sample_weight"), len(labels))
            limit = largest_nu(labels, weights)
        grid["nu"] = [float(f"{share * limit:.2g}") for share in _NU_SHARES]
    if has_gamma:
        powers = _PRODUCT_GAMMA_POWERS if Kernel(kernel).term == "product" else _GAMMA_POWERS
        grid["gamma"] = _powers_of_four(1 / spread, powers)
    return {prefix + name: values for name, values in grid.items()}


def _powers_of_four(centre: float, powers: range) -> list[float]:
    return [2.0 ** (round(math.log2(centre)) + 2 * power) for power in powers]


def _spread(kernel: Any, X: Any) -> float:
    """The typical size of what gamma multiplies or, if there is no gamma, of the centred kernel."""
    n = count_rows(X)
    rows = np.unique(np.linspace(0, n - 1, _SAMPLE_ROWS).astype(np.intp))
    sample = take_rows(X.tocsr() if sp.issparse(X) else X, rows)
    if callable(kernel) or kernel == "precomputed":
        K = evaluate(kernel, sample, sample) if callable(kernel) else check_array(sample)[:, rows]
        spread = K.diagonal().mean() - K.mean()
    else:
        sample = check_array(sample, accept_sparse="csr", dtype=np.float64, input_name="X")
        if sp.issparse(sample):
            sample = sample[:, np.union1d(sample.indices, [0])].toarray()
        term = Kernel(kernel).term
        if term == "chi_squared":
            spread = -additive_chi2_kernel(sample).mean() / 2
        elif term == "absolute_difference":
            spread = pairwise_distances(sample, metric="manhattan").mean() / 2
        elif term == "product" and not Kernel(kernel).is_linear:
            spread = np.square(sample).sum(axis=1).mean()
        else:
            spread = sample.var(axis=0).sum()
    return float(spread) if 1e-150 < spread < 1e150 else 1.0


def warn_if_on_edge(
    grid: dict[str, list[float]], candidates: list[dict[str, Any]], best: int, scores: Any
) -> None:
    """An edge that scores no better than a point inside is no sign of more to gain beyond it."""
    rivals = [candidates[best]]
    if scores is not None:
        rivals += [candidates[k] for k in np.flatnonzero(scores >= scores[best])]
    edges = [
        f"{name}={candidates[best][name]:g} is the "
        f"{'smallest' if candidates[best][name] == values[0] else 'largest'} value tried"
        for name, values in grid.items()
        if candidates[best][name] in (values[0], values[-1])
        and all(rival[name] == candidates[best][name] for rival in rivals)
    ]
    if edges:
        warnings.warn(
            f"The best point is on the edge of the default grid: {', and '.join(edges)}. "
            "A param_grid that reaches further may find a better one.",
            stacklevel=4,
        )
