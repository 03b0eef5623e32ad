from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

from fastsvm._runtime.arrays import Floats

MAX_INDEX: int

class Fault(IntEnum):
    NO_FAULT = 0
    BAD_LEADING = 1
    BAD_ENTRY = 2
    BAD_VALUE = 3
    LARGE_INDEX = 4
    FALLING_INDEX = 5

def parse_rows(text: bytes, n_leading: int) -> tuple[tuple[NDArray[Any], ...], int, int, int]: ...
def format_rows(
    leading: Floats,
    leading_digits: NDArray[Any],
    starts: NDArray[Any],
    indices: NDArray[Any],
    values: Floats,
    digits: int,
    closing_space: bool,
) -> bytes: ...
