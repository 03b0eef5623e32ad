"""GridSearchCV: scikit-learn's interface around a search that shares work between its fits."""

import sys
import time
from contextlib import closing
from numbers import Integral
from typing import Any, Self

import numpy as np
import sklearn
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from fastsvm._estimators.callable_kernel import count_rows
from fastsvm._estimators.parameters import (
    BOOLEAN,
    COMMON_RULES,
    NONE,
    Rule,
    check_parameters,
    number,
    one_of,
)
from fastsvm._runtime.arrays import Indices
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.progress import ProgressLine
from fastsvm._search.default_grid import default_grid, warn_if_on_edge
from fastsvm._search.dispatch import run_study
from fastsvm._search.folds import Data, Fold
from fastsvm._search.plan import final_step, make_plan
from fastsvm._search.results import Result, metric_names, report_trouble, tabulate
from fastsvm._search.scoring import Scoring
from fastsvm._search.study import Study

_RULES = {
    "estimator": Rule("an object with a fit method", lambda value: hasattr(value, "fit")),
    "param_grid": NONE | Rule("a dict or a list of dicts", lambda v: isinstance(v, dict | list)),
    "n_jobs": COMMON_RULES["n_jobs"],
    "refit": BOOLEAN | Rule("a str or a callable", lambda v: isinstance(v, str) or callable(v)),
    "verbose": COMMON_RULES["verbose"],
    "error_score": one_of("raise") | number("a number", lambda _: True),
    "return_train_score": BOOLEAN,
}


class GridSearchCV(model_selection.GridSearchCV):
    """Cross-validate every point of a grid, sharing between the fits what they have in common.

    Parameters
    ----------
    estimator : estimator
        One of fastsvm's, alone or at the end of a `Pipeline`. Any other works too, with only the
        pipeline's earlier steps shared.
    param_grid : dict, list of dicts or None, default=None
        The values to try for each parameter. None means a logarithmic grid of `C` (or `nu`) and
        `gamma` around the data's own scale, with a warning if the best point is on its edge.
    scoring : str, callable, list, tuple, dict or None, default=None
        One metric or several, as in scikit-learn. None means the estimator's `score`.
    n_jobs : int or None, default=None
        Threads. None means the estimator's `n_jobs`, and so by default every core. Other
        libraries' estimators and kernel functions run in this many processes, or here if None.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all the data. With several metrics, the name of the
        one that decides. A callable takes `cv_results_` and returns the best index.
    cv : int, splitter, iterable or None, default=None
        None means 5 folds, stratified for a classifier.
    verbose : int, default=0
        1 shows a progress bar, and 2 or more a line for each fit.
    pre_dispatch : int or str, default="2*n_jobs"
        How many jobs wait for joblib's processes, where those are used.
    error_score : "raise" or float, default=nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Whether `cv_results_` also has scores on the training rows.

    Attributes
    ----------
    cv_results_ : dict
        scikit-learn's table. Time spent on shared work is divided among the fits that share it.
    param_grid_ : dict or list of dicts
        The grid that was searched.
    best_estimator_, best_score_, best_params_, best_index_, refit_time_
        As in scikit-learn, and present in the same cases.
    scorer_, n_splits_, multimetric_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import SVC, GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [0.01, 1], "gamma": [0.001, 0.1]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 1, 'gamma': 0.1}
    """

    __module__ = "fastsvm"
    param_grid: Any

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search. If this raises or is interrupted, the object stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,), default=None
            Class labels or regression targets.
        **params
            `groups` goes to the splitter and the rest to the estimator's `fit`, cut to each
            fold's rows. `sample_weight` also weights the scores. With scikit-learn's metadata
            routing on, each goes where it is requested.

        Returns
        -------
        self : object
        """
        check_parameters("GridSearchCV", vars(self), _RULES)
        scoring = Scoring(self.estimator, self.scoring, self.error_score)
        if scoring.is_multiple:
            self._deciding_metric(list(scoring.scorers))
        X, y = indexable(X, y)
        fit_params, score_params, split_params = self._route(dict(params))
        data = Data(X, y, fit_params, score_params)
        splits = self._split(X, y, split_params)
        grid = self._default_grid(data, splits[0]) if self.param_grid is None else self.param_grid
        if hasattr(self, "_skl_callbacks"):
            return self._fit_for_callbacks(grid, X, y, params)
        candidates = list(ParameterGrid(grid))
        if not candidates:
            raise ValueError("No fits were performed: param_grid has no candidates.")

        results = self._evaluate(data, splits, candidates, scoring)
        report_trouble(results, self.error_score)
        table = tabulate(results, candidates, self.error_score, with_train=self.return_train_score)
        metrics = metric_names(results)
        found: dict[str, Any] = {
            "cv_results_": table,
            "param_grid_": grid,
            "n_splits_": len(splits),
            "multimetric_": metrics is not None,
            "scorer_": scoring.scorers if scoring.is_multiple else scoring.scorers[None],
        }
        metric = self._deciding_metric(metrics)
        if self.refit or metrics is None:
            best = found["best_index_"] = self._best_index(table, metric)
            found["best_params_"] = candidates[best]
            scores = None if callable(self.refit) else table[f"mean_test_{metric}"]
            if scores is not None:
                found["best_score_"] = scores[best]
            if self.param_grid is None:
                warn_if_on_edge(grid, candidates, best, scores)
        if self.refit:
            found |= self._refit(data, found["best_params_"])
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(found)
        return self

    def _fit_for_callbacks(self, grid: Any, X: Any, y: Any, params: dict[str, Any]) -> Self:
        """scikit-learn's callbacks expect to see every fit on its own, so its search runs them."""
        given, self.param_grid = self.param_grid, grid
        try:
            super().fit(X, y, **params)
        finally:
            self.param_grid = given
        self.param_grid_ = grid
        return self

    def _route(self, params: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """The parameters for the estimator, the scorers and the splitter."""
        if sklearn.get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return dict(routed.estimator.fit), dict(routed.scorer.score), routed.splitter.split
        groups, weights = params.pop("groups", None), params.get("sample_weight")
        return params, {} if weights is None else {"sample_weight": weights}, {"groups": groups}

    def _split(self, X: Any, y: Any, params: dict[str, Any]) -> list[tuple[Indices, Indices]]:
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        rows = np.arange(count_rows(X))  # A splitter may give masks, lists or negative indices.
        splits = [(rows[train], rows[test]) for train, test in cv.split(X, y, **params)]
        if not splits:
            raise ValueError("No fits were performed: cv gave no splits.")
        return splits

    def _default_grid(self, data: Data, split: tuple[Indices, Indices]) -> dict[str, list[float]]:
        name, final = final_step(self.estimator)
        [group] = make_plan(self.estimator, [{}], whole=False)
        if name is not None and sklearn.get_config()["enable_metadata_routing"]:
            data = Data(data.X, data.y, {}, {})  # Only the whole pipeline can route them.
        fold = Fold(data, group, *split, score_train=False)
        return default_grid(final, "" if name is None else f"{name}__", fold)

    def _evaluate(
        self,
        data: Data,
        splits: list[tuple[Indices, Indices]],
        candidates: list[dict[str, Any]],
        scoring: Scoring,
    ) -> list[Result]:
        config = sklearn.get_config()
        is_routed = config["enable_metadata_routing"] and bool(data.fit_params)
        groups = make_plan(self.estimator, candidates, whole=is_routed)
        study = Study(data, splits, groups, scoring, self.return_train_score, config)
        n_jobs = self.n_jobs or getattr(final_step(self.estimator)[1], "n_jobs", None)
        line, n_fits = ProgressLine(sys.stdout), len(candidates) * len(splits)
        results: list[Result] = []

        def show(*, last: bool = False) -> None:
            if self.verbose == 1:
                done = len(results)
                line.show(type(self).__name__, done / n_fits, f"{done}/{n_fits} fits", last=last)

        if self.verbose:
            sizes = f"{len(splits)} folds for each of {len(candidates)} candidates"
            print(f"Fitting {sizes}, totalling {n_fits} fits", flush=True)
        running = run_study(study, self.n_jobs, thread_count(n_jobs), self.pre_dispatch, show)
        try:
            with closing(running):
                for result in running:
                    results.append(result)
                    show()
                    if self.verbose > 1:
                        print(result.describe(candidates, len(splits)), flush=True)
        finally:
            show(last=True)
        return sorted(results, key=lambda result: (result.candidate, result.split))

    def _deciding_metric(self, metrics: list[str] | None) -> Any:
        if metrics is None:
            return "score"
        if self.refit and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key "
                f"({', '.join(map(repr, metrics))}), a callable or False. Got {self.refit!r}."
            )
        return self.refit

    def _best_index(self, table: dict[str, Any], metric: Any) -> Any:
        if not callable(self.refit):
            return table[f"rank_test_{metric}"].argmin()
        index = self.refit(table)
        if not isinstance(index, Integral):
            raise TypeError(f"best_index_ returned is not an integer: refit gave {index!r}.")
        if not 0 <= int(index) < len(table["params"]):
            raise IndexError(f"best_index_ index out of range: refit gave {index}.")
        return index

    def _refit(self, data: Data, params: dict[str, Any]) -> dict[str, Any]:
        best = clone(self.estimator).set_params(**clone(params, safe=False))
        start = time.perf_counter()
        best.fit(*((data.X,) if data.y is None else (data.X, data.y)), **data.fit_params)
        found = {"best_estimator_": best, "refit_time_": time.perf_counter() - start}
        if hasattr(best, "feature_names_in_"):
            found["feature_names_in_"] = best.feature_names_in_
        return found
