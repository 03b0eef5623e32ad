"""LinearSVC, LinearSVR and l1_min_c."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastsvm._estimators.blockwise import BlockwiseRegressor, blockwise
from fastsvm._estimators.linear_base import (
    LINEAR_RULES,
    BaseLinearSVM,
    check_combination,
)
from fastsvm._estimators.linear_classifier import LinearClassifier
from fastsvm._estimators.parameters import BOOLEAN, NON_NEGATIVE, Rule, check_parameters, one_of
from fastsvm._estimators.validation import (
    check_labels,
    check_samples,
    check_targets,
    check_weights,
)
from fastsvm._linear.formulations import fit_regressor, steepest_slope
from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.threads import Monitor


class LinearSVC(LinearClassifier, BaseLinearSVM):
    """Linear support vector classification, for many rows or many features.

    Minimises ``penalty(w) + C * sum(weight * loss)``. The intercept is the weight of a constant
    feature, so it is penalised too. If y is a matrix of 0 and 1, each column is a label with a
    problem of its own, as in `OneVsRestClassifier`.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        Half the squared length of the weights, or the sum of their sizes. "l1" sets many of them
        to zero, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The hinge is ``max(0, 1 - y * score)``, where y is -1 or 1.
    dual : "auto" or bool, default="auto"
        Checked as in scikit-learn, and otherwise unused: the method is chosen from the data.
    tol : float, default=1e-4
        The fit ends once the duality gap proves the objective to be within a share ``tol / 10``
        of its minimum.
    C : float, default=1.0
        The weight of the loss against the penalty.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        One problem for each class against the rest, or one joint problem. The joint problem
        ignores `penalty`, `loss` and `dual`.
    fit_intercept : bool, default=True
        Whether to add the constant feature.
    intercept_scaling : float, default=1
        The value of the constant feature. A larger one weakens the penalty on the intercept.
    class_weight : dict or "balanced", default=None
        Multiplies C for the rows of each class. "balanced" gives every class the same total
        weight. With "ovr" and over two classes, it applies only in the class's own problem.
    probability : bool, default=False
        Whether to fit `predict_proba`, by Platt scaling on five folds. `predict` is unchanged.
    verbose : int or bool, default=0
        Whether to print progress.
    random_state : int, RandomState or None, default=None
        Seeds the order of coordinate descent, and the folds. None is the same as 0.
    max_iter : int, default=1000
        The most iterations for one problem. One is a Newton step, or five passes of descent.
    warm_start : bool, default=False
        Whether to start from the last fit. The optimum is the same either way.
    n_jobs : int, default=None
        The number of threads; None means every core. It does not change the result.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
        The weights of the features.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant in each score. It is 0.0 without `fit_intercept`.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes, or the numbers of a multi-label y's columns.
    probA_, probB_ : ndarray
        The sigmoid of each score. Empty without `probability`.
    objective_ : float
        The objective reached, summed over the problems.
    dual_gap_ : float
        A bound on how far `objective_` is above its minimum.
    fit_status_ : int
        0 if the fit converged, and 1 if it stopped early with a warning.
    n_iter_ : int
        The most iterations that any problem took.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from fastsvm import LinearSVC
    >>> model = LinearSVC().fit([[0, 0], [1, 0], [3, 3], [4, 3]], ["low", "low", "high", "high"])
    >>> model.predict([[0, 1], [5, 4]]).tolist()
    ['low', 'high']
    """

    __module__ = "fastsvm"
    _rules: ClassVar[Mapping[str, Rule]] = {
        **LINEAR_RULES,
        "penalty": one_of("l1", "l2"),
        "loss": one_of("hinge", "squared_hinge"),
        "multi_class": one_of("ovr", "crammer_singer"),
        "probability": BOOLEAN,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        probability: bool = False,
        verbose: bool | int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.probability = probability
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, monitor: Monitor) -> str | None:
        joint = self.multi_class == "crammer_singer"
        if not joint:
            check_combination(self.penalty, self.loss, self.dual)
        X = self._samples(X)
        weights = check_weights(sample_weight, X.shape[0])
        task = self._classification(X, y, weights, self.multi_class if joint else self.loss)
        return self._solve(partial(task.fit, X), monitor, l1=self.penalty == "l1" and not joint)


class LinearSVR(BlockwiseRegressor, BaseLinearSVM):
    """Linear support vector regression, for many rows or many features.

    Minimises ``|w|^2 / 2 + C * sum(weight * loss)``. The intercept is the weight of a constant
    feature, so it is penalised too.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size cost nothing. It is in the units of y.
    tol : float, default=1e-4
        The fit ends once the duality gap proves the objective to be within a share ``tol / 10``
        of its minimum.
    C : float, default=1.0
        The weight of the loss against the penalty.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        ``max(0, |error| - epsilon)``, or its square.
    fit_intercept : bool, default=True
        Whether to add the constant feature.
    intercept_scaling : float, default=1.0
        The value of the constant feature. A larger one weakens the penalty on the intercept.
    dual : "auto" or bool, default="auto"
        Checked as in scikit-learn, and otherwise unused: the method is chosen from the data.
    verbose : int or bool, default=0
        Whether to print progress.
    random_state : int, RandomState or None, default=None
        Seeds the order of coordinate descent. None is the same as 0.
    max_iter : int, default=1000
        The most iterations. One is a Newton step, or five passes of coordinate descent.
    warm_start : bool, default=False
        Whether to start from the last fit. The optimum is the same either way.
    n_jobs : int, default=None
        The number of threads; None means every core. It does not change the result.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights of the features.
    intercept_ : ndarray of shape (1,)
        The constant in each prediction. It is 0.0 without `fit_intercept`.
    objective_ : float
        The objective reached.
    dual_gap_ : float
        A bound on how far `objective_` is above its minimum.
    fit_status_ : int
        0 if the fit converged, and 1 if it stopped early with a warning.
    n_iter_ : int
        The iterations taken.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from fastsvm import LinearSVR
    >>> model = LinearSVR(C=10).fit([[0], [1], [2], [3], [4]], [1, 3, 5, 70, 9])
    >>> model.predict([[10]]).round(1).tolist()
    [21.0]
    """

    __module__ = "fastsvm"
    _rules: ClassVar[Mapping[str, Rule]] = {
        **LINEAR_RULES,
        "epsilon": NON_NEGATIVE,
        "loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, monitor: Monitor) -> str | None:
        check_combination("l2", self.loss, self.dual)
        X = self._samples(X)
        fit = partial(
            fit_regressor,
            X,
            check_targets(self, y, X.shape[0]),
            float(self.C) * check_weights(sample_weight, X.shape[0]),
            squared=self.loss.startswith("squared"),
            epsilon=float(self.epsilon),
        )
        unconverged = self._solve(fit, monitor)
        self.coef_ = self.coef_[0]
        return unconverged

    @blockwise
    def predict(self, X: Any) -> Floats:
        """Compute ``X @ coef_ + intercept_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        return self._scores(X)[:, 0]


def l1_min_c(
    X: Any,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """Return the largest C at which an l1-penalised classifier has only zero weights.

    A search over C can start there. It assumes that rows and classes are not weighted.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Training rows.
    y : array-like of shape (n_samples,)
        Class labels.
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        The loss of `LinearSVC`, or that of logistic regression.
    fit_intercept : bool, default=True
        As given to the classifier.
    intercept_scaling : float, default=1.0
        As given to the classifier.

    Returns
    -------
    C : float

    Examples
    --------
    >>> from fastsvm import l1_min_c
    >>> l1_min_c([[-2.0], [-1.0], [2.0]], [0, 0, 1])
    0.1
    """
    given = {"loss": loss, "fit_intercept": fit_intercept, "intercept_scaling": intercept_scaling}
    check_parameters("l1_min_c", given, {**LINEAR_RULES, "loss": one_of("squared_hinge", "log")})
    classifier = LinearSVC()
    X = check_samples(classifier, X, reset=True)
    labels = check_labels(classifier, y, X.shape[0])[1]
    slope = steepest_slope(X, labels, intercept_scaling if fit_intercept else 0.0)
    if slope == 0:
        raise ValueError("Ill-posed l1_min_c calculation: on this data no C gives a weight.")
    # At a score of zero, the squared hinge falls at a rate of 2 and the logistic loss at 1/2.
    return (0.5 if loss == "squared_hinge" else 2.0) / slope


l1_min_c.__module__ = "fastsvm"
