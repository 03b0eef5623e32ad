"""Kernel machines to and from the five types of LIBSVM, which scikit-learn has too."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsvm._exchange.state import assemble, class_named
from fastsvm._files.models import KERNEL_TYPES, REGRESSORS, ModelFile
from fastsvm._model.probability import CERTAIN

NAMES = {
    "c_svc": "SVC",
    "nu_svc": "NuSVC",
    "one_class": "OneClassSVM",
    "epsilon_svr": "SVR",
    "nu_svr": "NuSVR",
}


def check_kernel(model: Any, owner: str) -> None:
    if callable(model._kernel) or model._kernel not in KERNEL_TYPES:
        kernel = "a kernel function" if callable(model._kernel) else f"the {model._kernel} kernel"
        raise ValueError(f"{owner} cannot hold {kernel}, only {', '.join(KERNEL_TYPES)}.")


def export(model: Any, owner: str) -> ModelFile:
    """`owner` is what has to hold the model. Its `vectors` and `support` are the estimator's."""
    svm_type = next(
        (key for key, name in NAMES.items() if isinstance(model, class_named(name))), None
    )
    if svm_type is None:
        raise TypeError(
            f"{owner} has no counterpart of {type(model).__module__}.{type(model).__name__}. "
            f"Of fastsvm's kernel machines, it has {', '.join(NAMES.values())}."
        )
    check_is_fitted(model)
    check_kernel(model, owner)
    if svm_type in REGRESSORS and len(model.intercept_) > 1:
        raise ValueError(f"{owner} cannot hold several targets: fit a model for each.")
    if getattr(model, "_is_multilabel", False):
        raise ValueError(f"{owner} cannot hold several labels: fit a model for each.")
    fitted = model._fitted_model()._replace(expansion=None)
    fitted = fitted._replace(dual_coef=fitted.dual_coef + 0.0)  # No negative zeros.
    if fitted.sigmoids is not None:  # Here a class with no weight is left out; there it must lose.
        first, second = fitted.has_weight[np.array(np.triu_indices(len(model.classes_), 1))]
        a, b = fitted.sigmoids
        fitted = fitted._replace(sigmoids=np.array([a, b + CERTAIN * (1.0 * second - first)]))
    return ModelFile(svm_type, getattr(model, "classes_", None), fitted)


def adopt(
    source: ModelFile, parameters: dict[str, Any], attributes: dict[str, Any], **imported: Any
) -> Any:
    """The estimator for a model with sorted labels, in the terms of `export`."""
    svm_type, labels, model = source
    sign = -1.0 if labels is not None and len(labels) == 2 else 1.0
    fitted = {
        "_kernel": model.kernel.name,
        "_gamma": float(model.kernel.gamma),
        "_degree": int(model.kernel.degree),
        "_coef0": float(model.kernel.coef0),
        "support_": model.support,
        "_n_support": model.n_support,
        "support_vectors_": model.vectors,
        "dual_coef_": sign * model.dual_coef,
        "intercept_": sign * model.intercept,
        "offset_": -model.intercept,
    }
    if labels is not None:
        a, b = np.empty((2, 0)) if model.sigmoids is None else model.sigmoids
        fitted |= {
            "classes_": labels,
            "_has_weight": np.ones(len(labels), bool),
            "probA_": a,
            "probB_": b,
        }
        parameters = parameters | {"probability": source.has_probability}
    extras = {
        "order": model.order,
        "sigma": model.laplace_scale,
        "density_marks": model.density_marks,
    }
    imported |= {name: value for name, value in extras.items() if value is not None}
    return assemble(
        NAMES[svm_type], parameters, fitted | attributes | {"_imported": imported or None}
    )
