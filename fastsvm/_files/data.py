"""LIBSVM data files as X and y."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike

from fastsvm._files.rows import (
    ENTRIES_PER_WRITE,
    EXACT,
    FileRows,
    batches_of_rows,
    kernel_values,
    read_rows,
    write_rows,
)
from fastsvm._files.streams import File, fault_at, writer
from fastsvm._files.text_rows import MAX_INDEX
from fastsvm._kernels.samples import compress
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.sparse import canonical_csr


def check_count(name: str, value: Any) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= MAX_INDEX + 1):
        raise ValueError(f"{name} must be an int from 1 to {MAX_INDEX + 1}; got {value!r}.")


class _Converter:
    """Turns rows into X and y, in the same way for every batch of a file."""

    def __init__(
        self,
        file: File,
        n_features: int | None,
        zero_based: bool | None,
        precomputed: bool,
        dtype: DTypeLike,
    ) -> None:
        if n_features is not None:
            check_count("n_features", n_features)
        if zero_based not in (None, False, True):
            raise ValueError(f"zero_based must be True, False or None; got {zero_based!r}.")
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64; got {np.dtype(dtype)}.")
        self.file, self.precomputed, self.dtype = file, precomputed, dtype
        self.is_fixed, self.width = n_features is not None, int(n_features or 0)
        self.is_told, self.zero_based = zero_based is not None, zero_based

    def __call__(self, rows: FileRows) -> tuple[Matrix, Floats]:
        first_index = 1 if self.precomputed else self._first_index(rows)
        last_column = rows.last_index - first_index if len(rows.indices) else -1
        if self.is_fixed and last_column >= self.width:
            entry = np.argmax(rows.indices - first_index >= self.width)
            raise fault_at(
                self.file,
                rows.line_of(entry),
                f"index {rows.indices[entry]} is beyond n_features={self.width}. Read this file "
                f"and the training file with n_features={last_column + 1} or more.",
            )
        self.width = max(self.width, last_column + 1)
        if self.dtype != np.float64:
            rows = self._narrowed(rows)
        y = rows.leading[:, 0].copy()
        if self.precomputed:
            return kernel_values(self.file, rows, self.width)[:, 1:].copy(), y
        return rows.matrix(first_index, self.width), y

    def _first_index(self, rows: FileRows) -> int:
        """A guess from some rows' having index 0 would shift the columns of a file with none."""
        has_zero = rows.has_index_zero()
        if self.zero_based is None and rows.n_rows:
            self.zero_based = bool(has_zero[0])
        odd = has_zero != self.zero_based
        if odd.any() and not (self.is_told and self.zero_based):
            raise fault_at(
                self.file,
                rows.lines[odd.argmax()],
                ("index 0 is used" if self.is_told else "some rows use index 0")
                + ". If indices count from 0, pass zero_based=True for each data file and "
                "model of this data set.",
            )
        return 0 if self.zero_based else 1

    def _narrowed(self, rows: FileRows) -> FileRows:
        with np.errstate(over="ignore"):
            values = rows.values.astype(self.dtype, copy=False)
        if not (finite := np.isfinite(values)).all():
            raise fault_at(self.file, rows.line_of(finite.argmin()), "a value overflows float32")
        return rows._replace(values=values)


def read_libsvm(
    file: File,
    n_features: int | None = None,
    *,
    zero_based: bool | None = None,
    precomputed: bool = False,
    dtype: DTypeLike = np.float64,
    n_jobs: int | None = None,
) -> tuple[Matrix, Floats]:
    """Read a data file in the format of LIBSVM and SVMlight.

    Parameters
    ----------
    file : path or file object
        A path that ends in .gz, .bz2 or .xz is decompressed.
    n_features : int, default=None
        The width of X. Give the training file's when reading a test file. By default it is set by
        the largest index.
    zero_based : bool, default=None
        Whether the first feature has index 0. By default it has index 1, unless every row has
        index 0. A file in which only some rows have it needs True.
    precomputed : bool, default=False
        Whether the rows are kernel values after ``0:serial_number``. X is then a dense matrix
        without those numbers. If they are 1 to n in another order, the rows are sorted by them.
    dtype : float64 or float32, default=float64
        The type of X.
    n_jobs : int, default=None
        The number of threads; None means every core.

    Returns
    -------
    X : CSR matrix of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)

    Raises
    ------
    FormatError
        A `ValueError` that names the file, the line and the cause.

    Examples
    --------
    >>> from io import StringIO
    >>> from fastsvm.io import read_libsvm
    >>> X, y = read_libsvm(StringIO("+1 1:0.5 3:2\\n-1 2:7\\n"))
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0, 2.0], [0.0, 7.0, 0.0]], [1.0, -1.0])
    """
    convert = _Converter(file, n_features, zero_based, precomputed, dtype)
    rows = read_rows(file, n_jobs)
    X, y = convert(rows)
    if precomputed:  # A shuffled training file keeps its columns, and X must be symmetric.
        serials = rows.values[rows.starts[:-1]]
        order: Indices = np.argsort(serials)
        is_shuffled = (serials[1:] < serials[:-1]).any()
        if is_shuffled and np.array_equal(serials[order], np.arange(X.shape[1]) + 1):
            return X[order], y[order]
    return X, y


def iter_libsvm(
    file: File,
    n_features: int | None = None,
    *,
    batch_size: int = 10_000,
    zero_based: bool | None = None,
    precomputed: bool = False,
    dtype: DTypeLike = np.float64,
    n_jobs: int | None = None,
) -> Iterator[tuple[Matrix, Floats]]:
    """Read a data file in batches, with memory for one batch and a few megabytes.

    Parameters
    ----------
    file, zero_based, precomputed, dtype, n_jobs
        As for `read_libsvm`, but rows are never sorted.
    n_features : int, default=None
        The width of every batch. By default it grows with the largest index so far.
    batch_size : int, default=10000
        The rows in each batch but the last.

    Yields
    ------
    X : CSR matrix
    y : ndarray

    Examples
    --------
    >>> from io import StringIO
    >>> from fastsvm.io import iter_libsvm
    >>> [X.shape for X, y in iter_libsvm(StringIO("1 1:1\\n2 2:1\\n3 3:1"), 3, batch_size=2)]
    [(2, 3), (1, 3)]
    """
    check_count("batch_size", batch_size)
    convert = _Converter(file, n_features, zero_based, precomputed, dtype)
    return (convert(rows) for rows in batches_of_rows(file, int(batch_size), n_jobs))


def _checked_numbers(name: str, values: Any) -> Any:
    if values.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in values.flat):
        try:
            values = values.astype(np.float64)  # A data frame with columns of several types.
        except TypeError as error:
            raise ValueError(f"{name} has a value that is missing or not a number.") from error
    if values.dtype.kind not in "biuf":
        raise ValueError(f"LIBSVM's format holds only numbers, but {name} has type {values.dtype}.")
    if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        raise ValueError(f"{name} holds NaN or infinity, which LIBSVM's format does not allow.")
    return values


def write_libsvm(
    file: File, X: Any, y: ArrayLike, *, zero_based: bool = False, precomputed: bool = False
) -> None:
    """Write a data file from which `read_libsvm` gets exactly the same numbers.

    Parameters
    ----------
    file : path or file object
        A path is replaced only once the new file is whole. It is compressed if it ends in .gz,
        .bz2 or .xz.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Numeric labels or targets.
    zero_based : bool, default=False
        Whether the first feature gets index 0.
    precomputed : bool, default=False
        Whether X is a kernel matrix. Each row then gets its serial number, and keeps its zeros.

    Examples
    --------
    >>> import sys
    >>> from fastsvm.io import write_libsvm
    >>> write_libsvm(sys.stdout, [[0.5, 0, 2], [0, 7, 0]], [1, -1])
    1 1:0.5 3:2
    -1 2:7
    """
    if not sp.issparse(X):
        X = _checked_numbers("X", np.asarray(X))
    labels = _checked_numbers("y", np.asarray(y))
    if X.ndim != 2 or labels.shape not in ((X.shape[0],), (X.shape[0], 1)):
        raise ValueError(
            f"X must be a matrix and y must have one value for each row; got shapes {X.shape} "
            f"and {labels.shape}."
        )
    if labels.dtype.kind in "iu" and np.any((labels > 2**53) | (labels < -(2**53))):
        raise ValueError("y has integers beyond 2**53, which would not be read back exactly.")
    if X.shape[1] > MAX_INDEX:
        raise ValueError(f"X has {X.shape[1]} features, and the limit is {MAX_INDEX}.")
    if sp.issparse(X):
        X = canonical_csr(X)
        _checked_numbers("X", X.data)
    first_index = 0 if zero_based or precomputed else 1
    with writer(file) as write:
        for first, entries in _pieces(X, precomputed):
            leading = labels[first : first + len(entries[0]) - 1].reshape(-1, 1)
            write_rows(write, leading, entries, first_index=first_index, leading_digits=EXACT)


def _pieces(X: Matrix, precomputed: bool) -> Iterator[tuple[int, tuple[Any, Any, Any]]]:
    """Each piece's first row and its entries. Dense rows are converted a few at a time."""
    if sp.issparse(X) and not precomputed:
        yield 0, (X.indptr, X.indices, X.data)
        return
    height = 1 + ENTRIES_PER_WRITE // max(X.shape[1], 1)
    for first in range(0, X.shape[0], height):
        block = X[first : first + height]
        if precomputed:
            serials = first + 1.0 + np.arange(block.shape[0])
            block = np.column_stack([serials, block.toarray() if sp.issparse(X) else block])
            row, column = np.arange(len(block) + 1), np.arange(block.shape[1])
            yield first, (len(column) * row, np.tile(column, len(block)), block.ravel())
        else:
            yield first, compress(np.ascontiguousarray(block, dtype=np.float64))[::-1]
