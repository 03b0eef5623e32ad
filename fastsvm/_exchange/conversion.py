"""Fitted models to and from scikit-learn, by way of its private attributes."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from sklearn.model_selection._search import BaseSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from fastsvm._estimators.base import BaseSVM
from fastsvm._estimators.callable_kernel import take_rows
from fastsvm._exchange.libsvm_arrays import NAMES, adopt, check_kernel, export
from fastsvm._exchange.nesting import find_parts, replace_parts
from fastsvm._exchange.state import assemble, class_named
from fastsvm._files.models import ModelFile
from fastsvm._kernels.table import Kernel
from fastsvm._model.model import KernelModel
from fastsvm._runtime.arrays import dense

_LINEAR = ("LinearSVC", "LinearSVR")
_SHARED = (*NAMES.values(), *_LINEAR)
_COMMON = ("classes_", "n_features_in_", "feature_names_in_", "n_iter_")
_OF_LINEAR = (*_COMMON, "coef_", "intercept_")
_OF_KERNEL = (*_COMMON, "class_weight_", "fit_status_", "shape_fit_", "offset_")


def _attributes(model: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: vars(model)[name] for name in names if name in vars(model)}


@cache
def shared_parameters(name: str) -> tuple[str, ...]:
    ours, theirs = class_named(name)(), getattr(sklearn.svm, name)()
    return tuple(ours.get_params().keys() & theirs.get_params().keys())


def _parameters(model: Any, name: str) -> dict[str, Any]:
    """Each library has its own way to say that `probability` is off."""
    found = {key: getattr(model, key) for key in shared_parameters(name)}
    if found.get("probability") in (False, "deprecated"):
        del found["probability"]
    return found


def sklearn_name(kind: type) -> str | None:
    """Which of scikit-learn's SVMs this class is, or derives from."""
    return next((name for name in _SHARED if issubclass(kind, getattr(sklearn.svm, name))), None)


def is_sklearn_svm(model: Any) -> bool:
    return sklearn_name(type(model)) is not None


def _converted(model: Any, is_svm: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """The result shares no arrays with the model, since either may be changed later."""

    def is_wanted(part: Any) -> bool:
        return is_svm(part) or isinstance(part, BaseSearchCV)

    def replace(part: Any) -> Any:
        if is_svm(part):
            return convert(deepcopy(part))
        if hasattr(part, "cv_results_") and not hasattr(part, "best_estimator_"):
            raise ValueError("A search with refit=False has no model to convert.")
        return replace_parts(getattr(part, "best_estimator_", part.estimator), is_wanted, replace)

    if not any(True for _ in find_parts(model, is_svm)):
        raise TypeError(f"There is no SVM to convert in {type(model)}.")
    check_is_fitted(model)
    return replace_parts(model, is_wanted, replace)


def _sparse_arrays(source: KernelModel) -> tuple[Any, Any]:
    """scikit-learn reads `data` alone, so it needs every coefficient stored, and 32-bit indices."""
    vectors = sp.csr_matrix(source.vectors, dtype=np.float64)
    n_rows, n_vectors = source.dual_coef.shape
    vectors.indices, vectors.indptr = (
        a.astype(np.int32) for a in (vectors.indices, vectors.indptr)
    )
    layout = np.tile(np.arange(n_vectors), n_rows), n_vectors * np.arange(n_rows + 1)
    return vectors, sp.csr_matrix((source.dual_coef.ravel(), *layout), shape=source.dual_coef.shape)


def _of_label(model: Any, label: int) -> Any:
    """The two-class model for one of several labels."""
    parameters, one = model.get_params(deep=False), slice(label, label + 1)
    common = _attributes(model, ("n_features_in_", "feature_names_in_", "shape_fit_"))
    if isinstance(model, class_named("LinearSVC")):
        intercept = model.intercept_[one] if np.ndim(model.intercept_) else model.intercept_
        fitted = {"classes_": np.arange(2), "coef_": model.coef_[one], "intercept_": intercept}
        return assemble("LinearSVC", parameters, common | fitted)
    check_kernel(model, "sklearn.svm")
    source = model._fitted_model()
    coef = source.dual_coef[label]
    sides = np.flatnonzero(coef < 0), np.flatnonzero(coef > 0)
    used = np.concatenate(sides)
    pair = KernelModel(  # A pair's values are positive for its first class, which lacks the label.
        source.support[used],
        np.array([len(side) for side in sides]),
        -coef[None, used],
        -source.intercept[one],
        source.kernel,
        source.vectors if source.kernel.name == "precomputed" else source.vectors[used],
        sigmoids=None if source.sigmoids is None else source.sigmoids[:, one] * [[1], [-1]],
    )
    common["class_weight_"] = model.class_weight_[label]
    return adopt(ModelFile("c_svc", np.arange(2), pair), parameters, common)


def _one_vs_rest(template: Any, members: list[Any]) -> Any:
    result = OneVsRestClassifier(template)
    indicator = np.eye(len(members), dtype=int)
    result.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(indicator)
    result.estimators_, result.classes_ = members, result.label_binarizer_.classes_
    vars(result).update(_attributes(members[0], ("n_features_in_", "feature_names_in_")))
    return result


def one_to_sklearn(model: Any, sparse: bool | None = None) -> Any:
    """One of our estimators, whose arrays the result shares. A wrapper holds unfitted ones too."""
    name = next((name for name in _SHARED if isinstance(model, class_named(name))), None)
    if name is None:
        raise TypeError(
            f"sklearn.svm has no counterpart of {type(model).__name__}, only {', '.join(_SHARED)}."
        )
    result = getattr(sklearn.svm, name)(**_parameters(model, name))
    if not model.__sklearn_is_fitted__():
        return result
    if name in _LINEAR and getattr(model, "probability", False):
        raise ValueError(
            "scikit-learn's LinearSVC has no probabilities. To convert the rest, "
            "set_params(probability=False) first."
        )
    if getattr(model, "_is_multilabel", False):
        members = (one_to_sklearn(_of_label(model, i), sparse) for i in range(len(model.classes_)))
        return _one_vs_rest(result, list(members))
    if name in _LINEAR:
        vars(result).update(_attributes(model, _OF_LINEAR))
        result.coef_ = result.coef_ if sparse is not False else dense(result.coef_)
        return result
    _, labels, source = export(model, "sklearn.svm")
    kernel = source.kernel
    result.kernel, result.degree, result.coef0 = kernel.name, kernel.degree, kernel.coef0
    has_sigmoids = source.sigmoids is not None
    prob_a, prob_b = np.empty((2, 0)) if source.sigmoids is None else source.sigmoids
    if has_sigmoids:
        result.probability = True
    n_vectors, is_stored = len(model.support_), kernel.name == "precomputed"
    width = int(model.support_.max(initial=0)) + 1 if is_stored else source.vectors.shape[1]
    width = getattr(model, "n_features_in_", width)
    is_sparse = not is_stored and (sp.issparse(source.vectors) if sparse is None else sparse)
    if is_sparse:
        vectors, coef = _sparse_arrays(source)
    else:
        vectors, coef = (
            np.asarray(dense(source.vectors), np.float64),
            np.ascontiguousarray(source.dual_coef),
        )
    sign = model._sign
    n_support = source.n_support if labels is not None else [n_vectors] * 2
    vars(result).update(
        {"n_features_in_": width, "shape_fit_": (width if is_stored else n_vectors, width)},
        fit_status_=0,
        support_=model.support_.astype(np.int32),
        support_vectors_=vectors,
        dual_coef_=sign * coef,
        intercept_=model.intercept_,
        _dual_coef_=coef,
        _intercept_=source.intercept,
        _n_support=np.array(n_support, dtype=np.int32),
        _gamma=kernel.gamma,
        _sparse=is_sparse,
        _probA=prob_a,
        _probB=prob_b,
        _effective_probability=has_sigmoids,
    )
    vars(result).update(_attributes(model, _OF_KERNEL))
    return result


def one_from_sklearn(model: Any) -> Any:
    """One of scikit-learn's SVMs, whose arrays the result shares. It may be unfitted."""
    name = sklearn_name(type(model))
    assert name is not None
    parameters = _parameters(model, name)
    if not hasattr(model, "intercept_"):
        return class_named(name)(**parameters)
    try:
        if name in _LINEAR:
            coef = model.coef_.astype(np.float64, copy=False)
            return assemble(name, parameters, _attributes(model, _OF_LINEAR) | {"coef_": coef})
        return _adopt_kernel_machine(model, name, parameters)
    except ValueError as error:
        raise ValueError(f"This {name} cannot be converted: {error}.") from error


def _adopt_kernel_machine(model: Any, name: str, parameters: dict[str, Any]) -> Any:
    labels, has_sigmoids = getattr(model, "classes_", None), len(model._probA) > 0
    n_vectors = len(model.support_)
    if labels is not None and len(model._n_support) < len(labels):
        raise ValueError("scikit-learn left out a class of weight zero, and mixes up the others")
    svm_type = next(svm_type for svm_type in NAMES if NAMES[svm_type] == name)
    source = KernelModel(
        model.support_,
        np.array([n_vectors]) if labels is None else model._n_support,
        dense(model._dual_coef_),
        model._intercept_,
        Kernel(model.kernel, model._gamma, model.degree, model.coef0),
        model.support_vectors_,
        sigmoids=np.array([model._probA, model._probB]) if has_sigmoids else None,
    )
    attributes = _attributes(model, _OF_KERNEL)
    if callable(model.kernel):
        attributes["_support_rows"] = take_rows(model._BaseLibSVM__Xfit, model.support_)
    if name == "SVR":
        attributes["epsilon_"] = float(model.epsilon)
    imported = {"like_libsvm": True} if has_sigmoids else {}
    return adopt(ModelFile(svm_type, labels, source), parameters, attributes, **imported)


def to_sklearn(model: Any, *, sparse: bool | None = None) -> Any:
    """The same fitted model as scikit-learn's class, for tools such as skl2onnx.

    Parameters
    ----------
    model : estimator
        A fitted SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC or LinearSVR, alone or anywhere
        in pipelines and scikit-learn's wrappers. Of a search, the best estimator is taken.
    sparse : bool, default=None
        Whether a kernel machine gets sparse support vectors. scikit-learn takes sparse rows only
        with those, and skl2onnx needs False. By default they stay as they are.

    Returns
    -------
    converted : estimator

    Examples
    --------
    >>> import fastsvm
    >>> converted = fastsvm.to_sklearn(fastsvm.SVC().fit([[0], [1]], [5, 7]))
    >>> type(converted).__module__.split(".")[0], converted.predict([[0.9]]).tolist()
    ('sklearn', [7])
    """
    return _converted(
        model, lambda part: isinstance(part, BaseSVM), partial(one_to_sklearn, sparse=sparse)
    )


def from_sklearn(model: Any) -> Any:
    """The same fitted model as fastsvm's class, which predicts sooner.

    Parameters
    ----------
    model : estimator
        A fitted estimator of `sklearn.svm`, alone or anywhere in pipelines and scikit-learn's
        wrappers. Of a search, the best estimator is taken.

    Returns
    -------
    converted : estimator

    Examples
    --------
    >>> import fastsvm, sklearn.svm
    >>> fastsvm.from_sklearn(sklearn.svm.SVC().fit([[0], [1]], [5, 7])).predict([[0.9]]).tolist()
    [7]
    """
    return _converted(model, is_sklearn_svm, one_from_sklearn)


to_sklearn.__module__ = from_sklearn.__module__ = "fastsvm"
