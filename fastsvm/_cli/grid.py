"""Cross-validate a grid of C and gamma, as LIBSVM's grid.py does.

Each point gets a line. The last line has the best C, its gamma and its score: the accuracy in
percent, or in regression the mean squared error. Of equal scores, the smallest C and gamma win.
"""

import math
import sys
import warnings
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from fastsvm._cli.console import Status
from fastsvm._cli.folds import splits
from fastsvm._cli.machine import class_costs, group_classes
from fastsvm._cli.options import DATA_FILE, Option, UsageError, destination, source
from fastsvm._cli.problem import MACHINE_OPTIONS, load_problem
from fastsvm._estimators.parameters import integer
from fastsvm._files.models import CLASSIFIERS, REGRESSORS
from fastsvm._files.streams import check_destination, writer
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.arrays import Floats, Matrix

_MOST_STEPS = 1000

FILES = {"training_file": DATA_FILE}
OPTIONS = (
    Option("-log2c", "log2c", "from,to,step", "the powers of 2 for C; null uses -c", "-5,15,2"),
    Option("-log2g", "log2g", "from,to,step", "those for gamma; null uses -g", "3,-15,-2"),
    Option("-v", "n_folds", "folds", "the number of folds", 5, integer(2)),
    Option("-out", "out", "file", "write each point's line to this file too", "null"),
    *MACHINE_OPTIONS,
    Option("-q", "quiet", "", "print only the last line", False),
)


def _powers(flag: str, text: str) -> list[float]:
    if text == "null":
        return []
    try:
        first, last, step = map(float, text.split(","))
        n_steps = math.floor((last - first) / step + 1e-9)
    except (ValueError, ArithmeticError):
        n_steps = -1
    if not (
        0 <= n_steps < _MOST_STEPS and math.isfinite(step) and max(abs(first), abs(last)) < 1000
    ):
        raise UsageError(
            f"{flag} takes null, or from,to,step with under {_MOST_STEPS} steps between -1000 and "
            f"1000; got {text!r}"
        )
    return [first + k * step for k in range(n_steps + 1)]


def _scores(X: Matrix, y: Floats, kernel: Kernel, grid: dict[str, Any], arguments: Any) -> Any:
    """Each candidate's parameters and its score over all the held-out rows, as svm-train's -v."""
    from fastsvm._exchange.libsvm_arrays import NAMES  # Not before now, so that --help is quick.
    from fastsvm._exchange.state import class_named
    from fastsvm._search.grid import GridSearchCV

    settings = vars(arguments) | kernel._asdict() | {"kernel": kernel.name}
    settings["shrinking"] = bool(arguments.shrinking)
    groups = np.zeros(len(y), dtype=np.intp)
    if arguments.svm_type in CLASSIFIERS:  # Numbered in LIBSVM's order, which decides ties.
        classes, groups = group_classes(y)
        y = groups.astype(np.float64)
        if arguments.weights:
            settings["class_weight"] = dict(enumerate(class_costs(arguments, classes)))
    if kernel.name == "precomputed":
        X = X.take(X[:, 0].astype(np.intp), axis=1)
    model = class_named(NAMES[arguments.svm_type])()
    model.set_params(**{key: settings[key] for key in model.get_params().keys() & settings})
    folds, is_regression = list(splits(groups, arguments.n_folds)), arguments.svm_type in REGRESSORS
    search = GridSearchCV(
        model,
        grid,
        scoring="neg_mean_squared_error" if is_regression else "accuracy",
        refit=False,
        cv=folds,
        verbose=sys.stderr.isatty() and not arguments.quiet,
        error_score="raise",
    )
    with redirect_stdout(sys.stderr):
        table = search.fit(X, y).cv_results_
    totals = sum(len(rows) * table[f"split{k}_test_score"] for k, (_, rows) in enumerate(folds))
    return table["params"], (-totals if is_regression else 100 * np.round(totals)) / len(y)


def run(arguments: Any) -> None:
    powers = {"C": _powers("-log2c", arguments.log2c), "gamma": _powers("-log2g", arguments.log2g)}
    out = None if arguments.out == "null" else destination(arguments.out)
    check_destination(out, source(arguments.training_file))
    status = Status()
    X, y, kernel = load_problem(arguments, status)
    has = {
        "C": arguments.svm_type not in ("nu_svc", "one_class"),
        "gamma": kernel.name not in ("linear", "precomputed"),
    }
    grid = {
        name: [2.0**power for power in powers[name]] for name in has if has[name] and powers[name]
    }
    if not grid:
        raise UsageError("this machine has neither a C nor a gamma to search")
    with warnings.catch_warnings(record=True) as caught:
        candidates, scores = _scores(X, y, kernel, grid, arguments)
    if caught:
        status.warn(
            f"{caught[0].message}" + f" ({len(caught) - 1} more warnings)" * (len(caught) > 1)
        )
    measure, sign = ("mse", 1) if arguments.svm_type in REGRESSORS else ("rate", -1)
    points = [[candidate[name] for name in grid] for candidate in candidates]
    lines = "".join(
        "".join(
            f"log2{name[0].lower()}={math.log2(value):g} "
            for name, value in zip(grid, point, strict=True)
        )
        + f"{measure}={score:g}\n"
        for point, score in zip(points, scores, strict=True)
    )
    if out is not None:
        with writer(out) as write:
            write(lines.encode())
    best = min(range(len(points)), key=lambda k: (sign * scores[k], points[k]))
    print("" if arguments.quiet else lines, end="")
    print(*points[best], f"{scores[best]:g}")
