"""scikit-learn's cross-validation functions, on the engine that shares work between folds."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from fastsvm._estimators.callable_kernel import count_rows
from fastsvm._estimators.parameters import BOOLEAN, one_of
from fastsvm._runtime.arrays import Floats
from fastsvm._search.engine import Request
from fastsvm._search.folds import Split, splits_of
from fastsvm._search.loop import ONE_METRIC, Loop, replaces_scikit_learns
from fastsvm._search.results import metric_names, report_trouble, scores_of
from fastsvm._search.scoring import RESPONSES, Predicting, Scoring


@replaces_scikit_learns(return_estimator=BOOLEAN, return_indices=BOOLEAN)
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Score an estimator on each fold, sharing between the fits what they have in common.

    Parameters
    ----------
    estimator : estimator
        One of fastsvm's, alone or inside pipelines and `TransformedTargetRegressor`. Any other
        goes to scikit-learn's function.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Whatever the estimator takes.
    y : array-like of shape (n_samples,), default=None
        Class labels or regression targets.
    groups : array-like of shape (n_samples,), default=None
        For the splitter.
    params : dict, default=None
        For the estimator's `fit`, cut to each fold's rows. With scikit-learn's metadata routing
        on, each goes where it is requested.
    return_estimator : bool, default=False
        Whether to return each fold's model.
    return_indices : bool, default=False
        Whether to return each fold's training and validation rows.
    scoring, cv, n_jobs, verbose, pre_dispatch, return_train_score, error_score
        As for `GridSearchCV`.

    Returns
    -------
    scores : dict
        scikit-learn's keys, each with a value for each fold.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import SVC, cross_validate
    >>> cross_validate(SVC(), *load_iris(return_X_y=True), cv=3)["test_score"]
    array([0.96, 0.98, 0.94])
    """
    request = Request(
        name="cross_validate",
        estimator=estimator,
        scoring=Scoring(estimator, scoring, error_score),
        n_jobs=n_jobs,
        verbose=verbose,
        pre_dispatch=pre_dispatch,
        score_train=return_train_score,
        keep_models=return_estimator,
    )
    loop = Loop(request, X, y, groups, cv, params)
    splits = splits_of(loop.cv, loop.data.X, loop.data.y, loop.split_params)
    kept = list(splits) if return_indices else []
    results = loop.run(iter(kept) if kept else splits)
    report_trouble(results, error_score)
    table: dict[str, Any] = {
        "fit_time": np.array([result.fit_time for result in results]),
        "score_time": np.array([result.score_time for result in results]),
    }
    if return_estimator:
        table["estimator"] = [clone(estimator) if r.error else r.model for r in results]
    if return_indices:
        train, test, _ = zip(*kept, strict=True)
        table["indices"] = {"train": train, "test": test}
    for metric in metric_names(results) or ["score"]:
        for index, part in enumerate(("test", "train") if return_train_score else ("test",)):
            table[f"{part}_{metric}"] = np.array(scores_of(results, index, metric, error_score))
    return table


@replaces_scikit_learns(scoring=ONE_METRIC)
def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Floats:
    """The score on each fold. This is `cross_validate` for one metric, and has its parameters.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import LeaveOneOut
    >>> from fastsvm import SVC, cross_val_score
    >>> float(cross_val_score(SVC(), *load_iris(return_X_y=True), cv=LeaveOneOut()).sum())
    145.0
    """
    table = cross_validate(**locals())
    if "test_score" not in table:
        raise ValueError("scoring must return one number. For several, use cross_validate.")
    return table["test_score"]


@replaces_scikit_learns(method=one_of(*RESPONSES))
def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Predict each row by the model of the fold that holds it out.

    Parameters
    ----------
    estimator, X, y, groups, cv, n_jobs, verbose, params, pre_dispatch
        As for `cross_validate`. `cv` must hold out each row once.
    method : str, default="predict"
        Or "decision_function", "predict_proba" or "predict_log_proba".

    Returns
    -------
    predictions : ndarray
        What the method returns, with the rows in the order of X.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import SVC, cross_val_predict
    >>> cross_val_predict(SVC(), *load_iris(return_X_y=True))[::50]
    array([0, 1, 2])
    """
    getattr(estimator, method)  # Fail before the fits.
    request = Request(
        "cross_val_predict", estimator, Predicting(method), n_jobs, verbose, pre_dispatch
    )
    loop, tests = Loop(request, X, y, groups, cv, params), []

    def partition() -> Iterator[Split]:
        for split in splits_of(loop.cv, loop.data.X, loop.data.y, loop.split_params):
            tests.append(split.test)
            yield split
        if not np.array_equal(np.sort(np.concatenate(tests)), np.arange(count_rows(loop.data.X))):
            raise ValueError("cross_val_predict only works for partitions: hold each row out once.")

    results = loop.run(partition())
    report_trouble(results, "raise")
    pieces, classes = zip(*(result.scores[0] for result in results), strict=True)
    if method != "predict" and classes[0] is not None:
        every = np.unique(np.asarray(loop.data.y))
        pieces = tuple(map(partial(_with_every_class, method, every), pieces, classes))
    return np.concatenate(pieces)[np.argsort(np.concatenate(tests))]


def _with_every_class(method: str, every: Any, values: Floats, classes: Any) -> Floats:
    """Give a class that a fold did not train on a column of the lowest value."""
    if len(classes) == len(every):
        return values
    cause = (
        f"Number of classes in training fold ({len(classes)}) does not match total number of "
        f"classes ({len(every)})."
    )
    if values.shape[1:] != classes.shape:
        raise ValueError(f"{cause} Its {method} has no column for each. Use stratified folds.")
    warnings.warn(f"{cause} Stratified folds would avoid this.", RuntimeWarning, stacklevel=4)
    lowest = 0 if method == "predict_proba" else np.finfo(values.dtype).min
    whole = np.full((len(values), len(every)), lowest, values.dtype)
    whole[:, np.searchsorted(every, classes)] = values
    return whole
