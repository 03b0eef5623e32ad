from typing import Any

from fastsvm._runtime.arrays import Floats, Indices

def list_pairs(labels: Indices, n_classes: int, weights: Floats) -> tuple[Any, Any, Any, Any]: ...
def list_members(
    by_class: Indices, class_starts: Indices, classes: Any, chosen: Indices
) -> tuple[Any, Any, Any, Any]: ...
