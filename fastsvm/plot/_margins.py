"""Fitted SVMs over their data: boundaries, margins, tubes and the rows that hold them in place."""

from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.utils import check_scalar

from fastsvm._runtime.arrays import Floats
from fastsvm.plot._inputs import Model, like, read_labels, read_points, span
from fastsvm.plot._style import Entry, axes, colour, label_axes, legend, marker_scale, scatter_group

_BOUNDARY: dict[str, Any] = {"color": "black", "linestyle": "solid", "linewidth": 1.3}
_MARGIN: dict[str, Any] = {"color": "0.3", "linestyle": "dashed", "linewidth": 0.9}


def decision_boundary(
    model: Any, X: Any, y: Any = None, *, resolution: int = 400, ax: Axes | None = None
) -> Axes:
    """Draw a classifier's regions, boundary and margins, or a novelty detector's boundary.

    Support vectors are ringed, and rows on the wrong side of their margin are crossed. With more
    than two classes, each class's margin encloses the points that clear every opposing class.

    Parameters
    ----------
    model : fitted classifier or novelty detector
    X : array-like or data frame of shape (n_samples, 2)
        The rows to show. Support vectors are ringed only if these are the training rows.
    y : array-like of shape (n_samples,)
        Their classes. A novelty detector needs none.
    resolution : int
        The model is evaluated on a grid with this many points a side.
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    fitted = Model(model)
    svm = fitted.last
    if not (is_classifier(svm) or is_outlier_detector(svm)):
        raise TypeError(
            f"{type(svm).__name__} is not a classifier or a novelty detector. For a regressor, "
            "use epsilon_tube."
        )
    points, names = read_points(X, 2)
    mesh = np.meshgrid(*(span(column, resolution) for column in points.T))
    rows = fitted.transform(X)
    grid = fitted.transform(like(X, np.column_stack([side.ravel() for side in mesh])))

    if is_classifier(svm):
        own = _class_indices(svm, read_labels(y, points))
        slack = 1 - _clearances(fitted, rows)[own, np.arange(len(own))]
        clearances = _clearances(fitted, grid)
        regions = _class_indices(svm, svm.predict(grid))
        ax = axes(ax)
        shades = ListedColormap([colour(k) for k in range(len(svm.classes_))])
        ax.pcolormesh(
            *mesh,
            regions.reshape(mesh[0].shape),
            cmap=shades,
            vmin=-0.5,
            vmax=shades.N - 0.5,
            alpha=0.15,
            rasterized=True,
        )
        entries = [
            scatter_group(ax, points, own == k, k, name) for k, name in enumerate(svm.classes_)
        ]
        # With more classes the boundary is where the vote changes, which no one value marks.
        borders = clearances[:1] if shades.N == 2 else [(regions == k) - 0.5 for k in set(regions)]
        entries += _zero_lines(ax, mesh, borders, _BOUNDARY, "boundary")
        entries += _zero_lines(ax, mesh, clearances - 1, _MARGIN, "margin")
        entries += _mark_rows(ax, points, fitted, rows, slack, "margin violator")
    else:
        values = svm.decision_function(grid)
        ax = axes(ax)
        ax.contourf(*mesh, values.reshape(mesh[0].shape), [0, np.inf], colors=colour(0), alpha=0.15)
        entries = [scatter_group(ax, points, ..., 0, "row")]
        entries += _zero_lines(ax, mesh, [values], _BOUNDARY, "boundary")
        entries += _mark_rows(ax, points, fitted, rows, -svm.decision_function(rows), "outlier")
    label_axes(ax, names)
    legend(ax, entries)
    return ax


def epsilon_tube(
    model: Any,
    X: Any,
    y: Any,
    *,
    epsilon: float | None = None,
    resolution: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's curve and the tube inside which errors cost nothing.

    Parameters
    ----------
    model : fitted support vector regressor of one target
    X : array-like or data frame of shape (n_samples, 1)
        The rows to show. Support vectors are ringed only if these are the training rows.
    y : array-like of shape (n_samples,)
    epsilon : float, optional
        The tube's half-width, by default the model's. LIBSVM's model files do not record it, so
        for those give the ``-p`` of the training.
    resolution : int
        The number of points on the curve.
    ax : Axes, optional

    Returns
    -------
    ax : Axes
    """
    fitted = Model(model)
    svm = fitted.last
    if not is_regressor(svm):
        raise TypeError(f"{type(svm).__name__} is not a regressor. Use decision_boundary.")
    epsilon = _own_epsilon(svm) if epsilon is None else epsilon
    if np.size(svm.intercept_) > 1:
        raise ValueError("epsilon_tube draws one target; fit a model to one column of y.")
    check_scalar(epsilon, "epsilon", Real, min_val=0)
    inputs, names = read_points(X, 1)
    targets = read_labels(y, inputs).astype(np.float64)
    points, rows = np.column_stack([inputs, targets]), fitted.transform(X)
    grid = span(inputs, resolution)
    curve = svm.predict(fitted.transform(like(X, grid[:, None])))

    ax = axes(ax)
    tube = ax.fill_between(grid, curve - epsilon, curve + epsilon, color=colour(1), alpha=0.3, lw=0)
    entries = [
        scatter_group(ax, points, ..., 0, "row"),
        (ax.plot(grid, curve, zorder=4, **_BOUNDARY)[0], "prediction"),
        (tube, f"tube, ε = {epsilon:.3g}"),
    ]
    slack = np.abs(targets - svm.predict(rows)) - epsilon
    entries += _mark_rows(ax, points, fitted, rows, slack, "outside the tube")
    target_name = getattr(y, "name", None)
    label_axes(ax, [*names, "y" if target_name is None else str(target_name)])
    legend(ax, entries)
    return ax


def _own_epsilon(svm: Any) -> Any:
    epsilon = getattr(svm, "epsilon_", svm.get_params().get("epsilon"))
    # A model from a LIBSVM file has only the parameter's default.
    if epsilon is None or (hasattr(svm, "support_") and not hasattr(svm, "shape_fit_")):
        raise ValueError(
            f"This {type(svm).__name__} does not record its epsilon. Pass epsilon=, which for a "
            "LIBSVM model is the -p of its training."
        )
    return epsilon


def _class_indices(svm: Any, labels: Any) -> Any:
    if not np.isin(labels, svm.classes_).all():
        raise ValueError(f"y has labels that are not among the model's classes, {svm.classes_}.")
    return np.searchsorted(svm.classes_, labels)


def _clearances(fitted: Model, rows: Any) -> Floats:
    """For each class and row, the least value in that class's favour. Its margin is at 1."""
    svm = fitted.last
    values: Floats = fitted.by_pairs.decision_function(rows).T
    n_classes = len(svm.classes_)
    if n_classes == 2:
        return np.array([-values, values])
    if hasattr(svm, "decision_function_shape"):
        least = np.full((n_classes, values.shape[1]), np.inf)
        for pair, (first, second) in zip(values, combinations(range(n_classes), 2), strict=True):
            least[first] = np.minimum(least[first], pair)
            least[second] = np.minimum(least[second], -pair)
        return least
    runner_up, best = np.sort(values, axis=0)[-2:]
    rival = np.where(values == best, runner_up, best)
    if getattr(svm, "multi_class", None) == "crammer_singer":
        return values - rival
    return np.minimum(values, -rival)


def _zero_lines(ax: Axes, mesh: Any, fields: Any, style: dict[str, Any], name: str) -> list[Entry]:
    crossing = [field for field in fields if field.min() < 0 < field.max()]
    plural = {f"{key}s": value for key, value in style.items()}
    for field in crossing:
        ax.contour(*mesh, field.reshape(mesh[0].shape), [0], zorder=4, **plural)
    return [(Line2D([], [], **style), name)] if crossing else []


def _mark_rows(
    ax: Axes, points: Floats, fitted: Model, rows: Any, slack: Floats, violator: str
) -> list[Entry]:
    """Ring the support vectors, and cross the rows whose slack is more than the solver's error."""
    svm = fitted.last
    error = 1.1 * svm.tol
    if is_outlier_detector(svm):
        error = 0  # As in `predict`.
    elif is_classifier(svm) and "nu" in svm.get_params():
        error *= 10  # NuSVC rescales each pair's values, errors and all, after applying tol.
    if hasattr(svm, "support_"):
        ringed, name = fitted.is_support(rows), "support vector"
    else:  # A linear machine lists no support vectors, and its tol is not in units of slack.
        error = 1e-3
        ringed, name = (
            slack >= -error,
            f"on or past the {'tube' if is_regressor(svm) else 'margin'}",
        )
    scale = marker_scale(points)
    marks: list[tuple[Any, str, dict[str, Any]]] = [
        (ringed, name, {"s": 80 * scale, "facecolors": "none", "edgecolors": "0.15"}),
        (slack > error, violator, {"s": 42 * scale, "marker": "x", "color": "black"}),
    ]
    return [
        (
            ax.scatter(*points[chosen].T, lw=0.8 * scale**0.5, zorder=2.5, **style),
            f"{text} ({count})",
        )
        for chosen, text, style in marks
        if (count := np.count_nonzero(chosen))
    ]
