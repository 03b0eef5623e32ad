"""Training and predicting in LIBSVM's terms: its class order, its numbering and its model.

A column of X is an index of the file. With a precomputed kernel, column 0 has the serial numbers.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm._dual.outcome import OUTCOME
from fastsvm._files.models import CLASSIFIERS, REGRESSORS, ModelFile
from fastsvm._kernels.matrices import kernel_matrix
from fastsvm._kernels.table import Kernel
from fastsvm._model.model import KernelModel
from fastsvm._model.probability import inlier_probability
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor
from fastsvm._train.classification import check_class_weights
from fastsvm._train.fit import fit, solver_settings, with_vectors
from fastsvm._train.platt import draw_folds
from fastsvm._train.task import Task


def group_classes(y: Floats) -> tuple[Indices, Indices]:
    """The classes in order of first appearance, but 1 before -1, and each row's place in them."""
    classes, first_rows, labels = np.unique(y, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if classes.tolist() == [-1, 1] else np.argsort(first_rows)
    return classes[order].astype(np.intp), np.argsort(order)[labels]


def class_costs(arguments: Any, classes: Indices) -> Floats:
    """What the -w flags multiply C by, for each class. They do not apply to nu-SVC."""
    weights = np.ones(len(classes))
    for label, weight in arguments.weights if arguments.svm_type == "c_svc" else ():
        weights[classes == label] *= weight
    return weights


def _task(X: Matrix, y: Floats, arguments: Any) -> tuple[Task, Indices | None]:
    """What the flags ask for, and a classifier's labels."""
    svm_type, ones = arguments.svm_type, np.ones(len(y))
    Cs = (1.0 if svm_type == "nu_svc" else float(arguments.C),)
    nu = None if svm_type in ("c_svc", "epsilon_svr") else arguments.nu
    if svm_type in REGRESSORS:
        return Task("regressor", ones, y[None], Cs, nu, float(arguments.epsilon)), None
    if svm_type not in CLASSIFIERS:
        return Task("one_class", ones, nu=nu), None
    classes, labels = group_classes(y)
    weights = class_costs(arguments, classes)[labels]
    if len(classes) > 1:
        check_class_weights(labels, weights, ones, nu, "Lower -n.")
    task = Task("classifier", weights, labels, Cs, nu, n_classes=len(classes), row_weights=ones)
    if arguments.probability:
        task = task._replace(
            folds=draw_folds(X, labels, np.sign(weights), np.random.RandomState(0))
        )
    return task, classes


def train(X: Matrix, y: Floats, kernel: Kernel, arguments: Any, monitor: Monitor) -> ModelFile:
    """`arguments` are those of `fastsvm train`."""
    (task, labels), is_stored = _task(X, y, arguments), kernel.name == "precomputed"
    if task.n_classes == 1:  # There are no pairs.
        sigmoids = np.zeros((2, 0)) if arguments.probability else None
        solution = np.arange(0), np.array([0]), np.zeros((0, 0)), np.zeros(0), kernel, X[:0]
        model = KernelModel(
            *solution, sigmoids=sigmoids, outcomes=np.zeros(0, OUTCOME), factors=np.ones(0)
        )
        return ModelFile(arguments.svm_type, labels, model)
    serials: Any = X[:, 0].astype(np.intp) if is_stored else None
    rows = X.take(serials, axis=1) if is_stored else X
    matrix = kernel_matrix(kernel, rows, balanced=task.machine != "one_class")
    settings = solver_settings(
        arguments.tol, -1, arguments.shrinking, arguments.cache_size, arguments.n_jobs
    )
    [model] = fit(matrix, task, settings, monitor)
    if is_stored:
        model = model._replace(support=serials[model.support], kernel=kernel)
    elif model.vectors is not None:
        model = model._replace(kernel=kernel, vectors=sp.csr_array(model.vectors))
    elif matrix.centre is None:
        model = model._replace(kernel=kernel, vectors=X[model.support])
    else:
        model = with_vectors(model, matrix, kernel, X[model.support])
    model = model._replace(like_libsvm=task.n_classes > 2, any_width=True, expansion=None)
    return ModelFile(arguments.svm_type, labels, model)


def predictor(contents: ModelFile, with_probabilities: bool, n_jobs: int) -> Any:
    """A function that gives, for each row of X, the prediction and then any probabilities."""
    svm_type, labels, model = contents
    model = model.compiled()

    def table(X: Matrix, n_threads: int, monitor: Monitor) -> Floats:
        if labels is not None and not with_probabilities:
            return labels[model.labels(X, n_threads, monitor), None].astype(np.float64)
        values = model.values(X, n_threads, monitor)
        if labels is not None:
            found = model.probabilities(values, n_threads)
            return np.column_stack([labels[found.argmax(axis=1)], found])
        columns = [values[0] if svm_type in REGRESSORS else np.where(values[0] > 0, 1.0, -1.0)]
        if with_probabilities and model.density_marks is not None:
            columns += [inlier := inlier_probability(values[0], model.density_marks), 1 - inlier]
        return np.column_stack(columns)

    return partial(model.map_batches, table, n_threads=thread_count(n_jobs))
