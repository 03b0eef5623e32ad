"""Plain values in a zip file: `contents.json`, and a .npy member for each array.

Nothing is compressed and no member is read twice, so memory follows the size of the file.
"""

import io
import json
import math
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from fastsvm._files.streams import FormatError, is_path, name_of, output_stream
from fastsvm._runtime.sparse import canonical_csr, sparse_vector

# Format 2 added wrappers, float32 support vectors, several labels and linear sigmoids.
FORMAT = 2
_CONTENTS = "contents.json"
_PLAIN_KINDS = "biufSUMm"
_MT_WORDS = 624
_OTHER_FORMATS = {
    b"\x80": "it is a pickle",
    b"svm_type": "it is a LIBSVM model, for fastsvm.io.load_libsvm_model",
    b"PK\x03\x04": "it is cut short or damaged",
}


class _Encoder:
    """Whatever JSON has no form for becomes an object whose one key names its kind."""

    def __init__(self) -> None:
        self.arrays: list[Any] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if type(value) is float and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [self(item) for item in value]
        if type(value) is tuple:
            return {"tuple": self(list(value))}
        if isinstance(value, dict):
            return {"dict": [self(list(item)) for item in value.items()]}
        if isinstance(value, np.random.RandomState):
            state = value.get_state(legacy=False)
            if state["bit_generator"] == "MT19937":
                return {"random_state": self(list(value.get_state()))}
        if sp.issparse(value):
            X = canonical_csr(value if value.ndim == 2 else value.reshape(1, -1))
            kind = "csr_matrix" if sp.isspmatrix(value) else "csr_array"
            return {kind: self([X.data, X.indices, X.indptr, value.shape])}
        if isinstance(value, np.generic) and value.dtype.kind in _PLAIN_KINDS:
            return {"scalar": self(np.array(value))}
        if isinstance(value, np.ndarray) and value.dtype.kind in _PLAIN_KINDS:
            self.arrays.append(value)
            return {"array": f"{len(self.arrays) - 1}.npy"}
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT" and value.ndim == 1:
            return {"objects": self(value.tolist())}
        raise ValueError(f"a value of type {type(value).__name__} cannot be stored without pickle")


def write_archive(file: Any, contents: dict[str, Any]) -> None:
    encode = _Encoder()
    encoded = {name: encode(value) for name, value in contents.items()}
    with output_stream(file) as stream, zipfile.ZipFile(stream, "w") as archive:
        # A ZipInfo has a fixed date, so that equal models give equal files.
        archive.writestr(
            zipfile.ZipInfo(_CONTENTS), json.dumps({"fastsvm_format": FORMAT, **encoded})
        )
        for index, array in enumerate(encode.arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


def _objects(items: list[Any]) -> Any:
    return np.fromiter(items, dtype=object, count=len(items))


def _sparse(kind: Any) -> Callable[[list[Any]], Any]:
    def build(parts: list[Any]) -> Any:
        values, indices, starts, shape = parts
        if not indices.dtype.kind == starts.dtype.kind == "i":
            raise ValueError("a sparse matrix needs integer indices")
        if len(shape) == 1:
            return sparse_vector(build([values, indices, starts, (1, *shape)]))
        return canonical_csr(kind((values, indices, starts), shape=shape))

    return build


def _random_state(state: Any) -> np.random.RandomState:
    if not (state[1].shape == (_MT_WORDS,) and 0 <= state[2] <= _MT_WORDS):  # NumPy trusts these.
        raise ValueError("random_state is not a state of the Mersenne twister")
    random = np.random.RandomState(0)
    random.set_state(tuple(state))
    return random


def check_members(archive: zipfile.ZipFile, size: int) -> None:
    """Refuse an archive of `size` bytes that could unpack into more."""
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it has compressed members, which fastsvm.save never writes")
    if sum(max(member.file_size, member.compress_size) for member in members) > size:
        raise ValueError("its members claim more bytes than it has")


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self.archive = archive
        self.unread = {member.filename: member for member in archive.infolist()}
        check_members(archive, size)
        self.builders: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "tuple": tuple,
            "dict": dict,
            "random_state": _random_state,
            "csr_matrix": _sparse(sp.csr_matrix),
            "csr_array": _sparse(sp.csr_array),
            "scalar": lambda array: array[()],
            "array": self._array,
            "objects": _objects,
        }

    def member(self, name: str) -> bytes:
        if name not in self.unread:
            raise ValueError(f"its member {name!r} is missing or used twice")
        return self.archive.read(self.unread.pop(name))

    def _array(self, name: str) -> Any:
        stream = io.BytesIO(data := self.member(name))
        npy.read_magic(stream)
        shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in _PLAIN_KINDS or not dtype.itemsize:
            raise ValueError(f"{name} has type {dtype}, which is not plain data")
        if math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
            raise ValueError(f"{name} does not have the size that its shape {shape} needs")
        array = np.frombuffer(data, dtype, offset=stream.tell()).astype(dtype.newbyteorder("="))
        return array.reshape(shape, order="F" if is_fortran else "C")

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, dict):
            return value
        [(kind, inner)] = value.items()
        return self.builders[kind](self(inner))


def _read(stream: IO[bytes]) -> dict[str, Any]:
    if not stream.seekable():
        stream = io.BytesIO(stream.read())
    start = stream.read(8)
    if not zipfile.is_zipfile(stream):
        known = (name for signature, name in _OTHER_FORMATS.items() if start.startswith(signature))
        raise ValueError(next(known, "it is not a zip archive"))
    with zipfile.ZipFile(stream) as archive:
        decode = _Decoder(archive, stream.seek(0, io.SEEK_END))
        contents = json.loads(decode.member(_CONTENTS))
        version = contents.pop("fastsvm_format")
        if version not in range(1, FORMAT + 1):
            raise ValueError(
                f"it has format {version!r}, from fastsvm {contents.get('version')!r}, and this "
                f"version reads up to format {FORMAT}: upgrade fastsvm"
            )
        return {name: decode(value) for name, value in contents.items()}


def unreadable(file: Any, error: Exception) -> FormatError:
    cause = error if isinstance(error, ValueError) else f"it is damaged ({error!r})"
    return FormatError(f"{name_of(file)} cannot be loaded: {cause}")


def read_archive(file: Any) -> dict[str, Any]:
    with ExitStack() as stack:
        stream = stack.enter_context(open(file, "rb")) if is_path(file) else file
        if not hasattr(stream, "read") or hasattr(stream, "encoding"):
            raise TypeError(f"Expected a path or an open binary file; got {type(file).__name__}.")
        try:
            return _read(stream)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json, NumPy and SciPy each raise their own kinds.
            raise unreadable(file, error) from error
