"""Opening paths and file objects: compressed by suffix, and written all or nothing."""

import bz2
import codecs
import errno
import gzip
import io
import itertools
import lzma
import os
import re
import stat
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import IO, Any, TypeAlias

File: TypeAlias = str | os.PathLike[str] | IO[Any]

_CODECS: dict[str, tuple[Any, Any]] = {
    ".bz2": (bz2.open, bz2.BZ2Decompressor),
    ".xz": (lzma.open, lzma.LZMADecompressor),
}
_PACKED_BYTES = 1 << 14  # Small, since what follows the end of each stream is copied.


class FormatError(ValueError):
    """A file is not what its reader expects. The message names the file and the cause."""

    __module__ = "fastsvm.io"


def is_path(file: Any) -> bool:
    return isinstance(file, str | bytes | os.PathLike)


def name_of(file: Any) -> str:
    name = file if is_path(file) else getattr(file, "name", None)
    return os.fsdecode(name) if is_path(name) else "<stream>"  # type: ignore[arg-type]


def fault_at(file: Any, line: int, cause: str) -> FormatError:
    return FormatError(f"{name_of(file)}, line {line}: {cause}")


class _JoinedStreams(io.RawIOBase):
    """Compressed streams that follow one another, as from pbzip2 or cat, with any zero padding.

    bz2.open and lzma.open take a later stream that they cannot read for the end of the file.
    """

    def __init__(self, packed: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self.packed, self.new_decompressor = packed, new_decompressor
        self.decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        text = b""
        while not text:
            data = b""
            if self.decompressor.eof:
                data = self.decompressor.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self.packed.read(_PACKED_BYTES)):
                        return 0
                self.decompressor = self.new_decompressor()
            elif self.decompressor.needs_input and not (data := self.packed.read(_PACKED_BYTES)):
                raise EOFError("it is cut short")
            text = self.decompressor.decompress(data, len(buffer))
        buffer[: len(text)] = text
        return len(text)


def _through_codec(stack: ExitStack, raw: Any, path: Any, mode: str) -> Any:
    suffix = os.path.splitext(name_of(path))[1].lower()
    if suffix == ".gz":  # No name and no time in the header, so that equal data gives equal files.
        if mode == "rb" and not raw.peek(1):  # GzipFile would read it as no rows.
            raise FormatError(f"{name_of(path)}: cannot be decompressed: it is cut short")
        return stack.enter_context(gzip.GzipFile("", mode, 6, raw, mtime=0))
    if suffix not in _CODECS:
        return raw
    open_packed, new_decompressor = _CODECS[suffix]
    if mode == "rb":
        return io.BufferedReader(_JoinedStreams(raw, new_decompressor))
    return stack.enter_context(open_packed(raw, mode))


def _checked_stream(file: Any, method: str) -> Any:
    if not hasattr(file, method):
        raise TypeError(f"Expected a path or an open file; got {type(file).__name__}.")
    return file


def text_blocks(file: Any, size: int) -> Generator[bytes, None, None]:
    """The file's text as UTF-8, about `size` bytes at a time. A file object is left open."""

    def read(size: int) -> bytes:
        try:
            data = stream.read(size)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None) or isinstance(error, io.UnsupportedOperation):
                raise
            raise FormatError(f"{name_of(file)}: cannot be decompressed: {error}") from None
        return data.encode() if isinstance(data, str) else data

    with ExitStack() as stack:
        if is_path(file):
            stream = _through_codec(stack, stack.enter_context(open(file, "rb")), file, "rb")
        else:
            stream = _checked_stream(file, "read")
        start = read(max(size, 2))
        blocks: Iterator[bytes] = itertools.chain([start], iter(partial(read, size), b""))
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As from PowerShell's >.
            blocks = map(str.encode, codecs.iterdecode(blocks, "utf-16", "replace"))
        yield from blocks


@contextmanager
def output_stream(file: Any) -> Iterator[IO[Any]]:
    """A stream that takes all that is written to it, or raises. A file object is left open."""
    if is_path(file):
        with _replacing(file) as stream:
            yield stream
    elif isinstance(file, io.FileIO):  # With no buffer, a write can stop short and raise nothing.
        with open(file.fileno(), "wb", closefd=False) as stream:
            yield stream
    else:
        yield _checked_stream(file, "write")


@contextmanager
def writer(file: Any) -> Iterator[Callable[[bytes], Any]]:
    """Give a function that writes UTF-8 text."""
    with ExitStack() as stack:
        stream = stack.enter_context(output_stream(file))
        if is_path(file):
            yield _through_codec(stack, stream, file, "wb").write
        elif hasattr(stream, "encoding"):
            yield lambda data: stream.write(data.decode())
        else:
            yield stream.write


def _descriptor(path: str) -> int | None:
    """The open file of this process that a name such as /dev/stdout leads to, if any."""
    while True:
        folder, name = os.path.split(path)
        if name.isdigit() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            return None
        path = os.path.join(folder, os.readlink(path))


@contextmanager
def _replacing(path: Any) -> Iterator[IO[bytes]]:
    """A new file that takes the path's place only once it is whole.

    It gets the old file's permissions, and a symbolic link keeps pointing at it. Pipes and devices
    cannot be replaced, so they are written directly.
    """
    path, old = os.fsdecode(path), None
    if not os.path.basename(path):
        raise IsADirectoryError(errno.EISDIR, "This does not name a file", path)
    with suppress(FileNotFoundError):
        old = os.stat(path)
    descriptor = _descriptor(path) if old else None
    if descriptor is not None or (old and not stat.S_ISREG(old.st_mode)):
        # Opening a descriptor by name would empty a file that the shell has sent it to.
        with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
            yield file
        return
    if old:
        open(path, "ab").close()  # Renaming would get round a file's being read-only.
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".fastsvm-{os.urandom(8).hex()}.part")
    create = partial(os.open, mode=0o600 if old else 0o666)
    try:
        with open(temporary, "xb", opener=create) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_permissions(old, temporary)
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.remove(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            where = " in its folder, where the new file is written first" * bool(old)
            raise type(error)(error.errno, f"{error.strerror}{where}", path) from None
        raise


def _is_same_file(source: Any, path: Any) -> bool:
    try:
        return os.path.samefile(source if is_path(source) else source.fileno(), path)
    except io.UnsupportedOperation:  # A stream in memory.
        return False


def _holds_data(path: Any) -> bool:
    """Whether the file starts with rows that have features, and is not a model."""
    with suppress(OSError, FormatError), closing(text_blocks(path, 1 << 16)) as blocks:
        start = b"\n" + next(blocks).removeprefix(codecs.BOM_UTF8)
        first = re.search(rb"[\r\n][ \t]*(svm_type|[^\s#]+[ \t]+(qid:\S+[ \t]+)?\d+:)", start)
        return first is not None and first[1] != b"svm_type"
    return False


def check_destination(path: Any, *sources: Any) -> None:
    """Fail before long work, not after it, if the result could not or must not be written."""
    if not is_path(path):
        return
    if os.path.isfile(path) and any(_is_same_file(source, path) for source in sources):
        raise ValueError(f"{name_of(path)} is an input, and writing the result would destroy it")
    if os.path.isfile(path) and _holds_data(path):
        raise ValueError(
            f"{name_of(path)} holds LIBSVM data, and writing the result would destroy it. Check "
            "the order of the arguments, or delete it first."
        )
    if not os.path.exists(path) or os.path.isdir(path) or os.path.isfile(path):
        with suppress(InterruptedError), _replacing(path):
            raise InterruptedError  # Begin the write, and take it back.


def _copy_permissions(old: os.stat_result, path: str) -> None:
    for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):  # Only some users may give a file away.
            os.chown(path, *owner)
    with suppress(OSError):  # Some file systems have no modes.
        os.chmod(path, stat.S_IMODE(old.st_mode))
