"""`save` and `load`: fitted estimators in files that hold no code."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastsvm._estimators.callable_kernel import count_rows, evaluate, take_rows
from fastsvm._estimators.tunable_kernel import TunableKernel
from fastsvm._exchange.state import ESTIMATORS, assemble, checked_state, class_named
from fastsvm._files.archive import read_archive, unreadable, write_archive
from fastsvm._files.streams import File
from fastsvm._runtime.arrays import Floats, dense
from fastsvm._version import __version__

_PROBE_ROWS = 4


class _Function(NamedTuple):
    """What a file keeps of a kernel function: enough to tell whether it gets the same one back."""

    name: str
    parameters: dict[str, Any]
    probe: Any  # None before a fit.


def _probe(kernel: Any, fitted: dict[str, Any]) -> Floats:
    rows = fitted.get("landmarks_", fitted.get("_support_rows"))
    rows = take_rows(rows, np.arange(min(count_rows(rows), _PROBE_ROWS)))
    return evaluate(kernel, rows, rows)


def _is_ours(model: Any) -> bool:
    name = type(model).__name__
    return name in ESTIMATORS and type(model) is class_named(name)


def _record(model: Any) -> dict[str, Any]:
    """One of our estimators as plain values. Inside a wrapper, it may be an unfitted template."""
    name, parameters = type(model).__name__, model.get_params(deep=False)
    fitted, function = None, None
    if any(key.endswith("_") for key in vars(model)):
        given = vars(model).copy()
        if "dual_coef_" in given:  # Dense, so that the file's size bounds what `load` allocates.
            given["dual_coef_"] = dense(given["dual_coef_"])
        fitted = checked_state(name, parameters, given)
        fitted |= {key: given[key] for key in fitted.keys() & {"dual_coef_"}}
    if callable(kernel := fitted.get("_kernel") if fitted else parameters.get("kernel")):
        settings = kernel.get_params() if isinstance(kernel, TunableKernel) else {}
        label = getattr(kernel, "__name__", None) or repr(kernel)
        function = tuple(_Function(label, settings, _probe(kernel, fitted) if fitted else None))
        parameters["kernel"] = None
        fitted = fitted and fitted | {"_kernel": None}
    for key in parameters.keys() & {"init", "landmarks"}:
        if hasattr(parameters[key], "columns"):
            parameters[key] = np.asarray(parameters[key])
    return dict(estimator=name, parameters=parameters, fitted=fitted, kernel_function=function)


def _restored(record: dict[str, Any], kernel: Any) -> Any:
    name, parameters, fitted = (record[key] for key in ("estimator", "parameters", "fitted"))
    function = record["kernel_function"] and _Function(*record["kernel_function"])
    if function:
        if not callable(kernel):
            raise ValueError(f"it needs its kernel function, {function.name!r}: pass kernel=")
        if isinstance(kernel, TunableKernel):
            kernel = kernel(**function.parameters)
        parameters["kernel"] = kernel
    if fitted is None:
        return class_named(name)(**parameters)
    model = assemble(name, parameters, fitted | ({"_kernel": kernel} if function else {}))
    if function:
        values = _probe(kernel, fitted)
        scale = np.abs(values).max(initial=0)
        if np.shape(function.probe) != values.shape or not np.allclose(
            values, function.probe, 0, 1e-6 * scale
        ):
            raise ValueError(f"this kernel does not give the values of its own, {function.name!r}")
    return model


def save(model: Any, file: File) -> None:
    """Write a fitted model as plain data, in a format that every later version reads.

    Parameters
    ----------
    model : estimator
        One of fastsvm's, or a pipeline, search or wrapper, which needs the ``skops`` extra. A
        kernel function is not stored, so `load` has to be given it.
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
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save(model, file) takes a fitted estimator first; got {type(model)}.")
    check_is_fitted(model)
    try:
        if _is_ours(model):
            contents = _record(model)
        else:
            from fastsvm._exchange.wrappers import take_apart  # It imports much of scikit-learn.

            shell, parts = take_apart(model, _is_ours)
            contents = {"wrapper": shell, "parts": [_record(part) for part in parts]}
        write_archive(file, {"version": __version__, **contents})
    except ValueError as error:
        raise ValueError(f"This {type(model).__name__} cannot be saved: {error}.") from error


def load(
    file: File, *, kernel: Callable[[Any, Any], Any] | None = None, trusted: Iterable[Any] = ()
) -> Any:
    """Read a model that `save` wrote. It predicts exactly what it did. No stored code runs.

    Parameters
    ----------
    file : path or binary file object
    kernel : callable, default=None
        The kernel function, if the model has one. It is checked against a few stored values.
    trusted : list of classes, functions or their full names, default=()
        What a pipeline or wrapper may hold besides the usual parts of scikit-learn and fastsvm.

    Returns
    -------
    model : estimator

    Raises
    ------
    fastsvm.io.FormatError
        If the file is damaged, inconsistent or from a newer format, or holds an unknown type.
    """
    contents = read_archive(file)
    try:
        records = contents.get("parts", [contents])
        if kernel is not None and not any(record["kernel_function"] for record in records):
            raise ValueError("it has a built-in kernel, so leave out kernel=")
        parts = [_restored(record, kernel) for record in records]
        if "wrapper" not in contents:
            check_is_fitted(parts[0])
            return parts[0]
        from fastsvm._exchange.wrappers import put_together

        return put_together(contents["wrapper"], parts, trusted)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Each library that is handed the contents has its own kinds.
        raise unreadable(file, error) from error


save.__module__ = load.__module__ = "fastsvm"
