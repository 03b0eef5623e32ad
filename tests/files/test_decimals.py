"""Numbers are read and written as Python's own exact conversions do it."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastsvm._files.rows import EXACT, write_rows
from fastsvm._files.text_rows import parse_rows


def awkward_numbers(n=8000):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(2**64, size=n, dtype=np.uint64).view(np.float64)
    powers = np.concatenate([10.0 ** np.arange(-323, 309), 2.0 ** np.arange(-1074, 1024)])
    short = rng.integers(-(10**7), 10**7, n) / 10.0 ** rng.integers(12, size=n)
    ties = [0.0, -0.0, 999999.5, 0.5, 2.5, 1234565.0, 1e15 + 0.5, 0.000099999951, 2.0**53 + 2]
    extreme = [np.finfo(float).max, np.finfo(float).tiny]
    neighbours = np.nextafter(powers, 0), np.nextafter(powers, np.inf)
    return np.concatenate(
        [
            any_bits[np.isfinite(any_bits)],
            rng.normal(size=n),
            short,
            powers,
            *neighbours,
            ties,
            extreme,
        ]
    )


def written(values, digits):
    pieces = []
    write_rows(pieces.append, values[:, None], leading_digits=digits)
    return b"".join(pieces).decode().split()


def assert_read_as_python_does(words):
    rows, _, fault, _ = parse_rows("\n".join([*words, ""]).encode(), 1)
    assert not fault
    expected = np.array([float(word) for word in words])
    assert_array_equal(rows[0][:, 0].view(np.int64), expected.view(np.int64))


@pytest.mark.parametrize("layout", ["%r", "%.6g", "%.15g", "%.17g", "%+.18E", "%.25e", "%.30f"])
def test_reading_rounds_correctly(layout):
    words = [layout % value for value in awkward_numbers().tolist()]
    assert_read_as_python_does([word for word in words if np.isfinite(float(word))])


def test_reading_rounds_correctly_beside_halfway_points():
    words = []
    with localcontext(prec=1200):
        for value in np.abs(awkward_numbers(300)[:900]).tolist():
            halfway = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
            words += [f"{halfway:.{digits}e}" for digits in (17, 18, 19, 24, 800)]
    odd = [
        "9007199254740993",
        "1.",
        ".5",
        "-.5e-0",
        "00012",
        "0" * 30,
        "1e-400",
        "0e999999999999999",
    ]
    assert_read_as_python_does([*words, *odd, "0." + "0" * 400 + "1e400", "9" * 19, "9" * 20])


@pytest.mark.parametrize("digits", [6, 8, 17])
def test_writing_matches_printf(digits):
    values = awkward_numbers()
    assert written(values, digits) == [f"{value:.{digits}g}" for value in values.tolist()]


def test_exact_writing_reads_back_and_stays_short():
    values = awkward_numbers()
    assert_array_equal([float(word) for word in written(values, EXACT)], values)
    short = ["0.1", "-3", "1e-05", "0.0001", "123456.789", "1e+100", "0.30000000000000004"]
    assert written(np.array(short, dtype=float), EXACT) == short
