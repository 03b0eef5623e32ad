"""Scale each feature to a range, and print the scaled file.

Save the training file's ranges with -s, and scale the test file by them with -r.
"""

import sys
from typing import Any

import numpy as np

from fastsvm._cli.console import Status
from fastsvm._cli.options import DATA_FILE, Option, UsageError, source
from fastsvm._cli.scaling import measure, scaled_pieces
from fastsvm._estimators.parameters import FINITE
from fastsvm._files.ranges import read_ranges, write_ranges
from fastsvm._files.rows import read_rows, write_rows
from fastsvm._files.streams import check_destination, name_of, writer

FILES = {"data_file": DATA_FILE}
OPTIONS = (
    Option("-l", "lower", "lower", "where a feature's least value goes", -1, FINITE),
    Option("-u", "upper", "upper", "where its greatest value goes", 1, FINITE),
    Option("-y", "target", "lower upper", "scale the targets too, to this range", None, FINITE),
    Option("-s", "save", "range_file", "save the ranges"),
    Option("-r", "restore", "range_file", "use saved ranges, and their limits"),
)
_MOST_NAMED = 10


def run(arguments: Any) -> None:
    limits = np.array([arguments.lower, arguments.upper], dtype=np.float64)
    if any(lower >= upper for lower, upper in (limits, arguments.target or limits)):
        raise UsageError("the lower limit must be below the upper one")
    if arguments.save is not None and arguments.restore is not None:
        raise UsageError("-s and -r cannot be used together")
    file = source(arguments.data_file)
    check_destination(arguments.save, file)
    restored = None if arguments.restore is None else read_ranges(arguments.restore)
    rows = read_rows(file)
    if not rows.n_rows and restored is None:  # A test file may be empty, but it has no ranges.
        raise ValueError(f"{name_of(file)} has no rows")
    ranges = measure(rows, limits)
    # Rows on the same terminal would be mixed up with the progress line.
    with Status(quiet=sys.stdout.isatty()) as status:
        if restored is not None:
            if len(unseen := np.setdiff1d(ranges.features, restored.features, assume_unique=True)):
                named = " ".join(map(str, unseen[:_MOST_NAMED])) + " ..." * (
                    len(unseen) > _MOST_NAMED
                )
                status.warn(
                    f"features with no range in {arguments.restore} are scaled to 0: {named}"
                )
            ranges = restored
        if arguments.target and ranges.target is None and rows.n_rows:
            extremes = [rows.leading.min(), rows.leading.max()]
            ranges = ranges._replace(target=np.array([arguments.target, extremes]))
        if arguments.save is not None:
            write_ranges(arguments.save, ranges)
        n_rows = n_entries = 0
        with writer(sys.stdout.buffer) as write:
            for targets, entries in scaled_pieces(rows, ranges):
                write_rows(write, targets, entries, digits=6, closing_space=True)
                n_rows, n_entries = n_rows + len(targets), n_entries + len(entries[1])
                status.show(f"scaling: {n_rows / rows.n_rows:.0%}")
        if n_entries > len(rows.values):
            status.warn(
                f"scaling raised the number of entries from {len(rows.values)} to {n_entries}. "
                "Sparse features with no negative values stay sparse with -l 0."
            )
