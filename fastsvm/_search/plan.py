"""Sorting a search's candidates by what they have in common."""

import math
from collections.abc import Hashable, Mapping, Sequence
from copy import copy, deepcopy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from fastsvm._estimators.classifiers import SVC, NuSVC
from fastsvm._estimators.linear import LinearSVC, LinearSVR
from fastsvm._estimators.novelty import SVDD, OneClassSVM
from fastsvm._estimators.regressors import SVR, NuSVR
from fastsvm._search.wrappers import Receiver, unwrap

# Exact types: a subclass may fit or predict in its own way.
_PATH_PARAMETER: dict[type, str] = {
    **dict.fromkeys((SVC, SVR, NuSVR, LinearSVC, LinearSVR), "C"),
    **dict.fromkeys((NuSVC, OneClassSVM, SVDD), "nu"),
}


class Path(NamedTuple):
    """Candidates whose final estimators differ only in `parameter`, in increasing order of it."""

    estimator: Any
    parameter: str | None  # None if the one candidate must be fitted on its own.
    values: list[Any]
    candidates: list[int]
    height: int = 1  # How many folds are solved as one stack.

    def at(self, position: int) -> Any:
        """A new, unfitted estimator for one of the candidates."""
        if self.parameter is None:
            return clone(self.estimator)
        estimator = copy(self.estimator)
        if isinstance(getattr(estimator, "random_state", None), RandomState):
            estimator.random_state = deepcopy(estimator.random_state)
        setattr(estimator, self.parameter, self.values[position])
        return estimator


class Group(NamedTuple):
    """Paths whose final estimators get the same data."""

    wrappers: Any  # Unfitted, around a `Receiver`. None if the paths' estimators are whole.
    pairwise: bool
    paths: list[Path]


class Job(NamedTuple):
    """Some of a group's paths on one split, or one path on a stack of splits from that one on."""

    group: int
    split: int
    paths: Sequence[int]


def _identity(params: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(
        (name, type(value), value if isinstance(value, str | Real) else id(value))
        for name, value in params.items()
    )


def path_parameter(estimator: Any) -> str | None:
    """What warm starts follow. None if fitting would run the user's code."""
    if callable(getattr(estimator, "kernel", None)) or hasattr(estimator, "_skl_callbacks"):
        return None
    return _PATH_PARAMETER.get(type(estimator))


def has_several_labels(estimator: Any, y: Any) -> bool:
    """Paths hold one label for each row."""
    return is_classifier(estimator) and np.ndim(y) > 1 and np.shape(y)[1] > 1


def make_plan(estimator: Any, candidates: list[dict[str, Any]], *, whole: bool) -> list[Group]:
    """With `whole`, wrappers are not taken apart."""
    names, default = unwrap(estimator)
    outer = ["__".join(names[:depth]) for depth in range(len(names))]
    reshaping = {*outer, *(f"{name}__steps".removeprefix("__") for name in outer)}
    if whole or any(reshaping & params.keys() for params in candidates):
        names, default = [], estimator
    name, prefix = "__".join(names), "".join(f"{name}__" for name in names)
    groups: dict[Hashable, Group] = {}
    paths: dict[Hashable, Path] = {}
    for index, params in enumerate(candidates):
        final = params.get(name, default)
        parameter = _PATH_PARAMETER.get(type(final), "")
        value = params.get(prefix + parameter, getattr(final, parameter, None))
        fixed = {key: params[key] for key in params if key != prefix + parameter}
        is_ordinary = isinstance(value, Real) and 0 < float(value) < math.inf
        path = paths.get(_identity(fixed)) if is_ordinary else None
        if path is None:
            model = clone(estimator).set_params(**clone(params, safe=False))
            final = unwrap(model, len(names))[1]
            path = Path(final, path_parameter(final) if is_ordinary else None, [], [])
            if path.parameter is not None:
                paths[_identity(fixed)] = path
            earlier = {k: v for k, v in params.items() if k != name and not k.startswith(prefix)}
            pairwise = get_tags(model).input_tags.pairwise
            group = Group(model.set_params(**{name: Receiver()}) if names else None, pairwise, [])
            groups.setdefault((_identity(earlier), pairwise), group).paths.append(path)
        position = sum(other <= value for other in path.values)
        path.values.insert(position, value)
        path.candidates.insert(position, index)
    return list(groups.values())


def list_jobs(groups: list[Group], n_splits: int, *, shared: bool | None = None) -> list[Job]:
    """For all the paths, or those that are `shared` or not."""
    jobs = []
    for index, group in enumerate(groups):
        chosen = [k for k, path in enumerate(group.paths) if shared in (None, bool(path.parameter))]
        unstacked = [k for k in chosen if group.paths[k].height == 1]
        stacked = [k for k in chosen if group.paths[k].height > 1]
        # A large C takes longest, so it must not come last.
        for k in sorted(stacked, key=lambda k: -group.paths[k].values[-1]):
            jobs += [Job(index, split, [k]) for split in range(0, n_splits, group.paths[k].height)]
        if unstacked:
            jobs += [Job(index, split, unstacked) for split in range(n_splits)]
    return jobs


def divide(jobs: list[Job], n_wanted: int) -> list[Job]:
    """Cut jobs up until there are about `n_wanted`. Each piece fits the earlier steps again."""
    n_pieces = -(-n_wanted // max(len(jobs), 1))
    return [
        job._replace(paths=job.paths[first::n_pieces])
        for job in jobs
        for first in range(min(n_pieces, len(job.paths)))
    ]
