from typing import Any

from fastsvm._runtime.arrays import Indices

def first_equal(parts: list[tuple[Any, Indices]], rows: Indices) -> Indices: ...
