"""What each estimator's fitted state consists of, checked before compiled code may trust it.

Files and other libraries' models come in through here. To add an estimator, write a function that
takes each of its attributes and list it in `ESTIMATORS`.
"""

import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm._estimators.callable_kernel import count_rows
from fastsvm._estimators.parameters import COMMON_RULES, KERNEL_RULES, check_parameters
from fastsvm._model.probability import N_MARKS
from fastsvm._runtime.sparse import canonical_csr

_TYPES = {"double": "d", "float": "fd", "int": "bhilq", "bool": "?"}
# How much larger a sparse matrix may get by being made dense. No fit comes near it.
_MOST_GROWTH = 1000
# A dense matrix with no rows takes no room in a file, but its width does in memory.
_WIDEST_EMPTY = 1 << 24
# What a fit reports about itself. Nothing computes with these, and imported models lack some.
_REPORTS = (
    *("objective_", "dual_gap_", "kkt_violation_", "margin_", "n_iter_", "fit_status_"),
    *("shape_fit_", "epsilon_", "radius_", "class_weight_", "inertia_", "labels_"),
    *("initial_centers_", "_sklearn_output_config"),
)


def require(condition: Any, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


class Attributes:
    """Moves attributes from `given` to `taken`. Sizes that have the same name must be equal."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = given
        self.taken = {name: given[name] for name in _REPORTS if name in given}
        self.sizes: dict[str, int] = {}

    def has(self, name: str) -> bool:
        return self.given.get(name) is not None

    def take(self, name: str) -> Any:
        require(name in self.given, f"{name} is missing")
        self.taken[name] = self.given[name]
        return self.given[name]

    def number(
        self, name: str, kind: Any = float, low: float = -math.inf, high: float = math.inf
    ) -> Any:
        value = self.take(name)
        is_sound = isinstance(value, kind) and low <= value <= high and math.isfinite(value)
        require(is_sound, f"{name} has the wrong type or is out of range")
        return value

    def array(
        self, name: str, kind: str | None, *dimensions: str | int, sparse: bool = False
    ) -> Any:
        array = self.take(name)
        if sparse and sp.issparse(array):
            if array.ndim == 2 or array.format == "csr":  # Or it is SciPy 1.13's COO vector.
                array = self.taken[name] = canonical_csr(array)
        else:
            require(isinstance(array, np.ndarray), f"{name} is not an array")
        require(kind is None or array.dtype.char in _TYPES[kind], f"{name} has type {array.dtype}")
        require(array.ndim == len(dimensions), f"{name} has shape {array.shape}")
        wanted = tuple(
            self.sizes.setdefault(dimension, size) if isinstance(dimension, str) else dimension
            for dimension, size in zip(dimensions, array.shape, strict=True)
        )
        require(array.shape == wanted, f"{name} has shape {array.shape}, where {wanted} would fit")
        if kind in ("double", "float"):
            values = array.data if sp.issparse(array) else array
            require(np.isfinite(values).all(), f"{name} holds NaN or infinity")
        return array

    def rows(self, name: str, kind: str, height: str) -> Any:
        """Rows of features, as the compiled loops need them."""
        X = self.array(name, kind, height, "features", sparse=True)
        most = math.inf if sp.issparse(X) or len(X) else _WIDEST_EMPTY
        require(1 <= X.shape[1] <= most, f"{name} has shape {X.shape}")
        self.taken[name] = X if sp.issparse(X) else np.ascontiguousarray(X)
        return X


def _features(found: Attributes) -> None:
    found.sizes["features"] = found.number("n_features_in_", int, 1)
    if found.has("feature_names_in_"):
        found.array("feature_names_in_", None, "features")


def _classes(found: Attributes) -> int:
    n_classes = len(found.array("classes_", None, "classes"))
    least = 1 if found.has("_imported") else 2  # LIBSVM trains on a single label.
    require(n_classes >= least, "classes_ has too few classes")
    return n_classes


def _is_multilabel(found: Attributes) -> bool:
    return "_is_multilabel" in found.given and found.number("_is_multilabel", bool)


def _sigmoids(found: Attributes, n_outputs: int) -> None:
    n_sigmoids = n_outputs if len(found.array("probA_", "double", "sigmoids")) else 0
    for name in ("probA_", "probB_"):
        found.array(name, "double", n_sigmoids)


def _kernel(found: Attributes) -> Any:
    found.number("_degree", int, 0, 2**31 - 1)
    found.number("_gamma", low=0)
    found.number("_coef0")
    kernel = found.take("_kernel")
    require(KERNEL_RULES["kernel"].accepts(kernel), "the kernel is unknown")
    return kernel


def _imported(found: Attributes) -> Mapping[str, Any]:
    if not found.has("_imported"):
        return {}
    extras = Attributes(found.take("_imported"))
    if extras.has("order"):
        order = extras.array("order", "int", found.sizes.get("classes", 0))
        require(np.array_equal(np.sort(order), np.arange(len(order))), "the class order is broken")
    if "density_marks" in extras.given:
        extras.array("density_marks", "double", N_MARKS)
    return extras.given


def _kernel_machine(
    found: Attributes, n_groups: int, n_rows: str | int, n_outputs: str | int
) -> None:
    kernel, imported = _kernel(found), _imported(found)
    if not (callable(kernel) or imported.get("any_width")) or found.has("n_features_in_"):
        _features(found)
    support = found.array("support_", "int", "vectors")
    n_support = found.array("_n_support", "int", n_groups).tolist()
    require(min(n_support) >= 0 and sum(n_support) == len(support), "n_support_ does not add up")
    found.array("dual_coef_", "double", n_rows, "vectors")
    n_found = len(found.array("intercept_", "double", n_outputs))
    require(n_found or n_outputs == 0, "intercept_ is empty")
    found.taken |= {"_centre": None, "_support_rows": None}
    if callable(kernel):
        n_given = count_rows(found.take("_support_rows"))
        require(n_given == len(support), "the support rows do not match support_")
    last = found.sizes.get("features", math.inf) if kernel == "precomputed" else math.inf
    require(np.all((support >= 0) & (support < last)), "support_ is out of range")
    if callable(kernel) or kernel == "precomputed":
        found.taken["support_vectors_"] = np.empty((0, 0))
        return
    vectors = found.rows("support_vectors_", "float", "vectors")
    if found.has("_scaled_vectors"):
        found.rows("_scaled_vectors", "double", "vectors")
    if found.has("_centre"):
        found.array("_centre", "double", "features")
        is_full = math.prod(vectors.shape) <= _MOST_GROWTH * (vectors.size + 1000)
        require(is_full, "the support vectors are too sparse to have been centred")
    if sp.issparse(vectors):
        found.taken["dual_coef_"] = type(vectors)(found.taken["dual_coef_"])


def _kernel_classifier(found: Attributes) -> None:
    k = _classes(found)
    if _is_multilabel(found):
        _kernel_machine(found, 1, k, k)
        _sigmoids(found, k)
        require(found.take("_has_weight") is None, "_has_weight does not apply to labels")
        return
    _kernel_machine(found, k, k - 1, n_pairs := k * (k - 1) // 2)
    _sigmoids(found, n_pairs)
    require(found.array("_has_weight", "bool", k).sum() >= min(k, 2), "too few classes weigh")


def _kernel_regressor(found: Attributes) -> None:
    _kernel_machine(found, 1, "targets", "targets")


def _detector(found: Attributes) -> None:
    _kernel_machine(found, 1, 1, 1)
    found.array("offset_", "double", 1)


def _scores_of_classes(found: Attributes) -> int:
    """Take the classes and the sigmoids of a classifier that has a score for each class."""
    is_multilabel = _is_multilabel(found)
    n_scores = k if (k := _classes(found)) > 2 or is_multilabel else 1
    if found.has("probA_"):
        _sigmoids(found, n_scores)
    return n_scores


def _linear(found: Attributes, n_outputs: int, *, is_flat: bool = False) -> None:
    _features(found)
    outputs = () if is_flat else (n_outputs,)
    found.array("coef_", "double", *outputs, "features", sparse=True)
    if isinstance(found.take("intercept_"), np.ndarray):
        found.array("intercept_", "double", n_outputs)
    else:
        found.number("intercept_")
    found.taken["_duals"] = None
    if found.has("_duals"):
        found.array("_duals", "double", "samples", "problems")


def _nystroem(found: Attributes, n_outputs: int) -> None:
    _features(found)
    require(_kernel(found) != "precomputed", "the kernel is unknown")
    found.rows("landmarks_", "float", "landmarks")
    found.array("dual_coef_", "double", n_outputs, "landmarks")
    found.array("intercept_", "double", n_outputs)


def _kmeans(found: Attributes) -> None:
    _features(found)
    found.array("cluster_centers_", "float", found.number("_n_features_out", int, 1), "features")


# The name in a file, the module that has the class, and what takes its attributes.
ESTIMATORS: Mapping[str, tuple[str, Callable[[Attributes], None]]] = {
    "SVC": ("fastsvm", _kernel_classifier),
    "NuSVC": ("fastsvm", _kernel_classifier),
    "SVR": ("fastsvm", _kernel_regressor),
    "NuSVR": ("fastsvm", _kernel_regressor),
    "OneClassSVM": ("fastsvm", _detector),
    "SVDD": ("fastsvm", _detector),
    "LinearSVC": ("fastsvm", lambda found: _linear(found, _scores_of_classes(found))),
    "LinearSVR": (
        "fastsvm",
        lambda found: _linear(found, 1, is_flat=np.ndim(found.take("coef_")) == 1),
    ),
    "NystroemSVC": ("fastsvm", lambda found: _nystroem(found, _scores_of_classes(found))),
    "NystroemSVR": ("fastsvm", lambda found: _nystroem(found, 1)),
    "KMeans": ("fastsvm.cluster", _kmeans),
}


def class_named(name: str) -> Any:
    require(name in ESTIMATORS, f"this version of fastsvm has no estimator {name!r}")
    return getattr(import_module(ESTIMATORS[name][0]), name)


def checked_state(
    name: str, parameters: Mapping[str, Any], fitted: Mapping[str, Any]
) -> dict[str, Any]:
    """The fitted attributes, or a ValueError if they do not fit together. `dual_coef_` is dense."""
    check_parameters(name, parameters, getattr(class_named(name), "_rules", COMMON_RULES))
    found = Attributes(fitted)
    ESTIMATORS[name][1](found)
    return found.taken


def assemble(name: str, parameters: Mapping[str, Any], fitted: Mapping[str, Any]) -> Any:
    state = checked_state(name, parameters, fitted)
    model = class_named(name)(**parameters)
    model.__setstate__(vars(model) | state)
    return model
