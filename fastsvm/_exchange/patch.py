"""Making scikit-learn's own SVM classes fit and predict by fastsvm.

Their methods are replaced, and not their names, so it does not matter who imported them first. A
model holds only what `to_sklearn` would give it. The fastsvm estimator that predicts for it, its
twin, is kept apart from it, and is made again when the model changes.
"""

import logging
import math
import operator
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial, wraps
from numbers import Integral
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import sklearn
from joblib.parallel import BatchedCalls
from sklearn import svm
from sklearn.svm._base import BaseLibSVM, BaseSVC
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if

from fastsvm._estimators.blockwise import is_dask_array
from fastsvm._exchange.conversion import (
    one_from_sklearn,
    one_to_sklearn,
    shared_parameters,
    sklearn_name,
)
from fastsvm._exchange.state import class_named
from fastsvm._runtime.arrays import dense

# The releases whose private attributes the conversion is tested with.
TESTED_RELEASES = ("1.6", "1.7", "1.8", "1.9", "1.10")
# What a subclass may redefine without changing how its base class fits or predicts.
_HARMLESS = {"_parameter_constraints", "_abc_impl", "_more_tags", "_estimator_type"}
# A twin would miss a change made in place to these. Each is compared at every prediction, or if
# that would be slow, made read-only.
_WATCHED = ("_intercept_", "_n_support", "_dual_coef_", "_probA", "_probB", "support_vectors_")
_MOST_COMPARED_BYTES = 1 << 15
_OF_COLUMNS = ("n_features_in_", "feature_names_in_")
_ABSENT = object()

_logger = logging.getLogger("fastsvm")
_undo: list[Callable[[], None]] = []


class _Twin(NamedTuple):
    estimator: Any
    attributes: tuple[Any, ...]
    compared: list[Any]
    contents: list[bytes]


_twins: WeakKeyDictionary[Any, _Twin] = WeakKeyDictionary()


@lru_cache(maxsize=64)
def _name_of(kind: Any) -> str | None:
    """Which SVM this class is, unless it is a subclass with workings of its own."""
    if (name := sklearn_name(kind)) is None or kind.__eq__ is not object.__eq__:
        return None
    base = getattr(svm, name)
    inner = {key for key in dir(base) if key.startswith("_") and not key.endswith("__")}
    inner = inner - _HARMLESS | {"decision_function"}  # Some of scikit-learn's `predict`s call it.
    added = (parent for parent in kind.__mro__ if parent not in base.__mro__)
    return None if any(inner & vars(parent).keys() for parent in added) else name


def _obstacle(model: Any) -> str | None:
    """Why fastsvm would not do what scikit-learn does with this model, if there is a reason."""
    if _name_of(model.__class__) is None:
        return "it is a subclass that replaces inner methods"
    if isinstance(model, svm.NuSVC) and model.class_weight is not None:
        return "scikit-learn's NuSVC ignores class_weight, and fastsvm's does not"
    return None


def _fitted(model: Any, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
    """The attributes that a fit gives scikit-learn's model."""
    name: Any = _name_of(model.__class__)
    parameters = {key: getattr(model, key) for key in shared_parameters(name)}
    if not isinstance(model.random_state, Integral):
        # The same one draw, so that the rest of a seeded program gets the same numbers.
        seed = check_random_state(model.random_state).randint(np.iinfo("i").max)
        parameters |= {"random_state": seed} if "random_state" in parameters else {}
    if not (type(y) is np.ndarray and y.ndim == 1):  # fastsvm would take several columns.
        y = column_or_1d(y, warn=True)
    rows, kept = np.asarray(X) if is_dask_array(X) else X, {}
    if callable(parameters.get("kernel")):  # It may be right only for the whole training set.
        rows, parameters["kernel"] = dense(model.kernel(X, X)), "precomputed"
        kept = {"_BaseLibSVM__Xfit": X, "shape_fit_": getattr(X, "shape", (len(rows),))}
    theirs = vars(one_to_sklearn(class_named(name)(**parameters).fit(rows, y, sample_weight)))
    for key in _OF_COLUMNS if kept else ():
        theirs.pop(key, None)
    return {key: theirs[key] for key in theirs if key.startswith("_") or key.endswith("_")} | kept


def _fit_by_fastsvm(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        if (reason := _obstacle(self)) is None:
            try:
                fitted = _fitted(self, X, y, sample_weight)
            except (ValueError, TypeError) as error:  # The program may expect scikit-learn's own.
                if getattr(self, "C", 1) == math.inf:  # Where no margin exists, it would not end.
                    raise
                reason = f"fastsvm refused the input: {error}"
            else:
                vars(self).pop("feature_names_in_", None)
                vars(self).update(fitted)
                _twins.pop(self, None)
                _logger.debug("%s.fit ran in fastsvm", type(self).__name__)
                return self
        _logger.info("%s.fit runs in scikit-learn: %s", type(self).__name__, reason)
        return original(self, X, y, sample_weight)

    return fit


def _twin_of(model: Any) -> Any:
    if _name_of(model.__class__) is None:
        return None
    twin, attributes = _twins.get(model), tuple(vars(model).values())
    if (
        twin is not None
        and len(attributes) == len(twin.attributes)
        and all(map(operator.is_, attributes, twin.attributes))
        and [array.tobytes() for array in twin.compared] == twin.contents
    ):
        return twin.estimator
    try:
        if callable(getattr(model, "kernel", None)):
            raise ValueError("its kernel function is owed the whole training set")
        estimator = one_from_sklearn(model)
    except (ValueError, TypeError, AttributeError) as error:
        _logger.info("%s predicts in scikit-learn: %s", type(model).__name__, error)
        return None
    compared = []
    for value in (vars(model)[name] for name in _WATCHED if name in vars(model)):
        if (array := value.data if sp.issparse(value) else value).nbytes > _MOST_COMPARED_BYTES:
            array.flags.writeable = False
        else:
            compared.append(array)
    _logger.debug("%s predicts in fastsvm", type(model).__name__)
    _twins[model] = _Twin(estimator, attributes, compared, [array.tobytes() for array in compared])
    return estimator


def _answer_by_twin(owner: Any, name: str) -> Callable[..., Any]:
    original = getattr(owner, name)

    @wraps(original)
    def method(self: Any, X: Any) -> Any:
        # Only a model that was fitted on sparse rows takes them in scikit-learn.
        is_taken = type(X) is np.ndarray or not (
            is_dask_array(X) or (sp.issparse(X) and not getattr(self, "_sparse", True))
        )
        if is_taken and (twin := _twin_of(self)) is not None:
            try:
                answer = getattr(twin, name)(X)
            except (ValueError, TypeError, AttributeError) as error:
                _logger.info("%s.%s runs in scikit-learn: %s", type(self).__name__, name, error)
            else:
                wants_places = owner is BaseLibSVM and isinstance(self, BaseSVC)
                return np.searchsorted(self.classes_, answer) if wants_places else answer
        return original(self, X)

    return available_if(BaseSVC._check_proba)(method) if name == "predict_proba" else method


def _replace(owner: Any, name: str, new: Any) -> None:
    old = vars(owner).get(name, _ABSENT)
    _undo.append(
        partial(delattr, owner, name) if old is _ABSENT else partial(setattr, owner, name, old)
    )
    setattr(owner, name, new)


def _replace_fit(owner: Any) -> None:
    """Go beneath the decorator that checks the parameters, where it holds the method itself.

    The checks then stay scikit-learn's, and a library that has already wrapped `fit`, as MLflow's
    autolog does, keeps its wrapper and still reaches ours.
    """
    decorated = vars(owner)["fit"]
    while hasattr(decorated.__wrapped__, "__wrapped__"):
        decorated = decorated.__wrapped__
    cell = decorated.__closure__[decorated.__code__.co_freevars.index("fit_method")]
    _undo.append(partial(setattr, cell, "cell_contents", cell.cell_contents))
    cell.cell_contents = _fit_by_fastsvm(cell.cell_contents)


class _PatchedBatch:
    """A joblib worker's tasks. Workers are reused, so the patch lasts only while these run."""

    def __init__(self, rebuild: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.batch = rebuild(*arguments)

    def __call__(self) -> Any:
        if _undo:
            return self.batch()
        patch_sklearn()
        try:
            return self.batch()
        finally:
            unpatch_sklearn()


def patch_sklearn() -> None:
    """Make the estimators of `sklearn.svm` fit and predict by fastsvm, in everyone's code.

    This covers libraries that are already imported, and joblib's workers. The models stay
    scikit-learn's own, and their pickles open without fastsvm. The logger "fastsvm" says what is
    left to scikit-learn at level INFO, and what is not at DEBUG. With a release of scikit-learn
    that fastsvm is not tested with, this warns and changes nothing.

    Examples
    --------
    >>> import fastsvm, sklearn.svm
    >>> fastsvm.patch_sklearn()
    >>> sklearn.svm.SVC().fit([[0], [1]], [5, 7]).predict([[0.9]]).tolist()
    [7]
    >>> fastsvm.unpatch_sklearn()
    """
    if ".".join(sklearn.__version__.split(".")[:2]) not in TESTED_RELEASES:
        warnings.warn(
            f"scikit-learn {sklearn.__version__} is not patched: this fastsvm is tested with "
            f"{TESTED_RELEASES[0]} to {TESTED_RELEASES[-1]}. Upgrade fastsvm, or import its SVMs.",
            stacklevel=2,
        )
        return
    if _undo:
        return
    for owner in (BaseLibSVM, svm.LinearSVC, svm.LinearSVR):
        _replace_fit(owner)
    for owner, *names in (
        (BaseLibSVM, "predict"),
        (BaseSVC, "predict", "decision_function", "predict_proba"),
        (svm.OneClassSVM, "decision_function"),
        (svm.LinearSVC, "predict", "decision_function"),
        (svm.LinearSVR, "predict"),
    ):
        for name in names:
            if not (owner.__name__.startswith("Linear") and name in vars(owner)):  # Not another's.
                _replace(owner, name, _answer_by_twin(owner, name))
    reduce = BatchedCalls.__reduce__
    _replace(BatchedCalls, "__reduce__", lambda batch: (_PatchedBatch, reduce(batch)))


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Models that were fitted meanwhile now predict by scikit-learn."""
    while _undo:
        _undo.pop()()
    _twins.clear()


@contextmanager
def unpatched() -> Iterator[None]:
    was_patched = bool(_undo)
    unpatch_sklearn()
    try:
        yield
    finally:
        if was_patched:
            patch_sklearn()


patch_sklearn.__module__ = unpatch_sklearn.__module__ = "fastsvm"
