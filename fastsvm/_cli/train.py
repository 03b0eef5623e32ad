"""Train a model and write it as a LIBSVM model file, or with -v cross-validate."""

import os
from copy import copy
from typing import Any

import numpy as np

from fastsvm._cli.console import Status, laplace_note, regression_scores
from fastsvm._cli.folds import splits
from fastsvm._cli.machine import group_classes, predictor, train
from fastsvm._cli.options import DATA_FILE, QUIET, Option, UsageError, destination, source, up_to
from fastsvm._cli.problem import MACHINE_OPTIONS, load_problem
from fastsvm._cli.summary import describe
from fastsvm._estimators.parameters import integer
from fastsvm._files.models import CLASSIFIERS, REGRESSORS, ModelFile, write_model
from fastsvm._files.streams import check_destination
from fastsvm._model.probability import density_marks, laplace_scale
from fastsvm._runtime.arrays import Floats, Matrix
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor
from fastsvm._train.fit import why_unconverged
from fastsvm._train.platt import N_FOLDS

FILES = {
    "training_file": DATA_FILE,
    "[model_file]": "by default the training file's name plus .model, in the current folder",
}
OPTIONS = (
    *MACHINE_OPTIONS,
    Option("-b", "probability", "0|1", "whether to fit probability estimates too", 0, up_to(1)),
    Option(
        "-v",
        "n_folds",
        "folds",
        "print a cross-validation score and write no model",
        None,
        integer(2),
    ),
    QUIET,
)


class _Training:
    """The fits of one run, and the lines that they have to print."""

    def __init__(self, arguments: Any, status: Status) -> None:
        self.arguments, self.status = copy(arguments), status
        self.X, self.y, self.kernel = load_problem(self.arguments, status)
        self.svm_type: str = self.arguments.svm_type
        self.lines: list[str] = []

    def _fit(self, X: Matrix, y: Floats, stage: str) -> ModelFile:
        monitor = Monitor(lambda m: self.status.show(f"{stage}: {m.fraction:.0%}, gap {m.gap:.1e}"))
        contents = train(X, y, self.kernel, self.arguments, monitor)
        if reason := why_unconverged(
            contents.model.outcomes, self.arguments.tol, -1, "Try `fastsvm scale`."
        ):
            self.status.warn(reason)
        if not self.arguments.quiet:
            self.lines += describe(contents, y, self.arguments)
        return contents

    def held_out_predictions(self, n_folds: int) -> Floats:
        X, y, is_classifier = self.X, self.y, self.svm_type in CLASSIFIERS
        groups = group_classes(y)[1] if is_classifier else np.zeros(len(y), dtype=np.intp)
        by_probability = is_classifier and bool(self.arguments.probability)
        predicted = np.empty(len(y))
        for k, (kept, held_out) in enumerate(splits(groups, n_folds), 1):
            contents = self._fit(X[kept], y[kept], f"fold {k} of {min(n_folds, len(y))}")
            predict = predictor(contents, by_probability, self.arguments.n_jobs)
            predicted[held_out] = predict(X[held_out])[:, 0]
        return predicted

    def scores(self, n_folds: int) -> list[str]:
        if n_folds > len(self.y):
            self.status.warn("there are more folds than rows, so each row is a fold")
        predicted = self.held_out_predictions(n_folds)
        if self.svm_type not in REGRESSORS:
            return [f"Cross Validation Accuracy = {100 * np.mean(predicted == self.y):g}%"]
        error, correlation = regression_scores(predicted, self.y)
        return [
            f"Cross Validation Mean squared error = {error:g}",
            f"Cross Validation Squared correlation coefficient = {correlation:g}",
        ]

    def model(self) -> ModelFile:
        contents = self._fit(self.X, self.y, "training")
        if not self.arguments.probability or self.svm_type in CLASSIFIERS:
            return contents
        if self.svm_type in REGRESSORS:
            sigma = laplace_scale(self.y - self.held_out_predictions(N_FOLDS))
            self.lines += [] if self.arguments.quiet else [laplace_note(f" {sigma:g}")]
            return contents._replace(model=contents.model._replace(laplace_scale=sigma))
        model, n_threads = contents.model.compiled(), thread_count(self.arguments.n_jobs)
        marks = density_marks(model.map_batches(lambda *b: model.values(*b)[0], self.X, n_threads))
        if marks is None:
            self.status.warn("probability estimates need five rows on each side of the boundary")
        return contents._replace(model=model._replace(density_marks=marks))


def _model_file(arguments: Any) -> Any:
    if arguments.model_file is not None:
        return destination(arguments.model_file)
    if arguments.training_file == "-":
        raise UsageError("a model_file is needed when the data comes from standard input")
    return os.path.basename(arguments.training_file) + ".model"


def run(arguments: Any) -> None:
    output = None if arguments.n_folds else _model_file(arguments)
    check_destination(output, source(arguments.training_file))
    with Status(arguments.quiet) as status:
        training = _Training(arguments, status)
        if output is None:
            scores = training.scores(arguments.n_folds)
            training.lines += scores
        else:  # The model comes first, so that a reader that stops early cannot cost it.
            write_model(output, training.model())
    if training.lines and (output is None or arguments.model_file != "-"):
        print("\n".join(training.lines))
