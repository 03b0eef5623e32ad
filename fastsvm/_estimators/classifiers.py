"""SVC and NuSVC."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if

from fastsvm._estimators.blockwise import blockwise
from fastsvm._estimators.callable_kernel import take_rows
from fastsvm._estimators.docstrings import documented
from fastsvm._estimators.kernel_machine import KernelMachine
from fastsvm._estimators.parameters import BOOLEAN, KERNEL_RULES, one_of
from fastsvm._estimators.validation import check_labels, check_length, check_weights, class_weights
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.pairwise import class_scores
from fastsvm._model.prediction import PairVoter
from fastsvm._model.probability import assign_folds
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor
from fastsvm._train.pairs import pair_index
from fastsvm._train.training import (
    Solution,
    check_class_count,
    check_class_weights,
    train_classifier,
)


def _has_probability(classifier: "KernelClassifier") -> bool:
    if not classifier._wants_probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(ClassifierMixin, KernelMachine):
    _rules = KERNEL_RULES | {
        "probability": BOOLEAN | one_of("deprecated"),
        "decision_function_shape": one_of("ovr", "ovo"),
        "break_ties": BOOLEAN,
    }

    probability: bool
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def _C_and_nu(self) -> tuple[float, float | None]:
        raise NotImplementedError

    def _check_weights(self, labels: Indices, weights: Floats, row_weights: Floats) -> None:
        """`weights` are `row_weights` times the weights of the classes."""
        check_class_weights(labels, weights, row_weights, self._C_and_nu()[1])

    @property
    def _wants_probability(self) -> bool:
        """scikit-learn 1.9's default is "deprecated", which arrives with copied parameters."""
        return bool(self.probability) and not isinstance(self.probability, str)

    @property
    def _sign(self) -> float:
        """A pair's first class is the positive one, but with two classes the attributes flip."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _prepare(self, y: Any, sample_weight: ArrayLike | None, n_samples: int) -> tuple[Any, ...]:
        self.classes_, labels = check_labels(self, y, n_samples)
        check_class_count(len(self.classes_))
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels)
        row_weights = check_weights(sample_weight, n_samples)
        weights = row_weights * self.class_weight_[labels]
        self._check_weights(labels, weights, row_weights)
        self._has_weight = np.bincount(labels, weights) > 0
        folds = None
        if self._wants_probability:
            folds = assign_folds(labels, weights, check_random_state(self.random_state or 0))
        return labels, weights, row_weights, folds

    def _train(self, targets: tuple[Any, ...], matrix: KernelMatrix, monitor: Monitor) -> Solution:
        labels, weights, row_weights, folds = targets
        start = self._previous_solution(len(self.classes_) - 1, len(labels))
        return train_classifier(
            matrix,
            labels,
            len(self.classes_),
            weights,
            row_weights,
            *self._C_and_nu(),
            self._settings(),
            monitor,
            folds,
            None if start is None else self._sign * start,
        )

    def _store_solution(self, X: Any, matrix: KernelMatrix, model: Solution) -> str | None:
        dual_coef = model.dual_coef if len(self.classes_) > 2 else -model.dual_coef
        intercept = self._sign * model.outcomes.intercept
        self.probA_, self.probB_ = model.sigmoids
        self._store_model(X, matrix, model.support, dual_coef, intercept, model.n_support)
        return self._store_outcomes(model.outcomes, as_arrays=True)

    def _voter(self) -> PairVoter:
        order = self._imported.get("order")
        return PairVoter(
            self._expansion, self.intercept_, len(self.classes_), self._sign, order, take_rows
        )

    def _pair_values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        return self._voter().pair_values(X, n_threads, monitor)

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Signed distances to the boundary, in units of half the margin.

        Returns
        -------
        values : ndarray
            With two classes, one value for each row, positive for ``classes_[1]``. With more, a
            column for each pair (``"ovo"``), or for each class its votes plus a fraction that
            breaks ties (``"ovr"``).
        """

        def decide(batch: Any, n_threads: int, monitor: Monitor) -> Floats:
            values = self._values(batch, n_threads, monitor)
            if len(self.classes_) == 2:
                return values[0]
            if self.decision_function_shape == "ovr":
                values = class_scores(values, len(self.classes_))
            return np.ascontiguousarray(values.T)

        return self._map_batches(X, decide)

    @blockwise
    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row, by the votes of the pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        labels = self._map_batches(X, self._labels)
        return self.classes_.take(labels)

    def _labels(self, X: Any, n_threads: int, monitor: Monitor) -> Indices:
        n_classes = len(self.classes_)
        if self.break_ties and n_classes > 2:
            return class_scores(self._values(X, n_threads, monitor), n_classes).argmax(axis=0)
        return self._voter().labels(X, n_threads, monitor)

    @available_if(_has_probability)
    @blockwise
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class. Near a boundary, the largest may not be `predict`'s."""

        def probabilities(batch: Any, n_threads: int, monitor: Monitor) -> Floats:
            if not self.probA_.size:
                raise NotFittedError(
                    "predict_proba is not available when fitted with probability=False"
                )
            like_libsvm = self._imported.get("like_libsvm", False)
            return self._voter().probabilities(
                self.probA_, self.probB_, self._has_weight, like_libsvm, batch, n_threads, monitor
            )

        return self._map_batches(X, probabilities)

    @available_if(_has_probability)
    @blockwise
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def slack(self, X: Any, y: ArrayLike) -> Floats:
        """How far each row falls short of its margin: ``max(0, 1 - sign * decision value)``.

        Returns
        -------
        slack : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With more than two classes, a column for each opposing class; a row's own is zero.
        """
        values = self._map_batches(X, lambda *batch: self._pair_values(*batch).T)
        truth = column_or_1d(y)
        check_length("y", truth, len(values))
        if not np.isin(truth, self.classes_).all():
            raise ValueError("y has labels that are not in classes_.")
        n_classes = len(self.classes_)
        own, other = np.searchsorted(self.classes_, truth)[:, None], np.arange(n_classes)
        pairs = np.where(own == other, 0, pair_index(own, other, n_classes))
        side = np.sign(other - own)
        slack = np.maximum(np.abs(side) - side * np.take_along_axis(values, pairs, axis=1), 0)
        return slack.sum(axis=1) if n_classes == 2 else slack


@documented
class SVC(KernelClassifier):
    """Support vector classification, with one machine for each pair of classes.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastsvm import SVC
    >>> model = SVC().fit([[0, 0], [0, 1], [3, 3], [3, 4]], ["low", "low", "high", "high"])
    >>> model.predict([[3, 2]])
    array(['high'], dtype='<U4')
    """

    __module__ = "fastsvm"
    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _C_and_nu(self) -> tuple[float, float | None]:
        return float(self.C), None


@documented
class NuSVC(KernelClassifier):
    """Support vector classification in which `nu`, not C, sets the share of margin errors.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastsvm import NuSVC
    >>> NuSVC().fit([[0, 0], [0, 1], [3, 3], [3, 4]], [1, 1, 2, 2]).predict([[3, 2]])
    array([2])
    """

    __module__ = "fastsvm"
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _C_and_nu(self) -> tuple[float, float | None]:
        return 1.0, float(self.nu)
