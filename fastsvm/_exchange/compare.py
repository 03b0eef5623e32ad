"""Fitting an estimator beside scikit-learn's, on the user's own data."""

import time
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import Pipeline

from fastsvm._estimators.callable_kernel import count_rows, take_rows
from fastsvm._estimators.kernel_machine import KernelMachine, dense
from fastsvm._estimators.validation import check_weights
from fastsvm._exchange.patch import unpatched
from fastsvm._model.pairs import output_weights
from fastsvm._runtime.arrays import Floats


@dataclass(frozen=True)
class Comparison:
    """What `compare_with_sklearn` found. Each pair is fastsvm's value, then scikit-learn's.

    Attributes
    ----------
    name : str
        The estimator's class.
    fit_seconds, predict_seconds : tuple of float
        From one run each. Predictions are of the training rows.
    objective : tuple of float
        What the solver minimises, computed the same way for both, so lower is better: the dual
        objective of a kernel machine and the primal one of a linear machine.
    agreement : float or None
        The share of rows with the same label. None for a regressor.
    largest_gap : float
        The largest difference between the decision values, or between a regressor's predictions.
    """

    __module__ = "fastsvm"

    name: str
    fit_seconds: tuple[float, float]
    predict_seconds: tuple[float, float]
    objective: tuple[float, float]
    agreement: float | None
    largest_gap: float

    def __str__(self) -> str:
        lines = [f"{self.name:<20}{'fastsvm':>14}{'scikit-learn':>14}"]
        for call, (ours, theirs) in (("fit", self.fit_seconds), ("predict", self.predict_seconds)):
            lines.append(f"{call:<20}{ours:>12.4f} s{theirs:>12.4f} s{theirs / ours:>8.1f}x")
        lines.append(f"{'objective':<20}{self.objective[0]:>14.7g}{self.objective[1]:>14.7g}")
        if self.agreement is not None:
            lines.append(f"{'same label':<20}{self.agreement:>14.2%}")
        lines.append(f"{'largest value gap':<20}{self.largest_gap:>14.2g}")
        return "\n".join(lines)


@unpatched()
def compare_with_sklearn(
    estimator: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> Comparison:
    """Fit a copy of the estimator and scikit-learn's counterpart, and compare them.

    scikit-learn's fit cannot be interrupted, so try a sample of large data first.

    Parameters
    ----------
    estimator : a fastsvm estimator, or a `Pipeline` that ends in one
        It is left as it is. A pipeline's earlier steps are fitted once, with no weights, and are
        not timed.
    X, y, sample_weight
        As for its `fit`.

    Returns
    -------
    comparison : Comparison
        Print it for a table of times, objectives and agreement.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import SVC, compare_with_sklearn
    >>> compare_with_sklearn(SVC(), *load_iris(return_X_y=True)).agreement
    1.0
    """
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            X = clone(estimator[:-1]).fit_transform(X, y)
        estimator = estimator[-1]
    names = [base.__name__ for base in type(estimator).__mro__ if base.__module__ == "fastsvm"]
    if not names or not hasattr(sklearn.svm, names[0]):
        raise ValueError(f"{estimator!r} is not a fastsvm estimator that scikit-learn also has.")
    if np.asarray(y).shape[1:] not in ((), (1,)):
        raise ValueError("scikit-learn's SVMs take one target; compare the columns of y in turn.")
    ours = clone(estimator)
    if "break_ties" in ours.get_params():  # Values for each pair, since votes jump at zero.
        ours.set_params(decision_function_shape="ovo", break_ties=False)
    our_times, our_labels, our_values = _run(ours, X, y, sample_weight)

    theirs = _counterpart(getattr(sklearn.svm, names[0])(), ours)
    if sp.issparse(X):  # scikit-learn reorders its input, and needs 32-bit indices.
        X = X.tocsr(copy=True)
        X.sum_duplicates()
        X = sp.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
    random_state = np.random.get_state()  # noqa: NPY002  (scikit-learn draws from it)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*probability", FutureWarning)
            their_times, their_labels, their_values = _run(theirs, X, y, sample_weight)
    finally:
        np.random.set_state(random_state)  # noqa: NPY002

    objective = _dual_objective if isinstance(ours, KernelMachine) else _primal_objective
    score = partial(objective, ours, X=X, y=y, sample_weight=sample_weight)
    return Comparison(
        name=names[0],
        fit_seconds=(our_times[0], their_times[0]),
        predict_seconds=(our_times[1], their_times[1]),
        objective=(score(ours), score(theirs)),
        agreement=None if is_regressor(ours) else float(np.mean(our_labels == their_labels)),
        largest_gap=float(np.abs(our_values - their_values).max()),
    )


def _counterpart(theirs: Any, ours: Any) -> Any:
    known = theirs.get_params()
    theirs.set_params(**{key: value for key, value in ours.get_params().items() if key in known})
    if getattr(ours, "kernel", None) in ("laplacian", "chi2"):
        theirs.kernel = partial(pairwise_kernels, metric=ours.kernel, gamma=ours._gamma)
    return theirs


def _values(model: Any, X: Any) -> Floats:
    values = model.predict(X) if is_regressor(model) else model.decision_function(X)
    return values.reshape(len(values), -1)


def _run(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[tuple[float, float], Any, Floats]:
    start = time.perf_counter()
    model.fit(X, y, sample_weight)
    fitted = time.perf_counter()
    predictions = model.predict(X)
    times = fitted - start, time.perf_counter() - fitted
    return times, predictions, _values(model, X)


def _dual_objective(ours: Any, model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """From the model's own values at its support vectors, which are K beta + intercept."""
    if not len(model.support_):
        return 0.0
    beta = dense(model.dual_coef_)
    coef = output_weights(beta, model.n_support_)
    # Rows of weight zero make scikit-learn's `support_` wrong, but not its vectors.
    vectors = model.support_vectors_
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        values = _values(model, vectors if vectors.size else take_rows(X, model.support_))
    quadratic = coef.multiply(values - model.intercept_).sum(axis=0) / 2
    sizes, weights = abs(coef).sum(axis=0), check_weights(sample_weight, count_rows(X))
    if is_regressor(model):
        targets = np.asarray(y, dtype=np.float64).ravel()
        targets = targets if model is ours else targets[weights > 0]
        linear = getattr(ours, "epsilon", 0) * sizes - beta @ targets[model.support_]
        return float(np.sum(quadratic + linear))
    if not is_classifier(model):
        return float(quadratic.sum())
    if not hasattr(ours, "nu"):
        return float(np.sum(quadratic - sizes))
    # nu-SVC's coefficients summed to nu times the pair's weight before they were rescaled.
    totals = np.bincount(np.searchsorted(ours.classes_, np.ravel(y)), weights) * ours.class_weight_
    first, second = np.triu_indices(len(totals), 1)
    return float(np.sum(quadratic * (ours.nu * (totals[first] + totals[second]) / sizes) ** 2))


def _primal_objective(ours: Any, model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A warm fit of no steps scores the weights that it starts from."""
    if model is ours:
        return float(ours.objective_)
    scorer = clone(ours).set_params(warm_start=True, max_iter=0, verbose=0)
    scorer.coef_, scorer.intercept_ = model.coef_, model.intercept_
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return float(scorer.fit(X, y, sample_weight).objective_)
