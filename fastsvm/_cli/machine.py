"""Training and predicting in LIBSVM's terms: its class order, its numbering and its model.

A column of X is an index of the file. With a precomputed kernel, column 0 has the serial numbers.
"""

from typing import Any

import numpy as np

from fastsvm._dual.trainer import Outcome, Settings
from fastsvm._files.models import CLASSIFIERS, REGRESSORS, LibsvmModel
from fastsvm._kernels.matrices import Kernel, KernelMatrix
from fastsvm._model import prediction
from fastsvm._model.probability import assign_folds, inlier_probability
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor
from fastsvm._train import training
from fastsvm._train.training import Solution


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


def _classify(
    matrix: KernelMatrix, y: Floats, arguments: Any, settings: Settings, monitor: Monitor
) -> tuple[Solution, dict[str, Any]]:
    classes, labels = group_classes(y)
    weights, ones = class_costs(arguments, classes)[labels], np.ones(len(y))
    C, nu = (float(arguments.C), None) if arguments.svm_type == "c_svc" else (1.0, arguments.nu)
    if len(classes) == 1:
        no_pairs = Outcome(*np.zeros((len(Outcome._fields), 0)))
        solution = Solution(np.arange(0), np.array([0]), np.zeros((0, 0)), no_pairs)
    else:
        training.check_class_weights(labels, weights, ones, nu, "Lower -n.")
        folds = (
            assign_folds(labels, weights, np.random.RandomState(0))
            if arguments.probability
            else None
        )
        solution = training.train_classifier(
            matrix, labels, len(classes), weights, ones, C, nu, settings, monitor, folds
        )
    a, b = solution.sigmoids if arguments.probability else (None, None)
    return solution, {"labels": classes, "prob_a": a, "prob_b": b}


def fit(
    X: Matrix, y: Floats, kernel: Kernel, arguments: Any, monitor: Monitor
) -> tuple[LibsvmModel, Solution]:
    """`arguments` are those of `fastsvm train`."""
    svm_type, is_stored = arguments.svm_type, kernel.name == "precomputed"
    vectors = X[:, 0].astype(np.intp) if is_stored else X
    rows = X.take(vectors, axis=1) if is_stored else X
    matrix = training.kernel_matrix(kernel, rows, balanced=svm_type != "one_class")
    settings = training.solver_settings(
        arguments.tol, -1, arguments.shrinking, arguments.cache_size, arguments.n_jobs
    )
    ones = np.ones(len(y))
    extras: dict[str, Any] = {}
    if svm_type in CLASSIFIERS:
        solution, extras = _classify(matrix, y, arguments, settings, monitor)
    elif svm_type in REGRESSORS:
        epsilon, nu = (0.0, arguments.nu) if svm_type == "nu_svr" else (arguments.epsilon, None)
        solution = training.train_regressor(
            matrix, y[None], ones, float(arguments.C), float(epsilon), nu, settings, monitor
        )
    else:
        solution = training.train_detector(matrix, ones, arguments.nu, False, settings, monitor)
    vectors, intercept = vectors[solution.support], solution.outcomes.intercept
    if (centre := prediction.solver_centre(matrix)) is not None and len(intercept):
        weights = prediction.expansion_weights(solution.dual_coef, solution.n_support)
        expansion = prediction.build_expansion(kernel, vectors, solution.support, weights, centre)
        intercept = prediction.uncentred(intercept, expansion, centre)
    coef, n_support = solution.dual_coef, solution.n_support
    return LibsvmModel(
        svm_type, kernel, coef, 0 - intercept, vectors, n_support, **extras
    ), solution


class Predictor:
    def __init__(self, model: LibsvmModel, with_probabilities: bool, n_jobs: int) -> None:
        self.model, self.with_probabilities = model, with_probabilities
        self.n_threads = thread_count(n_jobs)
        if not len(model.rho):  # It was trained on one class.
            return
        weights = prediction.expansion_weights(model.coef, model.n_support)
        if model.kernel.name == "precomputed":
            self.expansion = prediction.build_expansion(model.kernel, None, model.vectors, weights)
        else:
            self.expansion = prediction.AnyWidthExpansion(model.kernel, model.vectors, weights)

    def table(self, X: Matrix) -> Floats:
        """For each row, the prediction and then any probabilities."""
        if self.model.labels is not None and len(self.model.labels) == 1:
            return np.tile(
                [self.model.labels[0], 1.0][: 1 + self.with_probabilities], (X.shape[0], 1)
            )
        return self._map(self._numbers if self.model.labels is None else self._classes, X)

    def values(self, X: Matrix) -> Floats:
        """The decision values of a model with one output."""
        return self._map(self._values, X)

    def _map(self, function: Any, X: Matrix) -> Floats:
        size = self.expansion.batch_size(X)
        return prediction.map_batches(function, X, X.shape[0], size, self.n_threads)

    def _values(self, *batch: Any) -> Floats:
        return prediction.decision_values(self.expansion, -self.model.rho, *batch)[0]

    def _numbers(self, *batch: Any) -> Floats:
        values, marks = self._values(*batch), self.model.density_marks
        columns = [values if self.model.svm_type in REGRESSORS else np.where(values > 0, 1.0, -1.0)]
        if self.with_probabilities and marks is not None:
            columns += [inlier := inlier_probability(values, marks), 1 - inlier]
        return np.column_stack(columns)

    def _classes(self, *batch: Any) -> Floats:
        model: Any = self.model
        k = len(model.labels)
        voter = prediction.PairVoter(self.expansion, -model.rho, k)
        if not self.with_probabilities:
            return model.labels[voter.labels(*batch), None].astype(np.float64)
        found = voter.probabilities(model.prob_a, model.prob_b, np.ones(k, bool), k > 2, *batch)
        return np.column_stack([model.labels[found.argmax(axis=1)], found])
