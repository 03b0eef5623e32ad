"""svm-scale's range files."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from fastsvm._files.faults import other_format, quoted
from fastsvm._files.rows import blocks_of_lines, parse_numbers, words_of, write_rows
from fastsvm._files.streams import FormatError, fault_at, name_of, writer
from fastsvm._files.text_rows import MAX_INDEX
from fastsvm._runtime.arrays import Floats, Indices


class Ranges(NamedTuple):
    limits: Floats  # Where each feature's least and greatest values go.
    features: Indices  # The indices of those that vary, in rising order.
    extremes: Floats  # Shape (2, features).
    target: Floats | None = None  # y's limits, then its extremes.


def write_ranges(file: Any, ranges: Ranges) -> None:
    with writer(file) as write:
        if ranges.target is not None:
            write(b"y\n")
            write_rows(write, ranges.target)
        write(b"x\n")
        write_rows(write, ranges.limits[None])
        write_rows(write, np.column_stack([ranges.features, *ranges.extremes]))


def read_ranges(file: Any) -> Ranges:
    with closing(blocks_of_lines(file)) as blocks:
        lines = (line for block in blocks for line in block.splitlines())
        entries = ((n, words) for n, words in enumerate(map(words_of, lines), 1) if words)

        def section(name: bytes, heading: Any, n_pairs: int) -> Floats:
            if heading and heading[1] != [name]:
                text = b" ".join(heading[1])
                cause = (
                    other_format(text) or f"expected the 'x' of a range file; found {quoted(text)}"
                )
                raise fault_at(file, heading[0], cause)
            pairs = [next(entries, None) for _ in range(n_pairs)]
            if not pairs[-1]:
                raise FormatError(
                    f"{name_of(file)}: not a whole range file: it has no limits for x"
                )
            found = np.array([_numbers(file, *pair, "two numbers", 2) for pair in pairs if pair])
            if not found[0, 0] < found[0, 1]:
                raise fault_at(file, heading[0], "the lower limit must be below the upper one")
            return found

        heading, target = next(entries, None), None
        if heading and heading[1] == [b"y"]:
            target, heading = section(b"y", heading, 2), next(entries, None)
        limits = section(b"x", heading, 1)[0]
        rest = list(entries)
    meaning = "an index, its least value and its greatest"
    table = np.array([_numbers(file, *entry, meaning, 3) for entry in rest]).reshape(-1, 3).T
    indices, least, greatest = table
    sound = (indices == np.floor(indices)) & (indices <= MAX_INDEX) & (least <= greatest)
    sound &= indices > np.append(-1, indices[:-1])
    if not sound.all():
        cause = f"expected {meaning}, with whole indices that rise to at most {MAX_INDEX}"
        raise fault_at(file, rest[sound.argmin()][0], cause)
    varies = least < greatest
    return Ranges(limits, indices[varies].astype(np.intp), table[1:, varies], target)


def _numbers(file: Any, line: int, words: list[bytes], meaning: str, count: int) -> Floats:
    if len(words) != count:
        raise fault_at(file, line, f"expected {meaning}; found {quoted(b' '.join(words))}")
    return parse_numbers(file, line, words)
