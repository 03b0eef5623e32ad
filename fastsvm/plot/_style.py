"""Colours, labels and legends. Text from users is never read as mathematics or TeX."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.transforms import ScaledTranslation

from fastsvm._runtime.arrays import Floats

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes differ as well, and
# the two lists' lengths have no common factor, so 56 classes each get their own look.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#B8AC00")
_SHAPES = "os^Dvp<>"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# Inches under the axes that a figure without a layout engine leaves for ticks and a label.
_LABEL_ROOM = 0.5
# With more rows than this, markers shrink.
_CROWD = 500
_MARKER_SIZE = 18

Entry = tuple[Any, str]  # An artist, and what the legend calls it.


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def axes(ax: Axes | None, **options: Any) -> Any:
    return plt.figure(layout="constrained").add_subplot(**options) if ax is None else ax


def label_axes(ax: Any, names: Sequence[str]) -> None:
    for axis, name in zip("xyz", names, strict=False):
        getattr(ax, f"set_{axis}label")(name, **PLAIN)


def marker_scale(points: Floats) -> float:
    return min(1.0, (_CROWD / len(points)) ** 0.5)


def scatter_group(
    ax: Any, points: Floats, members: Any, index: int, name: object, **options: Any
) -> Entry:
    style = {"color": colour(index), "marker": _SHAPES[index % len(_SHAPES)], "linewidths": 0}
    size = _MARKER_SIZE * marker_scale(points)
    return ax.scatter(*points[members].T, s=size, zorder=3, **style, **options), str(name)


def legend(ax: Axes, entries: Sequence[Entry]) -> None:
    """Put the legend under the axes, where it hides nothing, in as many columns as fit."""
    figure = ax.figure
    labels = ax.xaxis.get_tightbbox() if ax.name != "3d" else None
    drop = (ax.bbox.y0 - labels.y0) / figure.dpi + 0.05 if labels else _LABEL_ROOM
    below = ax.transAxes + ScaledTranslation(0, -drop, figure.dpi_scale_trans)
    for n_columns in range(min(len(entries), 5), 0, -1):
        # The names go in afterwards, because matplotlib drops those that start with "_".
        box = ax.legend(
            [artist for artist, _ in entries],
            [""] * len(entries),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=below,
            ncols=n_columns,
            frameon=False,
            fontsize="small",
            borderaxespad=0,
            columnspacing=1.2,
            handletextpad=0.4,
        )
        for text, (_, name) in zip(box.get_texts(), entries, strict=True):
            text.set(text=name, **PLAIN)
        for handle in box.legend_handles:
            if isinstance(handle, PathCollection):
                handle.set_sizes(handle.get_sizes().clip(min=_MARKER_SIZE))
        extent = box.get_window_extent()
        if extent.width <= 1.15 * ax.get_position(original=True).width * figure.bbox.width:
            break
    cell = ax.get_subplotspec()
    if figure.get_layout_engine() is None and cell is not None:
        # Nothing else will make room, so take it from the axes, as a colour bar does.
        left, bottom, width, height = cell.get_position(figure).bounds  # type: ignore[arg-type]
        needed = extent.height + (drop - _LABEL_ROOM) * figure.dpi
        taken = min(needed / figure.bbox.height, height / 2)
        ax.set_position((left, bottom + taken, width, height - taken))
        ax.set_in_layout(True)
