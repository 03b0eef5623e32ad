import bz2
import gzip
import io
import lzma
import os
import stat
import threading
import tracemalloc
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from fastsvm._files import rows, streams
from fastsvm.io import FormatError, iter_libsvm, read_libsvm, write_libsvm

CLEAN = b"1 1:0.5 3:-2\n-1\n2 2:1e-3 4:7\n"
X_CLEAN, Y_CLEAN = [[0.5, 0, -2, 0], [0, 0, 0, 0], [0, 1e-3, 0, 7]], [1, -1, 2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and modes")


def read(text, **options):
    X, y = read_libsvm(io.BytesIO(text), **options)
    return X.toarray() if sp.issparse(X) else X, y


def random_data(n=300):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 9)) * (rng.random((n, 9)) < 0.4), rng.normal(size=n)


@pytest.mark.parametrize("block", [1, 5, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b"\t"),
        CLEAN.replace(b" ", b"   ").replace(b"\n", b" \n  "),
        CLEAN.replace(b"\n", b"\n\n"),
        CLEAN.replace(b"\n", " # café 9:9, x\n".encode()),
        CLEAN.rstrip(),
        CLEAN.decode().replace("\n", " # \U0001f600\r\n").encode("utf-16"),
        f"\ufeff{CLEAN.decode()}".encode("utf-16-be"),
        b"\xef\xbb\xbf# A title\n" + CLEAN,
        b"+1 qid:3 1:.5 3:-2.\n-1.0 qid:4\n2 qid:4 2:+1E-03 004: 7#\n",
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(text, block, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_BYTES", block)
    X, y = read(text)
    assert_array_equal(X, X_CLEAN)
    assert_array_equal(y, Y_CLEAN)


@pytest.mark.parametrize("block", [64, 1 << 20])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1,0.5,0,-2", "looks like CSV"),
        (b"label;width;height", "looks like CSV"),
        (b"1,2024-01-02 10:30:00,5", "looks like CSV"),
        (b"1 0.5 0 -2", "as in a table"),
        (b"1:0.5 2:1", "no label"),
        (b"cat 1:0.5", "label 'cat'"),
        (b"1,2 1:0.5", "one label"),
        (b"1 1:0,5", "value in '1:0,5'"),
        (b"1 1:nan", "not a finite"),
        (b"1 1:1e999", "not a finite"),
        (b"1 1: 2:3", "value in '1:'"),
        (b"1 1:2 3", "found '3'"),
        (b"1 -1:2", "whole index"),
        (b"1 2:1 2:1", "must rise"),
        (b"1 2:1 1:1", "must rise"),
        (b"1 18446744073709551617:1", "limit of 2147483647"),
        (b"1 2147483648:1", "limit of 2147483647"),
        (b"1 0:1", "zero_based=True"),
        (b"1 1:\x1b[2J", r"\\x1b"),
        ("1 1:2".encode("utf-16"), "UTF-16"),
        (gzip.compress(CLEAN, mtime=0), "ends in .gz"),
        (b"svm_type c_svc", "order of the arguments"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(line, cause, block, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_BYTES", block)
    path = tmp_path / "bad"
    path.write_bytes(b"1 1:2\r\n\r\n" * 20 + line + b"\n" + CLEAN)
    with pytest.raises(FormatError, match=f"bad, line 41: .*{cause}"):
        read_libsvm(path)


def test_utf16_that_ends_inside_a_digit_is_refused():
    with pytest.raises(FormatError, match="line 2: the value in '1:2"):
        read("1 1:1\n1 1:25".encode("utf-16")[:-1])


@pytest.mark.parametrize("piece", [7, 1 << 14])
@pytest.mark.parametrize(("name", "codec"), [("a.gz", gzip), ("a.bz2", bz2), ("a.xz", lzma)])
def test_every_stream_of_an_archive_is_read_or_reported(name, codec, piece, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_PACKED_BYTES", piece)
    monkeypatch.setattr(rows, "BLOCK_BYTES", 16)
    path, packed, empty = tmp_path / name, codec.compress(CLEAN), codec.compress(b"")
    for padding in (b"", bytes(4), bytes(40), empty):
        path.write_bytes((packed + padding) * 3)
        assert_array_equal(read_libsvm(path)[0].toarray(), X_CLEAN * 3)
    for at in range(1, len(packed), 3):
        path.write_bytes(packed + packed[:at])
        with pytest.raises(FormatError):
            read_libsvm(path)
        path.write_bytes(packed + packed[:at] + bytes([packed[at] ^ 1]) + packed[at + 1 :])
        with suppress(FormatError):  # Some bits, such as those of gzip's date, mean nothing.
            assert_array_equal(read_libsvm(path)[1], Y_CLEAN * 2)
    for data in (b"", packed + CLEAN, packed + bytes(8) + b"x"):
        path.write_bytes(data)
        with pytest.raises(FormatError, match="cannot be decompressed"):
            read_libsvm(path)


def test_endless_lines_are_refused(monkeypatch):
    monkeypatch.setattr(rows, "MAX_LINE_BYTES", 2 << 20)
    for filler, cause in [(b"\0", "binary"), (b"1", "over 2 MiB")]:
        stream = io.BytesIO(filler * (20 << 20))
        with pytest.raises(FormatError, match=cause):
            read_libsvm(stream, n_jobs=2)
        assert stream.tell() <= 3 << 20


def test_widths_and_first_indices():
    assert read(CLEAN, n_features=6)[0].shape == (3, 6)
    assert read(b"")[0].shape == (0, 0)
    assert read_libsvm(io.BytesIO(b"1 2147483647:1"))[0].shape == (1, 2**31 - 1)
    assert_array_equal(read(b"1 0:5 1:6\n1 0:7")[0], [[5, 6], [7, 0]])
    assert_array_equal(read(b"1 0:5\n1 1:7", zero_based=True)[0], [[5, 0], [0, 7]])
    assert_array_equal(read(b"1 1:7", zero_based=True)[0], [[0, 7]])
    assert read(CLEAN, dtype="float32")[0].dtype == np.float32
    for text, options, cause in [
        (CLEAN, {"n_features": 3}, "line 3: index 4 is beyond n_features=3"),
        (CLEAN, {"n_features": 10**12}, "n_features must be"),
        (b"1 0:5", {"zero_based": False}, "index 0 is used"),
        (b"1 1:1e300", {"dtype": np.float32}, "overflows float32"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read(text, **options)


def test_precomputed_rows():
    K, stream = np.array([[4, 0, 1], [0, 5, 2], [1, 2, 6]]), io.BytesIO()
    write_libsvm(stream, K, [1, 2, 3], precomputed=True)
    lines = stream.getvalue().splitlines(keepends=True)
    assert lines[1] == b"2 0:2 1:0 2:5 3:2\n"
    for text in (b"".join(lines), b"".join(lines[::-1])):
        X, y = read(text, precomputed=True)
        assert_array_equal(X, K)
        assert_array_equal(y, [1, 2, 3])
    with pytest.raises(FormatError, match=r"line 1: .*serial_number"):
        read(CLEAN, precomputed=True)
    with pytest.raises(FormatError, match=r"line 2: .*every index up to 2"):
        read(b"1 0:1 1:1 2:1\n1 0:2 2:1\n", precomputed=True)


@pytest.mark.parametrize("name", ["data", "data.gz", "data.bz2", "data.xz"])
@pytest.mark.parametrize("container", [np.asarray, sp.coo_matrix, sp.csc_array, pd.DataFrame])
def test_written_files_read_back_exactly(name, container, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "ENTRIES_PER_WRITE", 50)
    X, y = random_data()
    write_libsvm(tmp_path / name, container(X), y)
    for load in (read_libsvm, load_svmlight_file)[: 1 if name.endswith("xz") else 2]:
        X_read, y_read = load(str(tmp_path / name))
        assert_array_equal(X_read.toarray(), X)
        assert_array_equal(y_read, y)


def test_reads_scikit_learns_files_from_text_streams():
    stream = io.BytesIO()
    dump_svmlight_file(*random_data(), stream, comment="a note")
    X, y = read_libsvm(io.StringIO(stream.getvalue().decode()), zero_based=True)
    theirs = load_svmlight_file(io.BytesIO(stream.getvalue()))
    assert_array_equal(X.toarray(), theirs[0].toarray())
    assert_array_equal(y, theirs[1])


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_damaged_archives_are_named(suffix, tmp_path):
    path = tmp_path / f"data{suffix}"
    write_libsvm(path, *random_data())
    for damaged in (path.read_bytes()[:-20], CLEAN * 9):
        path.write_bytes(damaged)
        with pytest.raises(FormatError, match=f"data{suffix}: cannot be decompressed"):
            read_libsvm(path)


@pytest.mark.parametrize("batch_size", [1, 64, 300, 1000])
def test_batches_add_up_to_the_file(batch_size, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_BYTES", 1000)
    X, y = random_data()
    write_libsvm(tmp_path / "data", X, y)
    parts, labels = zip(*iter_libsvm(tmp_path / "data", 9, batch_size=batch_size), strict=True)
    assert all(len(batch) == batch_size for batch in labels[:-1])
    assert_array_equal(sp.vstack(parts).toarray(), X)
    assert_array_equal(np.concatenate(labels), y)


def test_batches_take_constant_memory(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_BYTES", 1 << 14)
    stream = io.BytesIO(CLEAN * 150_000)
    tracemalloc.start()
    n_rows = sum(len(y) for _, y in iter_libsvm(stream, 4, batch_size=2000, n_jobs=2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_rows == 450_000 and peak < 1 << 20


def read_slowly(text):
    """The same grammar, by other means. Raises ValueError."""
    found = []
    for line in text.splitlines():
        words = line.split(b"#")[0].split()
        while joins := [i for i, word in enumerate(words[:-1]) if word.endswith(b":")]:
            words[joins[0] : joins[0] + 2] = [words[joins[0]] + words[joins[0] + 1]]
        if words:
            pairs = [word.split(b":") for word in words[1:]]
            entries = [
                (int(index) if index.isdigit() else -1, float(value)) for index, value in pairs
            ]
            indices = [index for index, _ in entries]
            numbers = [float(words[0]), *(value for _, value in entries)]
            rising = indices == sorted(set(indices)) and all(0 <= i <= 2**30 for i in indices)
            if not (rising and np.isfinite(numbers).all()):
                raise ValueError
            found.append((numbers, indices))
    return found


def test_fuzzed_files_are_read_rightly_or_refused():
    rng, n_read = np.random.default_rng(0), 0
    alphabet = b"0123456789" * 2 + b"  \t::\n\r..--+eE#,x\0\xff"
    for _ in range(2000):
        text = bytearray(CLEAN)
        for at in rng.integers(len(CLEAN), size=rng.integers(1, 4)):
            text[at : at + rng.integers(3)] = bytes(
                rng.choice(list(alphabet), rng.integers(3)).tolist()
            )
        try:
            expected = read_slowly(bytes(text))
        except ValueError:
            with pytest.raises(FormatError, match=r"line \d"):
                read_libsvm(io.BytesIO(text), zero_based=True)
            continue
        X, y = read_libsvm(io.BytesIO(text), zero_based=True)
        assert [([t, *r.data], list(r.indices)) for t, r in zip(y, X, strict=True)] == expected
        n_read += 1
    assert 200 < n_read < 1800


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[1.0]], ["a"], "only numbers"),
        ([[1.0]], pd.Series(["1"]), "only numbers"),
        ([[np.nan]], [1], "NaN"),
        (pd.DataFrame({"a": pd.array([None], "Int64"), "b": [0.5]}), [1], "missing"),
        (sp.csr_array([[np.inf]]), [1], "NaN"),
        ([[1.0]], [1, 2], "one value for each row"),
        ([[1.0]], [2**53 + 1], "beyond"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        write_libsvm(io.BytesIO(), X, y)


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(CLEAN)
    with pytest.raises(KeyboardInterrupt), streams.writer(path) as write:
        write(b"1 1:")
        raise KeyboardInterrupt
    assert path.read_bytes() == CLEAN and os.listdir(tmp_path) == ["data"]
    with pytest.raises(FileNotFoundError, match=r"missing.data'$"):
        write_libsvm(tmp_path / "missing" / "data", X_CLEAN, Y_CLEAN)


@posix_only
def test_writing_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch()
    usual = target.stat().st_mode
    target.chmod(0o640)
    link.symlink_to("target")
    for path in (link, tmp_path / "new"):
        write_libsvm(path, [[2]], [1])
    assert link.is_symlink() and target.read_bytes() == b"1 1:2\n"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert (tmp_path / "new").stat().st_mode == usual


@posix_only
def test_pipes_and_descriptors_are_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    thread = threading.Thread(target=write_libsvm, args=(tmp_path / "pipe", X_CLEAN, Y_CLEAN))
    thread.start()
    assert_array_equal(read_libsvm(tmp_path / "pipe")[1], Y_CLEAN)
    thread.join()
    with open(tmp_path / "log", "wb", buffering=0) as log:
        log.write(b"before\n")
        write_libsvm(f"/dev/fd/{log.fileno()}", [[2]], [1])
        log.write(b"after\n")
    assert (tmp_path / "log").read_bytes() == b"before\n1 1:2\nafter\n"
