"""Finding and replacing the estimators inside pipelines, searches and other wrappers."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator


def find_parts(model: Any, is_wanted: Callable[[Any], bool]) -> Iterator[Any]:
    """Each wanted object in the model, once, in a fixed order. They are not looked into."""
    seen, waiting = set(), [model]
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if is_wanted(value):
            yield value
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list | tuple):
            waiting += value
        elif isinstance(value, np.ndarray):
            waiting += np.asarray(value).ravel().tolist() if value.dtype == object else ()
        elif isinstance(value, BaseEstimator) or type(value).__module__.startswith("sklearn."):
            waiting += getattr(value, "__dict__", {}).values()


def replace_parts(
    model: Any, is_wanted: Callable[[Any], bool], replace: Callable[[Any], Any]
) -> Any:
    """A deep copy of the model, with a replacement wherever it has a wanted object."""
    memo = {id(part): replace(part) for part in find_parts(model, is_wanted)}
    # A search's table of candidates is in masked arrays, which do not pass the memo on.
    for column in find_parts(model, np.ma.isMaskedArray):
        memo[id(column)] = np.ma.array(deepcopy(column.data, memo), mask=column.mask.copy())
    return deepcopy(model, memo)
