"""Fitting a linear kernel to columns so large that float64 cannot sum their weights.

A column of timestamps needs a weight near 1e-10, as a sum of terms near 1e10. But such a weight
adds next to nothing to norm(w), and still adds next to nothing once the column is scaled down to
a size that float64 can handle. So the fit is repeated on scaled columns, and counts as converged
if the extra norm is under tol. The model's vectors carry the scale, and give w in the old units.
"""

import math
from collections.abc import Callable, Iterator
from operator import itemgetter

import numpy as np
import scipy.sparse as sp

from fastsvm._dual.fallback import NEAR
from fastsvm._dual.solver import TRUSTED_ROUNDING, Stop
from fastsvm._dual.trainer import MAX_RANK, UnboundedError
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._model.model import KernelModel
from fastsvm._runtime.arrays import Floats, Matrix
from fastsvm._train.task import Task

_EPS = float(np.finfo(np.float64).eps)
# A column's size is its root mean square, but a few wild rows may lift it only this far above the
# median size of its entries.
_MOST_TAIL = 30
# The extra norm grows as rounding errors shrink, so those are not taken under this share of y.
_LEAST_ROUNDING = 1e-10
# Without a C to go by, limits this far apart are tried.
_LIMIT_STEP = 1e3
# Wide rows leave SMO alone with the problem. It copes with columns of this size, at C = 1.
_SMO_LIMIT = 30
_SAMPLE_ROWS = 1000


def _sample(X: Matrix) -> Matrix:
    return X[:: X.shape[0] // _SAMPLE_ROWS + 1]


def centred(X: Matrix) -> tuple[Matrix, Floats]:
    """X less the rough median of each column, and those. Columns with gaps stay sparse."""
    sample = _sample(X)
    if not sp.issparse(X):
        centre = np.median(sample, axis=0).astype(np.float64)
        return X - centre, centre
    X, centre = sp.csr_array(X, dtype=np.float64, copy=True), np.zeros(X.shape[1])
    full = np.flatnonzero(np.bincount(X.indices) == X.shape[0])
    centre[full] = np.median(sample[:, full].toarray(), axis=0)
    X.data -= centre[X.indices]
    return X, centre


def refit(
    matrix: FormulaMatrix,
    task: Task,
    tol: float,
    models: list[KernelModel] | None,
    fit: Callable[[FormulaMatrix], list[KernelModel]],
) -> list[KernelModel] | None:
    """Replace those of `models` that stalled. It is None if no hard margin was found."""
    X, centre = centred(matrix.X)
    sizes = _column_sizes(X)
    best = [(_rank(model, model, task), model) for model in models or ()]
    for limit in _limits(task, tol, sizes):
        scales = limit / np.maximum(sizes, limit)
        if scales.min() == 1 and (matrix.centre is not None or not centre.any()):
            continue
        scaled = _times(X, scales)
        try:
            found = fit(FormulaMatrix(matrix.kernel, scaled, balanced=False))
        except UnboundedError:
            continue
        ranked = []
        for solved, C in zip(found, task.Cs, strict=True):
            model = _in_old_units(solved, matrix, scaled, scales, centre, task, tol, C)
            ranked.append((_rank(model, solved, task), model))
        best = [min(pair, key=itemgetter(0)) for pair in zip(best or ranked, ranked, strict=True)]
        models = [model for _, model in best]
        if not any(worst_stop(model) for model in models):
            break
    return models


def worst_stop(model: KernelModel) -> float:
    return float(model.outcomes["stop"].max())


def _rank(model: KernelModel, solved: KernelModel, task: Task) -> tuple[float, ...]:
    """Of two fits that both failed, the one with a lower objective is better.

    Without a C, a pair that a huge column separates has an objective that drowns the others'. A fit
    that was `solved` in its own units then comes first, since all its pairs are sound models.
    """
    if worst_stop(model) < Stop.FAILED:
        return (worst_stop(model),)
    objective = model.outcomes["duality_gap"] - model.outcomes["dual_objective"]
    return worst_stop(model), worst_stop(solved) if _lacks_C(task) else 0, float(objective.sum())


def _column_sizes(X: Matrix) -> Floats:
    columns = sp.csc_array(X if sp.issparse(X) else _sample(X))
    columns.eliminate_zeros()
    entries, counts = np.abs(columns.data), np.diff(columns.indptr)
    column_of, used = np.arange(X.shape[1]).repeat(counts), counts > 0
    medians = entries[np.lexsort((entries, column_of))][(columns.indptr[:-1] + counts // 2)[used]]
    sizes = np.sqrt(np.bincount(column_of, entries**2, X.shape[1]) / np.maximum(counts, 1))
    sizes[used] = np.minimum(sizes[used], _MOST_TAIL * medians)
    return sizes


def _lacks_C(task: Task) -> bool:
    """Whether the margin alone matters, as in nu-SVC and with C=inf."""
    return math.isinf(task.Cs[-1]) or (task.machine != "regressor" and task.nu is not None)


def _limits(task: Task, tol: float, sizes: Floats) -> Iterator[float]:
    """Sizes to scale the larger columns down to, in the order in which they are worth trying."""
    if _lacks_C(task):
        limit, smallest = sizes.max(), sizes.min(where=sizes > 0, initial=math.inf)
        while (limit := limit / _LIMIT_STEP) > _LIMIT_STEP**0.5 * smallest:
            yield limit
        yield sizes.max() or 1.0  # Centring alone.
        return
    spread = float(task.targets.std(axis=1).max()) if task.machine == "regressor" else 1.0
    spread = spread or 1.0
    rounding = max(TRUSTED_ROUNDING * tol * min(spread, 1), _LEAST_ROUNDING * spread)
    # A product's rounding error is about eps * sum(alpha) * norm(x)^2.
    squared_norm = rounding / (_EPS * task.Cs[-1] * task.weights.sum())
    limit = math.sqrt(squared_norm / max(np.count_nonzero(sizes**2 > squared_norm), 1))
    if np.count_nonzero(sizes) > MAX_RANK:
        yield min(limit, _SMO_LIMIT * math.sqrt(spread / task.Cs[0] / task.weights.mean()))
    yield limit


def _times(X: Matrix, scales: Floats) -> Matrix:
    if not sp.issparse(X):
        return X * scales
    return sp.csr_array((X.data * scales[X.indices], X.indices, X.indptr), X.shape)


def _in_old_units(
    model: KernelModel,
    matrix: FormulaMatrix,
    scaled: Matrix,
    scales: Floats,
    centre: Floats,
    task: Task,
    tol: float,
    C: float,
) -> KernelModel:
    vectors = _times(scaled[model.support], scales)
    coef = model._replace(kernel=matrix.kernel, vectors=vectors).compiled().coef()
    squares = sp.csr_array(coef).power(2)
    outcomes, extra = model.outcomes.copy(), squares @ (scales**-2 - 1) / 2
    outcomes["squared_norm"] = squares @ np.ones_like(scales)
    if _lacks_C(task):
        share = extra / np.maximum(outcomes["squared_norm"], 1e-300)
        extra = extra / (1 if model.factors is None else model.factors**2)
    else:  # Beside the objective, or the cost of one row's error where that is more.
        objective = outcomes["duality_gap"] - outcomes["dual_objective"]
        share = extra / (objective + C * task.weights.mean() * outcomes["scale"] + 1e-300)
    outcomes["dual_objective"] += extra
    stops = np.where(share > NEAR, Stop.FAILED, Stop.STALLED)
    for field, value in (("stop", stops), ("kkt_violation", share / tol * outcomes["tolerance"])):
        outcomes[field] = np.maximum(outcomes[field], np.where(share > tol, value, 0))
    if matrix.used_columns is not None:
        entries = vectors.data, matrix.used_columns[vectors.indices // 2], vectors.indptr
        vectors = sp.csr_array(entries, (vectors.shape[0], matrix.n_features))
    intercept = model.intercept - coef @ centre
    return model._replace(vectors=vectors, intercept=intercept, outcomes=outcomes)
