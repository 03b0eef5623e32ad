"""The parameters and attributes of the kernel machines, described once for all their docstrings."""

import inspect
import textwrap
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PARAMETERS = {
    "C": (
        "float",
        "The price of a margin error. Smaller values regularise more. In SVC and SVR, "
        "``float('inf')`` allows no errors, and raises ValueError if there have to be some.",
    ),
    "nu": (
        "float",
        "In (0, 1]: at most this share of the rows are margin errors or outliers, and at least "
        "this share are support vectors.",
    ),
    "epsilon": ("float", "Errors up to this size cost nothing."),
    "kernel": (
        "{'linear', 'poly', 'rbf', 'sigmoid', 'laplacian', 'chi2', 'precomputed'} or callable",
        "A callable takes two sets of rows and returns their kernel matrix. See `fastsvm.kernel`.",
    ),
    "degree": ("int", "The power of the 'poly' kernel."),
    "gamma": (
        "{'scale', 'auto'} or float",
        "Multiplies the kernel's product or distance. 'scale' is ``1 / (n_features * X.var())`` "
        "and 'auto' is ``1 / n_features``.",
    ),
    "coef0": ("float", "Added to the product in the 'poly' and 'sigmoid' kernels."),
    "shrinking": ("bool", "Whether to set aside variables that seem settled. It affects speed."),
    "probability": (
        "bool",
        "Whether to fit `predict_proba`, by Platt scaling on five folds. `predict` is unchanged.",
    ),
    "tol": (
        "float",
        "The largest violation of the optimality conditions to leave. Where the margin, the "
        "targets or the decision values are on a scale under one, it is multiplied by that.",
    ),
    "cache_size": ("float", "The most memory for kernel values, in MiB, over all threads."),
    "class_weight": (
        "dict or 'balanced'",
        "Multiplies the weights of each class's rows. 'balanced' is "
        "``n_samples / (n_classes * np.bincount(y))``.",
    ),
    "verbose": ("bool", "Whether to show progress on standard output."),
    "max_iter": ("int", "The most solver steps for each problem, or -1 for no limit."),
    "decision_function_shape": (
        "{'ovr', 'ovo'}",
        "With more than two classes, whether `decision_function` has a column for each class or "
        "for each pair.",
    ),
    "break_ties": (
        "bool",
        "Whether tied votes go to the largest `decision_function` instead of the first class.",
    ),
    "random_state": ("int or RandomState", "Chooses the folds for `probability`. None means 0."),
    "warm_start": (
        "bool",
        "Whether to start from the last solution, matching rows by position. The optimum is the "
        "same either way.",
    ),
    "n_jobs": (
        "int",
        "The number of threads. None and -1 mean every core allowed, -2 all but one. The result "
        "is the same for every value.",
    ),
}

_EACH = "float or ndarray"
_ATTRIBUTES = {
    "support_": ("ndarray of shape (n_SV,)", "Indices of the support vectors in X."),
    "support_vectors_": (
        "{ndarray, sparse matrix} of shape (n_SV, n_features)",
        "Empty with a precomputed or callable kernel.",
    ),
    "n_support_": ("ndarray", "How many support vectors there are, by class in a classifier."),
    "dual_coef_": (
        "{ndarray, sparse matrix} of shape (n_rows, n_SV)",
        "Their coefficients: a row for each opposing class, label or target, or else one.",
    ),
    "intercept_": (
        "ndarray",
        "The constant of each pair of classes, label or target, or else one.",
    ),
    "coef_": ("{ndarray, sparse matrix}", "With a linear kernel, a row for each intercept."),
    "objective_": (
        _EACH,
        "The primal objective. This and the next four are arrays like `intercept_` in a "
        "classifier or with several targets.",
    ),
    "dual_gap_": (_EACH, "The most by which `objective_` exceeds the optimum."),
    "kkt_violation_": (_EACH, "The violation that `tol` bounds."),
    "margin_": (_EACH, "``2 / ||w||`` in feature space."),
    "n_iter_": ("int or ndarray", "Solver steps taken."),
    "fit_status_": ("int", "0 if every problem converged, otherwise 1."),
    "shape_fit_": ("tuple", "The shape of the training X."),
    "n_features_in_": ("int", "Its number of columns."),
    "feature_names_in_": ("ndarray", "Their names, if X had string names."),
}

# Attributes of the estimators whose class names, or those of their bases, are listed.
_OWN_ATTRIBUTES = {
    "KernelClassifier": {
        "classes_": ("ndarray of shape (n_classes,)", "The sorted labels."),
        "class_weight_": ("ndarray of shape (n_classes,)", "The weight of each class."),
        "probA_, probB_": ("ndarray", "Each pair's sigmoid. Empty without `probability`."),
    },
    "KernelRegressor": {"epsilon_": (_EACH, "Half the width of the tube.")},
    "NoveltyDetector": {"offset_": ("ndarray", "``score_samples - decision_function``.")},
    "NystroemSVC": {
        "classes_": ("ndarray of shape (n_classes,)", "The sorted classes, or labels' numbers."),
        "probA_, probB_": ("ndarray", "The sigmoid of each score. Empty without `probability`."),
    },
    "SVDD": {"radius_": ("float", "The radius of the ball.")},
}

# The Nystroem estimators are solved as the linear ones are, and have no support vectors.
_NYSTROEM_PARAMETERS = {
    "n_components": (
        "int",
        "The number of landmarks. More bring the kernel closer to the exact one. With no more rows "
        "than this, every row is a landmark.",
    ),
    "landmarks": (
        "{'auto', 'kmeans', 'random'} or array",
        "The k-means centres of a sample, random rows, or the rows of this array, whatever "
        "`n_components` is. With up to 256 features, 'auto' takes the row nearest each centre. "
        "With more it is 'kmeans', or 'random' if X is mostly zero, as text is.",
    ),
    "C": ("float", "The weight of the loss against the penalty."),
    "loss": ("str", "As in `LinearSVC` or `LinearSVR`. The squared losses are faster to fit."),
    "kernel": (
        "{'linear', 'poly', 'rbf', 'sigmoid', 'laplacian', 'chi2'} or callable",
        "A callable takes two sets of numeric rows and returns their kernel matrix.",
    ),
    "tol": (
        "float",
        "The fit ends once the duality gap proves the objective to be within a share ``tol / 10`` "
        "of its minimum.",
    ),
    "cache_size": (
        "float or 'auto'",
        "The most memory for kernel values that are kept between passes over the data, in MiB. "
        "'auto' is 200, or 1024 for rows of 100 values or more, whose kernel costs more.",
    ),
    "class_weight": (
        "dict or 'balanced'",
        "Multiplies C for each class's rows, as in `LinearSVC`.",
    ),
    "max_iter": ("int", "The most iterations for each problem, or -1 for no limit."),
    "random_state": ("int or RandomState", "Seeds the landmarks and the folds. None means 0."),
}
_NYSTROEM_ATTRIBUTES = {
    "landmarks_": (
        "{ndarray, sparse matrix} of shape (n_landmarks, n_features)",
        "The landmarks, less any that the others make redundant.",
    ),
    "dual_coef_": (
        "ndarray of shape (n_outputs, n_landmarks)",
        "The weight of each landmark's kernel value: a row for each of over two classes, or one.",
    ),
    "intercept_": ("ndarray of shape (n_outputs,)", "The constant in each score."),
    "objective_": ("float", "The objective reached, summed over the problems."),
    "dual_gap_": ("float", "A bound on how far `objective_` is above its minimum."),
    "n_iter_": ("int", "The most iterations that any problem took."),
    "fit_status_": _ATTRIBUTES["fit_status_"],
    "n_features_in_": ("int", "The number of features seen in `fit`."),
    "feature_names_in_": _ATTRIBUTES["feature_names_in_"],
}


def _section(title: str, entries: dict[str, tuple[str, str]]) -> str:
    lines = [title, "-" * len(title)]
    for name, (kind, text) in entries.items():
        lines += [f"{name} : {kind}", textwrap.indent(textwrap.fill(text, 88), "    ")]
    return "\n".join(lines)


def documented(estimator: _Class) -> _Class:
    """Fill in the {parameters} and {attributes} of a class's docstring."""
    known, attributes = _PARAMETERS, dict(_ATTRIBUTES)
    if estimator.__name__.startswith("Nystroem"):
        known, attributes = known | _NYSTROEM_PARAMETERS, dict(_NYSTROEM_ATTRIBUTES)
    elif estimator.__name__ == "SVDD":  # It needs k(x, x) for new rows.
        known = known | {"kernel": (_NYSTROEM_PARAMETERS["kernel"][0], _PARAMETERS["kernel"][1])}
    parameters = {
        name: (f"{known[name][0]}, default={parameter.default!r}", known[name][1])
        for name, parameter in inspect.signature(estimator).parameters.items()
    }
    for base in estimator.__mro__:
        attributes |= _OWN_ATTRIBUTES.get(base.__name__, {})
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").format(
        parameters=_section("Parameters", parameters), attributes=_section("Attributes", attributes)
    )
    return estimator
