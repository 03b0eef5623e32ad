"""The kernel trick, with a feature map small enough to see."""

from collections.abc import Callable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from sklearn.utils import check_array

from fastsvm._estimators.classifiers import SVC
from fastsvm._runtime.arrays import Floats
from fastsvm.plot._inputs import read_labels, read_points, span
from fastsvm.plot._style import axes, label_axes, legend, scatter_group

_PLANE: dict[str, Any] = {"facecolor": "0.5", "edgecolor": "black", "alpha": 0.3}


def kernel_trick(
    X: Any,
    y: Any,
    feature_map: Callable[[Any], Any] | None = None,
    *,
    C: float = 1.0,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Lift two classes into three dimensions, and draw the plane that a linear SVM finds there.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Labels of two classes.
    feature_map : callable, optional
        Takes X and returns three columns. The default takes two, and adds the sum of their squares.
    C : float
        As in `SVC`.
    names : three strings, optional
        Labels for the axes.
    ax : Axes with ``projection="3d"``, optional

    Returns
    -------
    ax : Axes
    """
    if ax is not None and ax.name != "3d":
        raise ValueError("kernel_trick needs 3-D axes: figure.add_subplot(projection='3d').")
    if feature_map is None:
        points, columns = read_points(X, 2)
        lifted = np.column_stack([points, (points**2).sum(axis=1)])
        columns.append(f"{columns[0]}² + {columns[1]}²")
    else:
        mapped = feature_map(X)
        lifted = check_array(mapped, dtype=np.float64, input_name="feature_map(X)")
        if lifted.shape[1] != 3:
            raise ValueError(f"feature_map must return 3 columns; got shape {lifted.shape}.")
        columns = [str(name) for name in getattr(mapped, "columns", ("φ1", "φ2", "φ3"))]
    labels = read_labels(y, lifted)
    if (n_classes := len(np.unique(labels))) != 2:
        raise ValueError(f"One plane separates two classes; y has {n_classes}.")
    svm = SVC(kernel="linear", C=C).fit(lifted, labels)

    space = axes(ax, projection="3d")
    entries = [
        scatter_group(space, lifted, labels == name, k, name, depthshade=False)
        for k, name in enumerate(svm.classes_)
    ]
    limits = np.array([span(column, 2) for column in lifted.T])
    corners = _cut(limits, svm.coef_[0], svm.intercept_[0])
    if len(corners):
        space.add_collection3d(Poly3DCollection([corners], **_PLANE))
        entries.append((Patch(**_PLANE), f"plane (accuracy {svm.score(lifted, labels):.0%})"))
    space.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
    space.locator_params(nbins=4)
    space.view_init(elev=12, azim=-55)
    space.set_box_aspect((1, 1, 1), zoom=0.8)  # Layout engines leave no room for 3-D labels.
    label_axes(space, columns if names is None else names)
    legend(space, entries)
    return space


def _cut(limits: Floats, normal: Floats, intercept: float) -> Floats:
    """The corners, in order, of the polygon in which a plane cuts a box."""
    found = []
    for start, end in combinations(np.array(list(product(*limits))), 2):
        at_start, at_end = start @ normal + intercept, end @ normal + intercept
        if np.count_nonzero(start != end) == 1 and (at_start < 0) != (at_end < 0):
            found.append(start + (end - start) * at_start / (at_start - at_end))
    corners = np.array(found)
    if not found:
        return corners
    flat = np.delete(corners - corners.mean(axis=0), np.abs(normal).argmax(), axis=1)
    return corners[np.arctan2(*flat.T).argsort()]
