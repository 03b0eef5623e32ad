"""Kernel machines to and from LIBSVM's plain arrays, which scikit-learn's models hold too."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsvm._exchange.state import assemble, class_named
from fastsvm._files.models import CLASSIFIERS, KERNEL_TYPES, REGRESSORS, LibsvmModel
from fastsvm._kernels.matrices import Kernel
from fastsvm._model.prediction import dense
from fastsvm._runtime.arrays import Indices

NAMES = {
    "c_svc": "SVC",
    "nu_svc": "NuSVC",
    "one_class": "OneClassSVM",
    "epsilon_svr": "SVR",
    "nu_svr": "NuSVR",
}
# Platt's B at which a class is as good as sure to win its pair.
_CERTAIN = 40.0


def export(model: Any, owner: str) -> LibsvmModel:
    """`vectors` is `support_vectors_`, or for a precomputed kernel `support_`."""
    svm_type = next(
        (key for key, name in NAMES.items() if isinstance(model, class_named(name))), None
    )
    if svm_type is None:
        raise TypeError(
            f"{owner} has no counterpart of {type(model).__module__}.{type(model).__name__}. "
            f"Of fastsvm's kernel machines, it has {', '.join(NAMES.values())}."
        )
    check_is_fitted(model)
    if callable(model._kernel) or model._kernel not in KERNEL_TYPES:
        kernel = "a kernel function" if callable(model._kernel) else f"the {model._kernel} kernel"
        raise ValueError(f"{owner} cannot hold {kernel}, only {', '.join(KERNEL_TYPES)}.")
    if svm_type in REGRESSORS and len(model.intercept_) > 1:
        raise ValueError(f"{owner} cannot hold several targets: fit a model for each.")
    sign = getattr(model, "_sign", 1.0)
    extras: dict[str, Any] = {"density_marks": model._imported.get("density_marks")}
    if "sigma" in model._imported:
        extras["prob_a"] = np.array([model._imported["sigma"]])
    if svm_type in CLASSIFIERS:
        extras["labels"] = model.classes_
        if len(model.probA_):  # Here a class with no weight is left out, and there it must lose.
            first, second = model._has_weight[np.array(np.triu_indices(len(model.classes_), 1))]
            extras |= {
                "prob_a": model.probA_,
                "prob_b": model.probB_ + _CERTAIN * (1.0 * second - first),
            }
    return LibsvmModel(
        svm_type,
        Kernel(model._kernel, model._gamma, model._degree, model._coef0),
        sign * dense(model.dual_coef_) + 0.0,
        0.0 - sign * model.intercept_,
        model.support_ if model._kernel == "precomputed" else model.support_vectors_,
        model._n_support,
        **extras,
    )


def adopt(
    source: LibsvmModel,
    support: Indices,
    parameters: dict[str, Any],
    attributes: dict[str, Any],
    imported: dict[str, Any],
) -> Any:
    """The estimator for a model with sorted labels, in the terms of `export`."""
    sign = -1.0 if source.labels is not None and len(source.labels) == 2 else 1.0
    fitted = {
        "_kernel": source.kernel.name,
        "_gamma": float(source.kernel.gamma),
        "_degree": int(source.kernel.degree),
        "_coef0": float(source.kernel.coef0),
        "support_": support,
        "_n_support": source.n_support,
        "support_vectors_": source.vectors,
        "dual_coef_": sign * source.coef,
        "intercept_": -sign * source.rho,
        "offset_": source.rho,
    }
    if source.labels is not None:
        fitted |= {
            "classes_": source.labels,
            "_has_weight": np.ones(len(source.labels), dtype=bool),
            "probA_": np.empty(0) if source.prob_a is None else source.prob_a,
            "probB_": np.empty(0) if source.prob_b is None else source.prob_b,
        }
        parameters = parameters | {"probability": source.has_probability}
    elif source.prob_a is not None:
        imported = imported | {"sigma": float(source.prob_a[0])}
    if source.density_marks is not None:
        imported = imported | {"density_marks": source.density_marks}
    fitted |= attributes | {"_imported": imported or None}
    return assemble(NAMES[source.svm_type], parameters, fitted)
