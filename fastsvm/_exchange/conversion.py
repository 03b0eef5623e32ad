"""Fitted models to and from scikit-learn. Only this module touches its private attributes."""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastsvm._estimators.callable_kernel import take_rows
from fastsvm._exchange.libsvm_arrays import NAMES, adopt, export
from fastsvm._exchange.state import assemble, class_named
from fastsvm._files.models import ModelFile
from fastsvm._kernels.table import Kernel
from fastsvm._model.model import KernelModel
from fastsvm._runtime.arrays import dense

_LINEAR = ("LinearSVC", "LinearSVR")
_COMMON = ("classes_", "n_features_in_", "feature_names_in_", "n_iter_")
_OF_LINEAR = (*_COMMON, "coef_", "intercept_")
_OF_KERNEL = (*_COMMON, "class_weight_", "fit_status_", "shape_fit_", "offset_")


def _attributes(model: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: vars(model)[name] for name in names if name in vars(model)}


def _shared_parameters(model: Any, counterpart: Any) -> dict[str, Any]:
    """Each library has its own way to say that `probability` is off."""
    known = counterpart().get_params().keys() - {"probability"}
    return {key: value for key, value in model.get_params(deep=False).items() if key in known}


def _converted(model: Any, convert: Callable[[Any], Any]) -> Any:
    """The result shares no arrays with the model, since either may be changed later."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return convert(deepcopy(model))
    name, final = model.steps[-1]
    pipeline = copy(model)
    pipeline.steps = [*deepcopy(model.steps[:-1]), (name, _converted(final, convert))]
    return pipeline


def _sparse_arrays(source: KernelModel) -> tuple[Any, Any]:
    """scikit-learn reads `data` alone, so it needs every coefficient stored, and 32-bit indices."""
    vectors, (n_rows, n_vectors) = sp.csr_matrix(source.vectors), source.dual_coef.shape
    vectors.indices, vectors.indptr = (
        a.astype(np.int32) for a in (vectors.indices, vectors.indptr)
    )
    layout = np.tile(np.arange(n_vectors), n_rows), n_vectors * np.arange(n_rows + 1)
    return vectors, sp.csr_matrix((source.dual_coef.ravel(), *layout), shape=source.dual_coef.shape)


def _to_sklearn(model: Any, sparse: bool | None) -> Any:
    for name in _LINEAR:
        if isinstance(model, class_named(name)):
            check_is_fitted(model)
            counterpart = getattr(sklearn.svm, name)
            result = counterpart(**_shared_parameters(model, counterpart))
            vars(result).update(_attributes(model, _OF_LINEAR))
            result.coef_ = result.coef_ if sparse is not False else dense(result.coef_)
            return result
    svm_type, labels, source = export(model, "sklearn.svm")
    kernel, counterpart = source.kernel, getattr(sklearn.svm, NAMES[svm_type])
    result = counterpart(**_shared_parameters(model, counterpart))
    result.set_params(kernel=kernel.name, degree=kernel.degree, coef0=kernel.coef0)
    has_sigmoids = source.sigmoids is not None
    prob_a, prob_b = np.empty((2, 0)) if source.sigmoids is None else source.sigmoids
    if has_sigmoids:
        result.set_params(probability=True)
    n_vectors, is_stored = len(model.support_), kernel.name == "precomputed"
    width = int(model.support_.max(initial=0)) + 1 if is_stored else source.vectors.shape[1]
    width = getattr(model, "n_features_in_", width)
    is_sparse = not is_stored and (sp.issparse(source.vectors) if sparse is None else sparse)
    if is_sparse:
        vectors, coef = _sparse_arrays(source)
    else:
        vectors, coef = dense(model.support_vectors_), np.ascontiguousarray(source.dual_coef)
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


def _from_sklearn(model: Any) -> Any:
    names = (*NAMES.values(), *_LINEAR)
    name = next((name for name in names if isinstance(model, getattr(sklearn.svm, name))), None)
    if name is None:
        raise TypeError(f"from_sklearn takes an estimator of sklearn.svm; got {type(model)}.")
    check_is_fitted(model)
    parameters = _shared_parameters(model, class_named(name))
    try:
        if name in _LINEAR:
            fitted = _attributes(model, _OF_LINEAR) | {"coef_": model.coef_.astype(np.float64)}
            return assemble(name, parameters, fitted)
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
        A fitted SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC or LinearSVR, alone or at the end
        of a `Pipeline`. Of a search, the best estimator is taken.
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
    return _converted(model, lambda final: _to_sklearn(final, sparse))


def from_sklearn(model: Any) -> Any:
    """The same fitted model as fastsvm's class, which predicts sooner.

    Parameters
    ----------
    model : estimator
        A fitted estimator of `sklearn.svm`, alone or at the end of a `Pipeline`. Of a search, the
        best estimator is taken.

    Returns
    -------
    converted : estimator

    Examples
    --------
    >>> import fastsvm, sklearn.svm
    >>> fastsvm.from_sklearn(sklearn.svm.SVC().fit([[0], [1]], [5, 7])).predict([[0.9]]).tolist()
    [7]
    """
    return _converted(model, _from_sklearn)


to_sklearn.__module__ = from_sklearn.__module__ = "fastsvm"
