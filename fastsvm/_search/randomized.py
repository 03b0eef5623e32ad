"""RandomizedSearchCV: scikit-learn's draws, fitted by the engine that shares work."""

from typing import Any

from sklearn import model_selection

from fastsvm._estimators.parameters import integer
from fastsvm._search.base import DICTS, LazySplits, SharingSearch
from fastsvm._search.folds import Data


class RandomizedSearchCV(SharingSearch, model_selection.RandomizedSearchCV):
    """Cross-validate random candidates, sharing between the fits what they have in common.

    The same `random_state` gives the same candidates as in scikit-learn's search.

    Parameters
    ----------
    estimator : estimator
        As for `GridSearchCV`.
    param_distributions : dict or list of dicts
        For each parameter, a list of values or a distribution from `scipy.stats`.
    n_iter : int, default=10
        The number of candidates.
    scoring : str, callable, list, tuple, dict or None, default=None
        One metric or several. None means the estimator's `score`.
    n_jobs : int or None, default=None
        Threads. None means the estimator's `n_jobs`, and so by default every core.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all the data, or how to choose it.
    cv : int, splitter, iterable or None, default=None
        None means 5 folds, stratified for a classifier.
    verbose : int, default=0
        1 shows a progress bar, and 2 or more a line for each fit.
    pre_dispatch : int or str, default="2*n_jobs"
        How many jobs wait for joblib's processes, where those are used.
    random_state : int, RandomState or None, default=None
        Seeds the draws.
    error_score : "raise" or float, default=nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Whether `cv_results_` also has scores on the training rows.

    Attributes
    ----------
    cv_results_, best_estimator_, best_score_, best_params_, best_index_, refit_time_
        As for `GridSearchCV`.
    scorer_, n_splits_, multimetric_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import SVC, RandomizedSearchCV
    >>> space = {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 1)}
    >>> search = RandomizedSearchCV(SVC(), space, random_state=0)
    >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.97)
    True
    """

    __module__ = "fastsvm"
    _rules = SharingSearch._rules | {"param_distributions": DICTS, "n_iter": integer(1)}

    def _candidates(
        self, data: Data, splits: LazySplits
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        draws = model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
        return list(draws), {}
