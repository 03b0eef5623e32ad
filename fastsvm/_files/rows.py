"""The rows that LIBSVM's data and model files share, read and written a block at a time."""

import codecs
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsvm._files.faults import explain, quoted
from fastsvm._files.streams import FormatError, fault_at, name_of, text_blocks
from fastsvm._files.text_rows import Fault, format_rows, parse_rows
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor, run_tasks

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 28
ENTRIES_PER_WRITE = 1 << 16
# As a number of digits: as many as it takes to read the same value back.
EXACT = 0

_MOST_THREADS = 8  # More would wait for the one that reads.


class FileRows(NamedTuple):
    leading: Floats  # The label, or a support vector's coefficients.
    starts: Indices
    indices: NDArray[np.int32]  # As in the file.
    values: Floats
    lines: Indices

    @property
    def n_rows(self) -> int:
        return len(self.leading)

    @property
    def last_index(self) -> int:
        return int(self.indices.max(initial=0))

    def has_index_zero(self) -> NDArray[np.bool_]:
        found = np.diff(self.starts) > 0
        found[found] = self.indices[self.starts[:-1][found]] == 0
        return found

    def line_of(self, entry: Any) -> int:
        return int(self.lines[np.searchsorted(self.starts, entry, "right") - 1])

    def part(self, first: int, end: int) -> "FileRows":
        starts = self.starts[first : end + 1]
        entries, rows = slice(starts[0], starts[-1]), slice(first, end)
        indices, values = self.indices[entries], self.values[entries]
        return FileRows(self.leading[rows], starts - starts[0], indices, values, self.lines[rows])

    def matrix(self, first_index: int, width: int = 0) -> Matrix:
        """CSR with `first_index` as column 0, and at least `width` columns."""
        import scipy.sparse as sp  # Here, so that `fastsvm scale` starts without it.

        shape = self.n_rows, max(width, self.last_index + 1 - first_index)
        columns = self.indices - np.int32(first_index) if first_index else self.indices
        return sp.csr_matrix((self.values, columns, self.starts), shape=shape)


def join(parts: Sequence[FileRows], n_leading: int = 1) -> FileRows:
    if len(parts) <= 1:
        return parts[0] if parts else FileRows(*parse_rows(b"\n", n_leading)[0])
    leading, starts, indices, values, lines = zip(*parts, strict=True)
    lengths = np.concatenate([[0], *map(np.diff, starts)])
    return FileRows(
        np.concatenate(leading), lengths.cumsum(), *map(np.concatenate, (indices, values, lines))
    )


def blocks_of_lines(file: Any, last_break: bytes = b"\n") -> Generator[bytes, None, None]:
    """The file in pieces that end with a line break, and never between a CR and its LF.

    `last_break` is added if the last line has none.
    """
    with closing(text_blocks(file, BLOCK_BYTES)) as blocks:
        pieces: list[bytes] = []
        for block in blocks:
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if end or b"\0" in block:  # Binary data need have no line breaks: let it fail now.
                yield b"".join([*pieces, memoryview(block)[:end] if end else block + b"\n"])
                pieces = [block[end:]] if end else []
                continue
            pieces.append(block)
            if sum(map(len, pieces)) > MAX_LINE_BYTES:
                raise FormatError(
                    f"{name_of(file)}: a line is over {MAX_LINE_BYTES >> 20} MiB long"
                )
        last = b"".join(pieces)
        if last:
            yield last if last.endswith(b"\r") else last + last_break


def parse_blocks(
    file: Any, blocks: Iterable[bytes], n_leading: int = 1, line: int = 1, n_jobs: int | None = None
) -> Iterator[FileRows]:
    """The rows of each block. The first block starts on `line` of the file."""
    n_threads, blocks = min(thread_count(n_jobs), _MOST_THREADS), iter(blocks)

    def parse(index: int, lane: int) -> Any:
        return parse_rows(texts[index], n_leading)

    while texts := list(itertools.islice(blocks, n_threads)):
        results = run_tasks(parse, len(texts), n_threads, Monitor())
        for text, (arrays, n_lines, fault, offset) in zip(texts, results, strict=True):
            rows = FileRows(*arrays)
            rows.lines[:] += line
            line += n_lines
            if fault:
                raise fault_at(file, line, explain(text, Fault(fault), offset, n_leading))
            yield rows


def words_of(line: bytes) -> list[bytes]:
    return line.removeprefix(codecs.BOM_UTF8).partition(b"#")[0].split()


def parse_numbers(file: Any, line: int, words: list[bytes]) -> Floats:
    """The numbers on a line that has nothing else."""
    if not words:
        return np.empty(0)
    text = b" ".join(words) + b"\n"
    arrays, _, fault, offset = parse_rows(text, len(words))
    if fault or not len(arrays[0]):
        raise fault_at(
            file,
            line,
            f"{quoted(text[offset:].split()[0] if fault else text)} is not a finite number",
        )
    return arrays[0][0]


def blocks_of_rows(file: Any, n_jobs: int | None) -> Iterator[FileRows]:
    """The rows of a data file, in blocks that each have some."""
    with closing(blocks_of_lines(file)) as blocks:
        yield from (rows for rows in parse_blocks(file, blocks, n_jobs=n_jobs) if rows.n_rows)


def batches_of_rows(
    file: Any, size: int, n_jobs: int | None, most_entries: float = math.inf
) -> Iterator[FileRows]:
    """`size` rows at a time, or fewer once they have reached `most_entries`."""
    parts, wanted, n_entries = [], size, 0
    for rows in blocks_of_rows(file, n_jobs):
        first = 0
        while first < rows.n_rows:
            parts.append(part := rows.part(first, first + wanted))
            first, wanted = first + wanted, wanted - part.n_rows
            if not wanted or (n_entries := n_entries + len(part.values)) >= most_entries:
                yield join(parts)
                parts, wanted, n_entries = [], size, 0
    if parts:
        yield join(parts)


def read_rows(file: Any, n_jobs: int | None = None) -> FileRows:
    return join(list(blocks_of_rows(file, n_jobs)))


def write_rows(
    write: Callable[[bytes], Any],
    leading: Floats,
    entries: tuple[Any, Any, Any] | None = None,
    *,
    first_index: int = 0,
    leading_digits: int | Sequence[int] = 17,
    digits: int = EXACT,
    closing_space: bool = False,
) -> None:
    """`entries` are CSR's starts, columns and values, of which column 0 gets `first_index`."""
    n_rows, n_leading = leading.shape
    starts, columns, values = entries or (np.zeros(n_rows + 1, np.intp), *np.zeros((2, 0), np.intp))
    all_digits = np.full(n_leading, leading_digits, dtype=np.intp)
    work = starts + n_leading * np.arange(n_rows + 1)
    edges = np.searchsorted(work, np.arange(0, work[-1], ENTRIES_PER_WRITE))
    for first, end in itertools.pairwise([*edges, n_rows]):
        span = slice(starts[first], starts[end])
        write(
            format_rows(
                np.ascontiguousarray(leading[first:end], dtype=np.float64),
                all_digits,
                starts[first : end + 1].astype(np.intp) - span.start,
                columns[span].astype(np.intp) + first_index,
                np.ascontiguousarray(values[span], dtype=np.float64),
                digits,
                closing_space,
            )
        )


def kernel_values(file: Any, rows: FileRows, width: int) -> Floats:
    """The rows of a precomputed kernel: the serial number, then the first `width` values."""
    if not (marked := rows.has_index_zero()).all():
        cause = "a row of a precomputed kernel must start with 0:serial_number"
        raise fault_at(file, rows.lines[marked.argmin()], cause)
    # Indices rise, so the entry that is `width` places on is that index only if none is missing.
    whole = np.diff(rows.starts) > width
    whole[whole] = rows.indices[rows.starts[:-1][whole] + width] == width
    if not whole.all():
        cause = f"a row of this precomputed kernel needs every index up to {width}, even for a zero"
        raise fault_at(file, rows.lines[whole.argmin()], cause)
    if len(rows.values) == rows.n_rows * (width + 1):
        return rows.values.reshape(rows.n_rows, width + 1)
    return rows.values[rows.starts[:-1, None] + np.arange(width + 1)]
