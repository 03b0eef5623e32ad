"""Cross-validate a grid of C and gamma, as LIBSVM's grid.py does.

Each point gets a line. The last line has the best C, its gamma and its score: the accuracy in
percent, or in regression the mean squared error. Of equal scores, the smallest C and gamma win.
NAME is the training file's name, in the current folder.
"""

import itertools
import math
import os
import shutil
import sys
import warnings
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from fastsvm._cli.console import Status
from fastsvm._cli.folds import splits
from fastsvm._cli.grid_files import (
    LARGEST_POWER,
    POWER_DIGITS,
    Scores,
    draw,
    read_scores,
    score_lines,
)
from fastsvm._cli.machine import class_costs, group_classes
from fastsvm._cli.options import DATA_FILE, Option, UsageError, destination, source, up_to
from fastsvm._cli.problem import MACHINE_OPTIONS, load_problem
from fastsvm._estimators.parameters import integer
from fastsvm._files.models import CLASSIFIERS, REGRESSORS
from fastsvm._files.streams import check_destination, is_path, writer
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.arrays import Floats, Matrix

_MOST_STEPS = 1000

FILES = {"training_file": DATA_FILE}
OPTIONS = (
    Option("-log2c", "log2c", "from,to,step", "the powers of 2 for C; null uses -c", "-5,15,2"),
    Option("-log2g", "log2g", "from,to,step", "those for gamma; null uses -g", "3,-15,-2"),
    Option("-v", "n_folds", "folds", "the number of folds", 5, integer(2)),
    Option("-out", "out", "file", "gets each point's line; by default NAME.out, and null is none"),
    Option("-resume", "resume", "[file]", "skip the points in this file; by default NAME.out"),
    Option("-png", "png", "file", "gets gnuplot's picture of the scores; by default NAME.png"),
    Option("-gnuplot", "gnuplot", "program", "by default the one on the PATH, and null is none"),
    Option("-svmtrain", "svmtrain", "program", "is ignored"),
    *MACHINE_OPTIONS,
    Option("-b", "probability", "0|1", "whether to predict the likeliest class", 0, up_to(1)),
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
        0 <= n_steps < _MOST_STEPS
        and math.isfinite(step)
        and max(abs(first), abs(last)) < LARGEST_POWER
    ):
        raise UsageError(
            f"{flag} takes null, or from,to,step with under {_MOST_STEPS} steps between "
            f"-{LARGEST_POWER} and {LARGEST_POWER}; got {text!r}"
        )
    return [round(first + k * step, POWER_DIGITS) for k in range(n_steps + 1)]


def _likeliest_class_accuracy(model: Any, X: Matrix, y: Floats) -> float:
    return float(np.mean(model.classes_[model.predict_proba(X).argmax(axis=1)] == y))


def _scores(X: Matrix, y: Floats, kernel: Kernel, grid: list[Any], arguments: Any) -> Any:
    """Each candidate's score over all the held-out rows, as svm-train's -v."""
    from fastsvm._exchange.libsvm_arrays import NAMES  # Not before now, so that --help is quick.
    from fastsvm._exchange.state import class_named
    from fastsvm._search.grid import GridSearchCV

    settings = vars(arguments) | kernel._asdict() | {"kernel": kernel.name}
    settings |= {key: bool(settings[key]) for key in ("shrinking", "probability")}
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
    accuracy = _likeliest_class_accuracy if getattr(model, "probability", False) else "accuracy"
    search = GridSearchCV(
        model,
        grid,
        scoring="neg_mean_squared_error" if is_regression else accuracy,
        refit=False,
        cv=folds,
        verbose=sys.stderr.isatty() and not arguments.quiet,
        error_score="raise",
    )
    with redirect_stdout(sys.stderr):
        table = search.fit(X, y).cv_results_
    totals = sum(len(rows) * table[f"split{k}_test_score"] for k, (_, rows) in enumerate(folds))
    return (-totals if is_regression else 100 * np.round(totals)) / len(y)


def _output(given: Any, suffix: str, training_file: str) -> Any:
    if given in (None, True):
        return None if training_file == "-" else os.path.basename(training_file) + suffix
    return None if given == "null" else destination(given)


def run(arguments: Any) -> None:
    powers = {"C": _powers("-log2c", arguments.log2c), "gamma": _powers("-log2g", arguments.log2g)}
    out = _output(arguments.out, ".out", arguments.training_file)
    png = _output(arguments.png, ".png", arguments.training_file)
    status = Status()
    gnuplot = png and arguments.gnuplot != "null" and shutil.which(arguments.gnuplot or "gnuplot")
    if not gnuplot and arguments.gnuplot != "null" and (arguments.gnuplot or arguments.png):
        status.warn("gnuplot was not found, so no picture is drawn")
    for output in (out, gnuplot and png):
        check_destination(output, source(arguments.training_file))
    X, y, kernel = load_problem(arguments, status)
    has = {
        "C": arguments.svm_type not in ("nu_svc", "one_class"),
        "gamma": kernel.name not in ("linear", "precomputed"),
    }
    names = [name for name in has if has[name] and powers[name]]
    if not names:
        raise UsageError("this machine has neither a C nor a gamma to search")
    measure, sign = ("mse", 1) if arguments.svm_type in REGRESSORS else ("rate", -1)
    fields = [*(f"log2{name[0].lower()}" for name in names), measure]
    scores: Scores = {}
    if arguments.resume:
        earlier = _output(arguments.resume, ".out", arguments.training_file)
        if not is_path(earlier):
            raise UsageError("-resume needs the name of a file")
        scores = read_scores(earlier, fields)
    points = list(itertools.product(*(powers[name] for name in names)))
    if missing := [point for point in points if point not in scores]:
        grid = [{n: [2.0**p] for n, p in zip(names, point, strict=True)} for point in missing]
        with warnings.catch_warnings(record=True) as caught:
            found = _scores(X, y, kernel, grid, arguments)
        # Rounded as in the file, so that ties fall the same way after -resume.
        scores |= {point: float(f"{s:g}") for point, s in zip(missing, found, strict=True)}
        if caught:
            more = f" ({len(caught) - 1} more warnings)" * (len(caught) > 1)
            status.warn(f"{caught[0].message}{more}")
    if out is not None:
        is_extended = arguments.resume and is_path(out) and os.path.isfile(out)
        kept = read_scores(out, fields) if is_extended else {}
        with writer(out) as write:
            write(score_lines(kept | scores, fields).encode())
    best = min(scores, key=lambda point: (sign * scores[point], point))
    if gnuplot and len(names) == 2 and min(map(len, powers.values())) > 1:
        draw(gnuplot, png, {point: scores[point] for point in points}, measure, status)
    print("" if arguments.quiet else score_lines(scores, fields), end="")
    print(*(2.0**power for power in best), f"{scores[best]:g}")
