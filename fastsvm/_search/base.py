"""What the grid and the random search share: scikit-learn's interface around the engine."""

import time
from collections.abc import Callable
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self

import sklearn
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from fastsvm._estimators.blockwise import off_device
from fastsvm._estimators.parameters import BOOLEAN, Rule, check_parameters
from fastsvm._search.engine import ENGINE_RULES, Request, evaluate
from fastsvm._search.folds import Data, Split, splits_of
from fastsvm._search.results import metric_names, report_trouble, tabulate
from fastsvm._search.scoring import Scoring

DICTS = Rule("a dict or a list of dicts", lambda value: isinstance(value, dict | list))
# Splits are drawn when first asked for: scikit-learn draws candidates before them, perhaps from
# the same generator.
LazySplits = Callable[[], list[Split]]


class SharingSearch:
    """Goes before one of scikit-learn's searches among a class's bases."""

    _rules: ClassVar[dict[str, Rule]] = ENGINE_RULES | {
        "refit": BOOLEAN | Rule("a str or a callable", lambda v: isinstance(v, str) or callable(v))
    }
    estimator: Any
    scoring: Any
    n_jobs: int | None
    refit: Any
    cv: Any
    verbose: int
    pre_dispatch: int | str
    error_score: float | str
    return_train_score: bool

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
        check_parameters(type(self).__name__, vars(self), self._rules)
        if hasattr(self, "_skl_callbacks"):
            return self._fit_for_callbacks(X, y, params)
        scoring = Scoring(self.estimator, self.scoring, self.error_score)
        if scoring.is_multiple:
            self._deciding_metric(list(scoring.scorers))
        data, splits = self._data_and_splits(X, y, params)
        candidates, space = self._candidates(data, splits)
        if not candidates:
            raise ValueError("No fits were performed: there are no candidates.")

        request = Request(
            name=type(self).__name__,
            estimator=self.estimator,
            scoring=scoring,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            pre_dispatch=self.pre_dispatch,
            score_train=self.return_train_score,
        )
        results = evaluate(request, data, splits(), candidates)
        report_trouble(results, self.error_score)
        table = tabulate(results, candidates, self.error_score, with_train=self.return_train_score)
        metrics = metric_names(results)
        found: dict[str, Any] = space | {
            "cv_results_": table,
            "n_splits_": len(splits()),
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
            self._review(found, scores)
        if self.refit:
            found |= self._refit(data, found["best_params_"])
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(found)
        return self

    def _candidates(
        self, data: Data, splits: LazySplits
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """The candidates, and any fitted attributes that describe them."""
        raise NotImplementedError

    def _review(self, found: dict[str, Any], scores: Any) -> None:
        """Warn if the best candidate, in these attributes, suggests a better one elsewhere."""

    def _fit_for_callbacks(self, X: Any, y: Any, params: dict[str, Any]) -> Self:
        """scikit-learn's callbacks expect to see every fit on its own, so its search runs them."""
        return super().fit(X, y, **params)  # type: ignore[misc]

    def _data_and_splits(self, X: Any, y: Any, params: dict[str, Any]) -> tuple[Data, LazySplits]:
        X, y = indexable(off_device(X), off_device(y))
        fit_params, score_params, split_params = self._route(dict(params))
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = cache(lambda: list(splits_of(cv, X, y, split_params)))
        return Data(X, y, fit_params, score_params), splits

    def _route(self, params: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """The parameters for the estimator, the scorers and the splitter."""
        if sklearn.get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return dict(routed.estimator.fit), dict(routed.scorer.score), routed.splitter.split
        groups, weights = params.pop("groups", None), params.get("sample_weight")
        return params, {} if weights is None else {"sample_weight": weights}, {"groups": groups}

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
