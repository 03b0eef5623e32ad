"""The arithmetic of svm-scale: measuring each feature's range, and mapping rows by it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsvm._files.ranges import Ranges
from fastsvm._files.rows import ENTRIES_PER_WRITE, FileRows
from fastsvm._runtime.arrays import Floats, Indices


def _positions(features: Indices, indices: Any) -> Indices:
    """Where each index is in `features`, or -1."""
    last = int(max(features.max(initial=0), indices.max(initial=0)))
    if last > max(len(indices), 1 << 16):  # A table would be larger than the data.
        found = np.searchsorted(features, indices)
        return np.where(np.append(features, np.int32(-1))[found] == indices, found, -1)
    table = np.full(last + 1, -1)
    table[features] = np.arange(len(features))
    return table[indices]


def measure(rows: FileRows, limits: Floats) -> Ranges:
    """The features' ranges, in which an entry that is left out counts as zero."""
    if rows.last_index > len(rows.indices):
        features = np.unique(rows.indices).astype(np.intp)
    else:
        features = np.arange(rows.last_index + 1)
    positions = _positions(features, rows.indices)
    is_full = np.bincount(positions, minlength=len(features)) == rows.n_rows
    extremes = np.where(is_full, [[np.inf], [-np.inf]], 0)
    np.minimum.at(extremes[0], positions, rows.values)
    np.maximum.at(extremes[1], positions, rows.values)
    varies = extremes[0] < extremes[1]
    return Ranges(limits, features[varies], extremes[:, varies])


def rescale(values: Any, limits: Floats, least: Any, greatest: Any) -> Floats:
    """In svm-scale's order of operations, which decides the last digit and what comes to zero."""
    lower, upper = limits
    with np.errstate(all="ignore"):
        scaled = lower + (upper - lower) * (values - least) / (greatest - least)
    scaled = np.where(values == least, lower, np.where(values == greatest, upper, scaled))
    if not np.isfinite(scaled).all():
        raise ValueError("a value cannot be scaled: its range is empty or overflows float64")
    return scaled


def scaled_pieces(rows: FileRows, ranges: Ranges) -> Iterator[tuple[Floats, tuple[Any, Any, Any]]]:
    """The scaled targets and entries, a few rows at a time. Features with no range are dropped."""
    targets = rows.leading
    if ranges.target is not None:
        targets = rescale(targets, ranges.target[0], *ranges.target[1])
    positions, width = _positions(ranges.features, rows.indices), len(ranges.features)
    zero_becomes = rescale(np.zeros(width), ranges.limits, *ranges.extremes)
    (filled,) = zero_becomes.nonzero()
    place_of = np.cumsum(zero_becomes != 0) - 1
    height = 1 + ENTRIES_PER_WRITE // (len(positions) // max(rows.n_rows, 1) + 1 + len(filled))
    for first in range(0, rows.n_rows, height):
        part = rows.part(first, first + height)
        position = positions[rows.starts[first] :][: len(part.values)]
        row = np.arange(part.n_rows).repeat(np.diff(part.starts))
        known = position >= 0
        row, position = row[known], position[known]
        values = rescale(part.values[known], ranges.limits, *ranges.extremes[:, position])
        # Features whose zeros move make a dense grid, into which the other entries are merged.
        grid = np.tile(zero_becomes[filled], (part.n_rows, 1))
        in_grid = zero_becomes[position] != 0
        grid[row[in_grid], place_of[position[in_grid]]] = values[in_grid]
        grid_keys = width * np.arange(part.n_rows)[:, None] + filled
        keys = np.concatenate([grid_keys.ravel(), (width * row + position)[~in_grid]])
        values = np.concatenate([grid.ravel(), values[~in_grid]])
        order = np.argsort(keys, kind="stable")
        order = order[values[order] != 0]
        keys = keys[order]
        starts = np.searchsorted(keys, width * np.arange(part.n_rows + 1))
        indices = ranges.features[keys % max(width, 1)]
        yield targets[first : first + height], (starts, indices, values[order])
