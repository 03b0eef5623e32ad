"""LIBSVM's model files ."""

import itertools
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from fastsvm._files.faults import other_format, quoted
from fastsvm._files.rows import (
    FileRows,
    blocks_of_lines,
    join,
    parse_blocks,
    parse_numbers,
    words_of,
    write_rows,
)
from fastsvm._files.streams import FormatError, fault_at, name_of, writer
from fastsvm._files.text_rows import MAX_INDEX
from fastsvm._kernels.table import Kernel
from fastsvm._model.model import KernelModel
from fastsvm._model.pairs import MAX_CLASSES
from fastsvm._model.probability import N_MARKS
from fastsvm._runtime.arrays import Floats, Indices

# In the order of the numbers that -s and -t take.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_TYPES = {
    "linear": "linear",
    "poly": "polynomial",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
CLASSIFIERS, REGRESSORS = SVM_TYPES[:2], SVM_TYPES[3:]
MAX_LABEL = 2**31 - 1

_KERNEL_FIELDS = {
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}
_FIELDS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
}
_NO_BREAK = b"#no line break\n"
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")


class ModelFile(NamedTuple):
    """The columns of the model's CSR `vectors` are the file's indices. With a precomputed kernel,
    its `support` has the serial numbers."""

    svm_type: str
    labels: Any  # None unless it is a classifier.
    model: KernelModel

    @property
    def has_probability(self) -> bool:
        model = self.model
        return any(
            p is not None for p in (model.sigmoids, model.laplace_scale, model.density_marks)
        )


def are_labels(values: Any) -> Any:
    """Which of these numbers the format can hold as class labels."""
    return (values == np.floor(values)) & (values >= -MAX_LABEL - 1) & (values <= MAX_LABEL)


class _Header:
    """The lines before "SV". `rest` and `line` say where the support vectors start."""

    def __init__(self, file: Any, blocks: Iterator[bytes]) -> None:
        self.file, self.line = file, 1
        self.fields: dict[str, tuple[int, list[bytes]]] = {}
        for block in blocks:
            for match in _LINE.finditer(block):
                words = words_of(match[0])
                if words and words != [b"SV"]:
                    self._add(words, match[0])
                self.line += 1
                if words == [b"SV"]:
                    self.rest = block[match.end() :] or b"\n"
                    return
        cause = "it ends before its support vectors" if self.fields else "it is empty"
        raise FormatError(f"{name_of(file)}: not a whole LIBSVM model: {cause}")

    def _add(self, words: list[bytes], line: bytes) -> None:
        key = words[0].decode(errors="replace")
        if key not in _FIELDS:
            cause = other_format(line) or f"{quoted(words[0])} is not a field of a LIBSVM model"
            if not self.fields and re.search(rb"\s\d+:", line):
                cause = "this is a data file, not a model: check the order of the arguments"
            raise fault_at(self.file, self.line, cause)
        if key in self.fields:
            raise fault_at(self.file, self.line, f"{key} is given twice")
        self.fields[key] = self.line, words[1:]

    def fault(self, key: str, cause: str) -> FormatError:
        return fault_at(self.file, self.fields[key][0], f"{key} {cause}")

    def words(self, key: str, count: int) -> list[bytes]:
        if key not in self.fields:
            raise fault_at(self.file, self.line - 1, f"the model has no {key} before this line")
        words = self.fields[key][1]
        if len(words) != count:
            raise self.fault(key, f"needs {count} value{'s' * (count != 1)}, and has {len(words)}")
        return words

    def choice(self, key: str, options: list[str]) -> int:
        (word,) = self.words(key, 1)
        if word.decode(errors="replace") not in options:
            raise self.fault(key, f"must be one of {', '.join(options)}; found {quoted(word)}")
        return options.index(word.decode())

    def numbers(self, key: str, count: int = 1) -> Floats:
        return parse_numbers(self.file, self.fields.get(key, (0,))[0], self.words(key, count))

    def integers(self, key: str, low: int, high: int, count: int = 1) -> Indices:
        values = self.numbers(key, count)
        if not np.all((values == np.floor(values)) & (low <= values) & (values <= high)):
            raise self.fault(key, f"takes only whole numbers from {low} to {high}")
        return values.astype(np.intp)


def _read_kernel(header: _Header) -> Kernel:
    name = list(KERNEL_TYPES)[header.choice("kernel_type", list(KERNEL_TYPES.values()))]
    used = _KERNEL_FIELDS.get(name, ())
    gamma, coef0 = (
        header.numbers(key).item() if key in used else 0.0 for key in ("gamma", "coef0")
    )
    if gamma < 0:
        raise header.fault("gamma", "must not be negative")
    degree = header.integers("degree", 0, MAX_LABEL).item() if "degree" in used else 3
    return Kernel(name, gamma, degree, coef0)


def _read_classes(header: _Header, n_classes: int, n_vectors: int) -> dict[str, Any]:
    labels = header.integers("label", -MAX_LABEL - 1, MAX_LABEL, n_classes)
    if len(set(labels.tolist())) < n_classes:
        raise header.fault("label", "names a class twice")
    n_support = header.integers("nr_sv", 0, MAX_INDEX, n_classes)
    if n_support.sum() != n_vectors:
        raise header.fault("nr_sv", f"adds up to {n_support.sum()}, but total_sv is {n_vectors}")
    found: dict[str, Any] = {"labels": labels, "n_support": n_support}
    if header.fields.keys() & {"probA", "probB"}:
        n_pairs = n_classes * (n_classes - 1) // 2
        found["sigmoids"] = np.array([header.numbers(key, n_pairs) for key in ("probA", "probB")])
    return found


def _read_serials(file: Any, rows: FileRows) -> Indices:
    fits = (np.diff(rows.starts) == 1) & rows.has_index_zero()
    if fits.all():
        fits = are_labels(rows.values) & (rows.values >= 1)
    if not fits.all():
        cause = "with a precomputed kernel, a support vector must be 0:serial_number alone"
        raise fault_at(file, rows.lines[fits.argmin()], cause)
    return rows.values.astype(np.intp)


def _check_ending(file: Any, last_block: bytes, rows: FileRows) -> None:
    """With no line break, a last row is known to be whole only if it ends as a full one does."""
    last_line = last_block.splitlines()[-1] + b"\n"
    if not (rows.n_rows and last_line.endswith(_NO_BREAK) and words_of(last_line)):
        return
    is_closed = last_line.removesuffix(_NO_BREAK)[-1:].isspace()
    last_row = rows.part(rows.n_rows - 1, rows.n_rows)
    if not (is_closed and len(last_row.indices) and last_row.last_index == rows.last_index):
        cause = "it has no line break, so the file may be cut short. If it is whole, add one."
        raise fault_at(file, rows.lines[-1], cause)


def read_model(file: Any) -> ModelFile:
    last_block = b""
    with closing(blocks_of_lines(file, _NO_BREAK)) as source:
        blocks = (last_block := block for block in source)
        header = _Header(file, blocks)
        svm_type = SVM_TYPES[header.choice("svm_type", list(SVM_TYPES))]
        kernel = _read_kernel(header)
        n_classes = header.integers(
            "nr_class", *((1, MAX_CLASSES) if svm_type in CLASSIFIERS else (2, 2))
        ).item()
        n_vectors = header.integers("total_sv", 0, MAX_INDEX if n_classes > 1 else 0).item()
        rho = header.numbers("rho", n_classes * (n_classes - 1) // 2)
        extras: dict[str, Any] = {"n_support": np.array([n_vectors])}
        if svm_type in CLASSIFIERS:
            extras = _read_classes(header, n_classes, n_vectors)
        elif svm_type in REGRESSORS and "probA" in header.fields:
            extras["laplace_scale"] = header.numbers("probA").item()
        elif svm_type == "one_class" and "prob_density_marks" in header.fields:
            extras["density_marks"] = marks = header.numbers("prob_density_marks", N_MARKS)
            if np.any(marks[1:] < marks[:-1]):
                raise header.fault("prob_density_marks", "must be in rising order")
        n_leading, blocks_left = max(n_classes - 1, 1), itertools.chain([header.rest], blocks)
        rows = join(list(parse_blocks(file, blocks_left, n_leading, header.line)))
    if rows.n_rows != n_vectors:
        raise header.fault(
            "total_sv", f"is {n_vectors}, but the file has {rows.n_rows} support vectors"
        )
    _check_ending(file, last_block, rows)
    is_stored, labels = kernel.name == "precomputed", extras.pop("labels", None)
    model = KernelModel(
        support=_read_serials(file, rows) if is_stored else np.arange(n_vectors),
        dual_coef=np.ascontiguousarray(rows.leading.T[: n_classes - 1]),
        intercept=-rho,
        kernel=kernel,
        vectors=None if is_stored else rows.matrix(0),
        like_libsvm=n_classes > 2,
        any_width=True,
        **extras,
    )
    return ModelFile(svm_type, labels, model)


def write_model(file: Any, contents: ModelFile) -> None:
    """As LIBSVM writes it, but with every digit of the support vectors where it keeps eight."""
    svm_type, labels, model = contents
    kernel, (n_rows, n_vectors) = model.kernel, model.dual_coef.shape
    prob_a, prob_b = (None, None) if model.sigmoids is None else model.sigmoids
    fields = {
        **{key: [getattr(kernel, key)] for key in _KERNEL_FIELDS.get(kernel.name, ())},
        "nr_class": [n_rows + 1],
        "total_sv": [n_vectors],
        "rho": 0 - model.intercept,
        "label": labels,
        "probA": prob_a if model.laplace_scale is None else [model.laplace_scale],
        "probB": prob_b,
        "prob_density_marks": model.density_marks,
        "nr_sv": None if labels is None else model.n_support,
    }
    if kernel.name == "precomputed":
        entries = np.arange(n_vectors + 1), np.zeros(n_vectors, dtype=np.intp), model.support
    else:
        entries = model.vectors.indptr, model.vectors.indices, model.vectors.data
    with writer(file) as write:
        write(f"svm_type {svm_type}\nkernel_type {KERNEL_TYPES[kernel.name]}\n".encode())
        for key, values in fields.items():
            if values is not None and len(values):
                write(f"{key} ".encode())
                write_rows(write, np.array([values]))
            elif values is not None:  # One class has no pairs.
                write(f"{key}\n".encode())
        write(b"SV\n")
        write_rows(write, model.dual_coef.T, entries, closing_space=True)
