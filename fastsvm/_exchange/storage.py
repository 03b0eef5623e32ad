"""`save` and `load`: fitted estimators in files that hold no code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsvm._estimators.callable_kernel import count_rows, evaluate, take_rows
from fastsvm._estimators.tunable_kernel import TunableKernel
from fastsvm._exchange.state import ESTIMATORS, assemble, checked_state, class_named
from fastsvm._files.archive import read_archive, unreadable, write_archive
from fastsvm._files.streams import File, name_of
from fastsvm._runtime.arrays import Floats, dense
from fastsvm._version import __version__

_PROBE_ROWS = 4


class _Function(NamedTuple):
    """What a file keeps of a kernel function: enough to tell whether it gets the same one back."""

    name: str
    parameters: dict[str, Any]
    probe: Floats


def _probe(kernel: Any, fitted: dict[str, Any]) -> Floats:
    rows = fitted.get("landmarks_", fitted.get("_support_rows"))
    rows = take_rows(rows, np.arange(min(count_rows(rows), _PROBE_ROWS)))
    return evaluate(kernel, rows, rows)


def _name_of_estimator(model: Any) -> str:
    name = type(model).__name__
    if name in ESTIMATORS and type(model) is class_named(name):
        return name
    if hasattr(model, "param_grid") or hasattr(model, "best_estimator_"):
        raise TypeError(
            f"save takes one fitted model, and a {name} is a search over many. Save its "
            "best_estimator_, or pickle the whole search."
        )
    raise TypeError(
        f"save(model, file) takes one of fastsvm's {', '.join(ESTIMATORS)}; got {type(model)}. "
        "Use from_sklearn for scikit-learn's SVMs, and pickle for anything else."
    )


def save(model: Any, file: File) -> None:
    """Write a fitted estimator as plain arrays, in a format that every later version reads.

    Parameters
    ----------
    model : a fitted fastsvm estimator
        A kernel function is not stored, so `load` has to be given it.
    file : path or binary file object
        A path is replaced only once the new file is whole.

    Examples
    --------
    >>> import fastsvm, io
    >>> file = io.BytesIO()
    >>> fastsvm.save(fastsvm.SVC().fit([[0], [1]], ["low", "high"]), file)
    >>> fastsvm.load(file).predict([[0.9]]).tolist()
    ['high']
    """
    name = _name_of_estimator(model)
    check_is_fitted(model)
    parameters, function = model.get_params(deep=False), None
    given = vars(model).copy()
    if "dual_coef_" in given:  # Dense in the file, so that its size bounds what `load` allocates.
        given["dual_coef_"] = dense(given["dual_coef_"])
    try:
        fitted = checked_state(name, parameters, given)
        fitted |= {key: given[key] for key in fitted.keys() & {"dual_coef_"}}
        kernel = fitted.get("_kernel")
        if callable(kernel):
            settings = kernel.get_params() if isinstance(kernel, TunableKernel) else {}
            label = getattr(kernel, "__name__", None) or repr(kernel)
            function = tuple(_Function(label, settings, _probe(kernel, fitted)))
            fitted["_kernel"] = parameters["kernel"] = None
        for key in parameters.keys() & {"init", "landmarks"}:
            if hasattr(parameters[key], "columns"):
                parameters[key] = np.asarray(parameters[key])
        contents = {"estimator": name, "parameters": parameters, "fitted": fitted}
        write_archive(file, {"version": __version__, **contents, "kernel_function": function})
    except ValueError as error:
        raise ValueError(f"This {name} cannot be saved: {error}.") from error


def load(file: File, *, kernel: Callable[[Any, Any], Any] | None = None) -> Any:
    """Read an estimator that `save` wrote. It predicts exactly what it did. No stored code runs.

    Parameters
    ----------
    file : path or binary file object
    kernel : callable, default=None
        The kernel function, if the model has one. It is checked against a few stored values.

    Returns
    -------
    model : estimator

    Raises
    ------
    fastsvm.io.FormatError
        If the file is damaged, inconsistent or from a newer format.
    """
    contents = read_archive(file)
    try:
        name, parameters, fitted = (contents[key] for key in ("estimator", "parameters", "fitted"))
        stored = contents["kernel_function"]
        function = None if stored is None else _Function(*stored)
        if function is None and kernel is not None:
            raise ValueError("it has a built-in kernel, so leave out kernel=")
        if function is not None:
            if not callable(kernel):
                raise ValueError(f"it needs its kernel function, {function.name!r}: pass kernel=")
            if isinstance(kernel, TunableKernel):
                kernel = kernel(**function.parameters)
            fitted["_kernel"] = parameters["kernel"] = kernel
        model = assemble(name, parameters, fitted)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise unreadable(file, error) from error
    if function is not None:
        values = _probe(kernel, fitted)
        scale = np.abs(values).max(initial=0)
        if np.shape(function.probe) != values.shape or not np.allclose(
            values, function.probe, 0, 1e-6 * scale
        ):
            raise ValueError(
                f"This kernel does not give the values of {function.name!r}, with which "
                f"{name_of(file)} was fitted."
            )
    return model


save.__module__ = load.__module__ = "fastsvm"
