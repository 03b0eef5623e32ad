"""What LinearSVC and NystroemSVC share: targets, labels from scores, and probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastsvm._estimators.blockwise import BlockwiseClassifier, blockwise
from fastsvm._estimators.linear_base import LinearSolverSVM
from fastsvm._estimators.validation import as_indicator, check_labels, class_weights
from fastsvm._linear.classification import Classification
from fastsvm._linear.driver import LinearModel
from fastsvm._linear.formulations import WeightedLabels
from fastsvm._linear.scores import best_columns
from fastsvm._runtime.arrays import Floats
from fastsvm._train.platt import Folds, draw_folds


def _has_probability(classifier: "LinearClassifier") -> bool:
    if not classifier.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class LinearClassifier(BlockwiseClassifier, LinearSolverSVM):
    C: float
    class_weight: Any
    # Models that were stored by 0.2.0 have neither.
    probability = False
    _is_multilabel = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _classification(self, X: Any, y: Any, weights: Floats, loss: str) -> Classification:
        indicators = as_indicator(y, len(weights))
        self._is_multilabel = indicators is not None
        columns: NDArray[Any]
        if indicators is None:
            self.classes_, labels = check_labels(self, y, len(weights))
            classes, columns = self.classes_, labels[None]
        else:
            self.classes_ = np.arange(len(indicators))
            classes, columns = np.arange(2), indicators
        cost, seed = float(self.C) * weights, self._seed() % 2**32 if self.probability else 0

        def column(index: int) -> WeightedLabels:
            labels = columns[index].astype(np.intp, copy=False)
            if self.class_weight == "balanced":
                # Unlike its SVC, scikit-learn's LinearSVC counts the sample weights here.
                totals = np.bincount(labels, weights, len(classes))
                by_class = totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
            else:  # A label may lack one of its two classes.
                by_class = class_weights(self.class_weight, classes, np.arange(len(classes)))
            return WeightedLabels(labels, cost, by_class)

        def folds(of: WeightedLabels) -> Folds:
            return draw_folds(X, of.labels, weights, np.random.RandomState(seed))

        return Classification(column, len(columns), loss, folds if self.probability else None)

    def _record(self, model: LinearModel) -> None:
        super()._record(model)
        self.probA_, self.probB_ = np.zeros((2, 0)) if model.sigmoids is None else model.sigmoids

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Compute the score of each class or label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
            With two classes, a positive score stands for ``classes_[1]``.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @blockwise
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class with the highest score, or the labels with a positive one.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        labels : ndarray of shape (n_samples,), or of 0 and 1 with shape (n_samples, n_labels)
        """
        scores = self.decision_function(X)
        if self._is_multilabel:
            return (scores > 0).astype(np.int64)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else best_columns(scores))

    @available_if(_has_probability)
    @blockwise
    def predict_proba(self, X: Any) -> Floats:
        """Compute probabilities. Near a boundary, the largest may not be `predict`'s.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Those of classes add up to 1. Those of labels are separate.
        """
        return np.exp(self.predict_log_proba(X))

    @available_if(_has_probability)
    @blockwise
    def predict_log_proba(self, X: Any) -> Floats:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        scores = self._scores(X)
        if not len(getattr(self, "probA_", ())):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        log_odds = -(self.probA_ * scores + self.probB_)
        if scores.shape[1] == 1:
            return log_expit(log_odds * [-1, 1])
        separate = log_expit(log_odds)
        return separate if self._is_multilabel else log_softmax(separate, axis=1)
