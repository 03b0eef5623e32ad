"""GridSearchCV: scikit-learn's interface around a search that shares work between its fits."""

from typing import Any, Self

import numpy as np
import sklearn
from sklearn import model_selection

from fastsvm._estimators.parameters import NONE
from fastsvm._search.base import DICTS, LazySplits, SharingSearch
from fastsvm._search.default_grid import default_grid, warn_if_on_edge
from fastsvm._search.folds import Data, Fold
from fastsvm._search.plan import make_plan
from fastsvm._search.wrappers import unwrap


class GridSearchCV(SharingSearch, model_selection.GridSearchCV):
    """Cross-validate every point of a grid, sharing between the fits what they have in common.

    Parameters
    ----------
    estimator : estimator
        One of fastsvm's, alone or inside pipelines and `TransformedTargetRegressor`. Any other
        works too, with only the earlier steps shared.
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
    _rules = SharingSearch._rules | {"param_grid": NONE | DICTS}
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

    def _candidates(
        self, data: Data, splits: LazySplits
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        grid = self._grid(data, splits)
        return list(model_selection.ParameterGrid(grid)), {"param_grid_": grid}

    def _grid(self, data: Data, splits: LazySplits) -> Any:
        if self.param_grid is not None:
            return self.param_grid
        names, final = unwrap(self.estimator)
        [group] = make_plan(self.estimator, [{}], whole=False)
        if names and sklearn.get_config()["enable_metadata_routing"]:
            data = Data(data.X, data.y, {}, {})  # Only the whole pipeline can route them.
        fold = Fold(data, group, splits()[0], score_train=False)
        return default_grid(final, "".join(f"{name}__" for name in names), fold)

    def _review(self, found: dict[str, Any], scores: Any) -> None:
        if self.param_grid is None:
            candidates = found["cv_results_"]["params"]
            warn_if_on_edge(found["param_grid_"], candidates, found["best_index_"], scores)

    def _fit_for_callbacks(self, X: Any, y: Any, params: dict[str, Any]) -> Self:
        given, grid = self.param_grid, self._grid(*self._data_and_splits(X, y, params))
        self.param_grid = grid
        try:
            super()._fit_for_callbacks(X, y, params)
        finally:
            self.param_grid = given
        self.param_grid_ = grid
        return self
