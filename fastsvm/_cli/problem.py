"""The flags that describe a machine, and the training file as that machine needs it."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fastsvm._cli.console import Status
from fastsvm._cli.options import THREADS, Option, UsageError, source, to_number, up_to
from fastsvm._estimators.parameters import FINITE, KERNEL_RULES, NON_NEGATIVE, POSITIVE
from fastsvm._files.models import CLASSIFIERS, KERNEL_TYPES, MAX_LABEL, SVM_TYPES, are_labels
from fastsvm._files.rows import FileRows, kernel_values, read_rows
from fastsvm._files.streams import fault_at, name_of
from fastsvm._kernels.table import Kernel
from fastsvm._model.pairs import MAX_CLASSES
from fastsvm._runtime.arrays import Floats, Matrix

# Resampling repeats the rows of a precomputed kernel, but not this often.
_MOST_REPEATS, _FEW_ROWS = 16, 4096
_TYPES = "0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"
_KERNELS = (
    "0 linear, u'v; 1 polynomial, (gamma u'v + coef0)^degree; 2 RBF, exp(-gamma |u-v|^2); "
    "3 sigmoid, tanh(gamma u'v + coef0); 4 precomputed, in rows that start with 0:serial_number"
)


def _for_types(*numbers: int) -> Callable[[Any], bool]:
    return lambda found: found.svm_type in numbers


def _for_kernels(*numbers: int) -> Callable[[Any], bool]:
    return lambda found: found.kernel in numbers


_DEGREE, _NU = up_to(MAX_LABEL), KERNEL_RULES["nu"]
MACHINE_OPTIONS = (
    Option("-s", "svm_type", "type", _TYPES, 0, up_to(4)),
    Option("-t", "kernel", "kernel", _KERNELS, 2, up_to(4)),
    Option("-d", "degree", "degree", "of the polynomial kernel", 3, _DEGREE, _for_kernels(1)),
    Option("-g", "gamma", "gamma", "0 is 1 / last index", 0, NON_NEGATIVE, _for_kernels(1, 2, 3)),
    Option("-r", "coef0", "coef0", "of kernels 1 and 3", 0, FINITE, _for_kernels(1, 3)),
    Option("-c", "C", "cost", "C, of C-SVC and both SVRs", 1, POSITIVE, _for_types(0, 3, 4)),
    Option("-n", "nu", "nu", "of nu-SVC, one-class and nu-SVR", 0.5, _NU, _for_types(1, 2, 4)),
    Option("-p", "epsilon", "epsilon", "of epsilon-SVR", 0.1, NON_NEGATIVE, _for_types(3)),
    Option("-m", "cache_size", "megabytes", "the size of the kernel cache", 100, POSITIVE),
    Option("-e", "tol", "tolerance", "the KKT violation at which to stop", 0.001, POSITIVE),
    Option("-h", "shrinking", "0|1", "whether to use shrinking", 1, up_to(1)),
    Option(
        "-w",
        "weights",
        "weight",
        "multiplies C for one class of C-SVC, as in -w-1 5",
        rule=NON_NEGATIVE,
        applies=_for_types(0),
        suffix="LABEL",
    ),
    THREADS,
)


def _label(word: str) -> int:
    with suppress(ValueError):
        if isinstance(label := to_number(word), int):  # A script may print 1 as 1.0.
            return label
    raise UsageError(f"-w must be joined to a class label, as in -w1; got '-w{word}'")


def _check_classes(file: Any, rows: FileRows, arguments: Any, status: Status) -> None:
    y = rows.leading[:, 0]
    if not (whole := are_labels(y)).all():
        raise fault_at(
            file,
            rows.lines[whole.argmin()],
            f"a class label must be a 32-bit integer; found {y[whole.argmin()]}. "
            "For regression, use -s 3.",
        )
    classes = set(y.tolist())
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{name_of(file)} has {len(classes)} classes, and the limit is {MAX_CLASSES}. "
            "For regression, use -s 3."
        )
    if len(classes) == 1:
        status.warn("the training data has only one class, which the model will always predict")
    for label, weight in arguments.weights:
        if not math.isfinite(float(arguments.C) * weight):
            raise UsageError(f"-c times -w{label} overflows float64")
        if label not in classes:
            status.warn(f"-w{label} names a class that is not in the training data")


def _kernel_rows(file: Any, rows: FileRows) -> Floats:
    X = kernel_values(file, rows, rows.last_index)
    serials = X[:, 0]
    if not (fits := are_labels(serials) & (serials >= 1) & (serials < X.shape[1])).all():
        cause = f"the serial number must be a whole number from 1 to {X.shape[1] - 1}"
        raise fault_at(file, rows.lines[fits.argmin()], cause)
    if len(X) > max(_MOST_REPEATS * (X.shape[1] - 1), _FEW_ROWS):  # Training needs rows x rows.
        raise ValueError(
            f"{name_of(file)} has {len(X)} rows but {X.shape[1] - 1} kernel values in each. A row "
            "of a precomputed kernel needs a value for every training row."
        )
    return X


def load_problem(arguments: Any, status: Status) -> tuple[Matrix, Floats, Kernel]:
    """Read the training file. In `arguments`, the type becomes a name and -w's labels ints."""
    arguments.svm_type = SVM_TYPES[arguments.svm_type]
    if arguments.weights and arguments.svm_type != "c_svc":
        status.warn("-w applies only to C-SVC (-s 0), and is ignored")
        arguments.weights = []
    arguments.weights = [(_label(word), weight) for word, weight in arguments.weights]
    file = source(arguments.training_file)
    rows = read_rows(file, arguments.n_jobs)
    if not len(rows.values):
        raise ValueError(f"{name_of(file)} has no {'features' if rows.n_rows else 'rows'}")
    if arguments.svm_type in CLASSIFIERS:
        _check_classes(file, rows, arguments, status)
    name = list(KERNEL_TYPES)[arguments.kernel]
    gamma = float(arguments.gamma or 1 / max(rows.last_index, 1))
    X = _kernel_rows(file, rows) if name == "precomputed" else rows.matrix(0)
    y = np.ascontiguousarray(rows.leading[:, 0])
    return X, y, Kernel(name, gamma, arguments.degree, float(arguments.coef0))
