"""Predict each row of a file with a LIBSVM model, and print the score."""

from typing import Any

import numpy as np

from fastsvm._cli.console import Status, laplace_note, regression_scores
from fastsvm._cli.machine import predictor
from fastsvm._cli.options import DATA_FILE, QUIET, THREADS, Option, destination, source, up_to
from fastsvm._files.models import REGRESSORS, ModelFile, read_model
from fastsvm._files.rows import batches_of_rows, kernel_values, write_rows
from fastsvm._files.streams import check_destination, name_of, writer
from fastsvm._runtime.arrays import Floats

FILES = {
    "test_file": DATA_FILE,
    "model_file": "from fastsvm train or svm-train",
    "output_file": "gets a prediction on each line; - is standard output",
}
OPTIONS = (
    Option(
        "-b", "probability", "0|1", "also write probabilities; the model needs -b 1", 0, up_to(1)
    ),
    THREADS,
    QUIET,
)
# Enough to make the cost of starting a batch small, in memory that does not grow with the file.
_BATCH_ROWS, _BATCH_ENTRIES = 1 << 14, 1 << 22


def _heading(contents: ModelFile) -> str:
    if contents.labels is None:
        return "label normal outlier\n"
    return f"labels {' '.join(map(str, contents.labels))}\n"


def _report(contents: ModelFile, probability: bool, predicted: Floats, truth: Floats) -> None:
    if contents.has_probability and not probability:
        print("Model supports probability estimates, but disabled in prediction.")
    if contents.svm_type not in REGRESSORS:
        n_right, n = np.count_nonzero(predicted == truth), len(truth)
        print(
            f"Accuracy = {n_right / n * 100 if n else np.nan:g}% ({n_right}/{n}) (classification)"
        )
        return
    if probability and contents.model.laplace_scale is not None:
        print(laplace_note(f"{contents.model.laplace_scale:g}"))
    error, correlation = regression_scores(predicted, truth)
    print(f"Mean squared error = {error:g} (regression)")
    print(f"Squared correlation coefficient = {correlation:g} (regression)")


def run(arguments: Any) -> None:
    file, output = source(arguments.test_file), destination(arguments.output_file)
    check_destination(output, file, source(arguments.model_file))
    contents = read_model(source(arguments.model_file))
    if arguments.probability and not contents.has_probability:
        raise ValueError(f"{arguments.model_file} has no probability estimates: train it with -b 1")
    with_columns = bool(arguments.probability) and contents.svm_type not in REGRESSORS
    predict = predictor(contents, with_columns, arguments.n_jobs)
    predicted, truth, n_rows = [np.empty(0)], [np.empty(0)], 0
    with Status(arguments.quiet) as status, writer(output) as write:
        if with_columns:
            write(_heading(contents).encode())
        for rows in batches_of_rows(file, _BATCH_ROWS, arguments.n_jobs, _BATCH_ENTRIES):
            if contents.model.kernel.name == "precomputed":
                X = kernel_values(file, rows, int(contents.model.support.max(initial=0)))
            else:
                X = rows.matrix(0)
            table = predict(X)
            write_rows(write, table, leading_digits=[17] + [6] * (table.shape[1] - 1))
            predicted.append(table[:, 0].copy())
            truth.append(rows.leading[:, 0])
            n_rows += rows.n_rows
            status.show(f"predicting: {n_rows} rows")
        if not n_rows:
            status.warn(f"{name_of(file)} has no rows")
    if not arguments.quiet:
        _report(contents, arguments.probability, np.concatenate(predicted), np.concatenate(truth))
