"""SVC and NuSVC."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if

from fastsvm._estimators.blockwise import BlockwiseClassifier, blockwise, off_device
from fastsvm._estimators.callable_kernel import count_rows, take_rows
from fastsvm._estimators.docstrings import documented
from fastsvm._estimators.kernel_machine import KernelMachine
from fastsvm._estimators.parameters import BOOLEAN, KERNEL_RULES, one_of
from fastsvm._estimators.validation import (
    as_indicator,
    check_labels,
    check_length,
    check_weights,
    class_weights,
)
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.model import KernelModel
from fastsvm._model.pairs import pair_index
from fastsvm._model.pairwise import class_scores
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._train.classification import check_class_count, check_class_weights
from fastsvm._train.platt import Folds, draw_folds
from fastsvm._train.task import Task


def _has_probability(classifier: "KernelClassifier") -> bool:
    if not classifier._wants_probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(BlockwiseClassifier, KernelMachine):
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
    _is_multilabel = False

    def _C_and_nu(self) -> tuple[float, float | None]:
        raise NotImplementedError

    @property
    def _wants_probability(self) -> bool:
        """scikit-learn 1.9's default is "deprecated", which arrives with copied parameters."""
        return bool(self.probability) and not isinstance(self.probability, str)

    @property
    def _sign(self) -> float:
        """A pair's first class is the positive one, but with two classes the attributes flip."""
        return -1.0 if len(self.classes_) == 2 and not self._is_multilabel else 1.0

    def _task(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Task:
        self.classes_, labels = check_labels(self, y, count_rows(X))
        check_class_count(len(self.classes_))
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels)
        row_weights = check_weights(sample_weight, count_rows(X))
        weights, (C, nu), folds = row_weights * self.class_weight_[labels], self._C_and_nu(), None
        check_class_weights(labels, weights, row_weights, nu)
        if self._wants_probability:
            random = check_random_state(self.random_state or 0)
            folds = draw_folds(X, labels, row_weights * (weights > 0), random)
        classes: Any = {"n_classes": len(self.classes_), "row_weights": row_weights, "folds": folds}
        return Task("classifier", weights, labels, (C,), nu, **classes)

    def _store(self, model: KernelModel, X: Any, matrix: KernelMatrix) -> str | None:
        self.probA_, self.probB_ = np.zeros((2, 0)) if model.sigmoids is None else model.sigmoids
        self._has_weight = model.has_weight
        self._store_model(model, X, matrix)
        return self._store_outcomes(model.outcomes, as_arrays=True)

    def _output(self, method: str, model: KernelModel, values: Floats, n_threads: int) -> Any:
        n_classes = len(self.classes_)
        if self._is_multilabel and method in ("predict", "decision_function"):
            return np.ascontiguousarray(
                (values.T > 0).astype(int) if method == "predict" else values.T
            )
        if method == "predict":
            if self._breaks_ties():
                return self.classes_.take(class_scores(values, n_classes).argmax(axis=0))
            return self.classes_.take(model.vote(values))
        if method == "decision_function":
            if n_classes == 2:
                return -values[0]
            if self.decision_function_shape == "ovr":
                values = class_scores(values, n_classes)
            return np.ascontiguousarray(values.T)
        if model.sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        probabilities = model.probabilities(values, n_threads)
        with np.errstate(divide="ignore"):
            return probabilities if method == "predict_proba" else np.log(probabilities)

    def _breaks_ties(self) -> bool:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self.break_ties and len(self.classes_) > 2

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Signed distances to the boundary, in units of half the margin.

        Returns
        -------
        values : ndarray
            With two classes, one value for each row, positive for ``classes_[1]``. With more, a
            column for each pair (``"ovo"``), or for each class its votes plus a fraction that
            breaks ties (``"ovr"``). With several labels, a column for each.
        """
        return self._apply("decision_function", X)

    @blockwise
    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row, by the votes of the pairs. With labels, 0 or 1 for each."""
        model = self._fitted_model()
        if self._is_multilabel or self._breaks_ties():
            return self._apply("predict", X)
        labels = partial(model.labels, take_rows=take_rows)
        return self.classes_.take(self._map_batches(model, labels, X, for_votes=True))

    @available_if(_has_probability)
    @blockwise
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class. Near a boundary, the largest may not be `predict`'s."""
        return self._apply("predict_proba", X)

    @available_if(_has_probability)
    @blockwise
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return self._apply("predict_log_proba", X)

    def slack(self, X: Any, y: ArrayLike) -> Floats:
        """How far each row falls short of its margin: ``max(0, 1 - sign * decision value)``.

        Returns
        -------
        slack : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With more than two classes, a column for each opposing class; a row's own is zero.
        """
        model = self._fitted_model()
        values = self._map_batches(model, lambda *batch: model.values(*batch).T, X)
        if self._is_multilabel:
            if (Y := as_indicator(y, len(values))) is None or len(Y) != len(self.classes_):
                raise ValueError(
                    f"y must be a matrix of 0 and 1 with {len(self.classes_)} columns."
                )
            return np.maximum(1 - np.where(Y.T, values, -values), 0)
        truth = column_or_1d(off_device(y))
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

    If y is a matrix of 0 and 1, there is a machine for each of its columns, as in
    `OneVsRestClassifier`. They share kernel values and support vectors.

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _task(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Task:
        if (Y := as_indicator(y, count_rows(X))) is None:
            self.__dict__.pop("_is_multilabel", None)
            return super()._task(X, y, sample_weight)
        self.classes_, self._is_multilabel = np.arange(len(Y)), True
        self.class_weight_ = np.ones((len(Y), 2))
        for weights, labels in zip(self.class_weight_, Y.view(np.uint8), strict=True):
            if labels.min() < labels.max():
                weights[:] = class_weights(self.class_weight, np.arange(2), labels)

        def label_folds(labels: Indices, weights: Floats) -> Folds:
            random = check_random_state(deepcopy(self.random_state) or 0)
            return draw_folds(X, labels, weights, random)

        return Task(
            "multilabel",
            check_weights(sample_weight, count_rows(X)),
            Y,
            (float(self.C),),
            label_weights=self.class_weight_,
            label_folds=label_folds if self._wants_probability else None,
        )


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
