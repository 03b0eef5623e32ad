"""The parts of a stored model that are not ours, which skops writes and audits."""

import io
import zipfile
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.stats
from sklearn import feature_selection, metrics, model_selection

from fastsvm._exchange.nesting import find_parts, replace_parts
from fastsvm._files.archive import check_members

# Stands where a part was taken out. It is a plain dict, so that files name no private class.
_PLACE = "fastsvm_part"
_DISTRIBUTIONS = scipy.stats.rv_continuous, scipy.stats.rv_discrete
# skops trusts scikit-learn's estimators. They also hold these, which run no code when loaded.
_HELPERS = (
    "fastsvm.GridSearchCV",
    "fastsvm.RandomizedSearchCV",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)
# And the public splitters, metrics and feature scores, known by the ends of their names.
_FAMILIES = {
    model_selection: ("Fold", "Split", "Out"),
    metrics: ("_score", "_error", "_loss", "_corrcoef", "_deviance"),
    feature_selection: ("_classif", "_regression", "chi2"),
}


def _skops() -> Any:
    try:
        import skops.io
    except ImportError as error:
        raise ImportError(
            "Pipelines, searches and wrappers are stored with skops: install fastsvm[skops]."
        ) from error
    return skops.io


def _trusted_names() -> list[str]:
    members = (
        getattr(module, name)
        for module, endings in _FAMILIES.items()
        for name in module.__all__
        if name.endswith(endings)
    )
    return [*_HELPERS, *(f"{member.__module__}.{member.__name__}" for member in members)]


def _is_distribution(value: Any) -> bool:
    """A random search has these. Restoring one from its attributes would run text from the file."""
    dist = getattr(value, "dist", None)
    return isinstance(dist, _DISTRIBUTIONS) and type(dist) is type(
        getattr(scipy.stats, dist.name, None)
    )


def _is_place(value: Any) -> bool:
    return type(value) is dict and value.keys() == {_PLACE}


def _distribution(name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    if not isinstance(family := getattr(scipy.stats, name, None), _DISTRIBUTIONS):
        raise ValueError(f"SciPy has no distribution {name!r}")
    return family(*arguments, **keywords)


def take_apart(model: Any, is_ours: Callable[[Any], bool]) -> tuple[Any, list[Any]]:
    """The bytes of all but our estimators, and those estimators."""
    parts: list[Any] = []

    def place_of(part: Any) -> dict[str, Any]:
        if not is_ours(part):
            return {_PLACE: (part.dist.name, part.args, part.kwds)}
        parts.append(part)
        return {_PLACE: len(parts) - 1}

    skops = _skops()
    shell = replace_parts(model, lambda part: is_ours(part) or _is_distribution(part), place_of)
    try:  # skops writes a lambda or a local class by a name that it cannot find again.
        data = skops.dumps(shell)
        skops.loads(data, skops.get_untrusted_types(data=data))
    except (TypeError, AttributeError, ImportError, RecursionError) as error:
        raise ValueError(f"skops cannot store and restore one of its parts ({error})") from error
    return np.frombuffer(data, np.uint8), parts


def put_together(shell: Any, parts: list[Any], trusted: Iterable[Any]) -> Any:
    skops, data = _skops(), shell.tobytes()
    check_members(zipfile.ZipFile(io.BytesIO(data)), len(data))
    named = (t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in trusted)
    allowed = [*_trusted_names(), *named]
    if unknown := [name for name in skops.get_untrusted_types(data=data) if name not in allowed]:
        raise ValueError(
            f"it holds {', '.join(unknown)}, which could run code. If you trust the file, pass "
            f"trusted={unknown!r}"
        )

    def part_at(place: dict[str, Any]) -> Any:
        key = place[_PLACE]
        return parts[key] if isinstance(key, int) else _distribution(*key)

    model = skops.loads(data, allowed)
    if sum(isinstance(place[_PLACE], int) for place in find_parts(model, _is_place)) != len(parts):
        raise ValueError("its estimators do not all have their places")
    return replace_parts(model, _is_place, part_at)
