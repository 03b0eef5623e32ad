"""The quick metrics must be scikit-learn's, or else leave the case to it."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics

from fastsvm._search.metrics import quick_score

REFERENCES = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
    "f1_macro": lambda y, predicted: metrics.f1_score(y, predicted, average="macro"),
    "r2": metrics.r2_score,
    "neg_mean_squared_error": lambda *pair: -metrics.mean_squared_error(*pair),
    "neg_root_mean_squared_error": lambda *pair: -metrics.root_mean_squared_error(*pair),
    "neg_mean_absolute_error": lambda *pair: -metrics.mean_absolute_error(*pair),
}


def answering(answer):
    return SimpleNamespace(predict=lambda X: answer, decision_function=lambda X: answer)


@pytest.mark.parametrize("metric", [*REFERENCES, "roc_auc"])
def test_scores_are_scikit_learns(metric):
    random = np.random.default_rng(0)
    for trial in range(20):
        classes = np.array(
            [[0, 1], [1, 2], [-1, 1, 5]][trial % (2 if metric in ("f1", "roc_auc") else 3)]
        )
        y = np.r_[classes, random.choice(classes, trial * 2)]
        answer = random.choice(classes, len(y))
        if metric == "roc_auc" or metric.startswith(("r2", "neg")):
            answer = (y + random.normal(size=len(y))).round(trial % 3)
        is_regression = metric.startswith(("r2", "neg"))
        found = quick_score(metric, answering(answer), y, None if is_regression else classes)
        expected = REFERENCES.get(metric, metrics.roc_auc_score)(y, answer)
        assert found == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("metric", "y", "classes"),
    [
        ("r2", [1.0], None),
        ("r2", [[1.0], [2.0]], None),
        ("accuracy", [0.5, 1.0], [0.0, 1.0]),
        ("accuracy", ["a", "b"], [0, 1]),
        ("balanced_accuracy", [0, 0], [0, 1]),
        ("f1_macro", [0, 1, 2], [0, 1]),
        ("f1", [0, 2], [0, 2]),
        ("f1", [0, 1, 2], [0, 1, 2]),
        ("roc_auc", [0, 1, 2], [0, 1, 2]),
        ("roc_auc", [1, 1], [0, 1]),
    ],
)
def test_awkward_cases_are_left_to_scikit_learn(metric, y, classes):
    classes = None if classes is None else np.array(classes)
    assert quick_score(metric, answering(np.zeros(len(y))), np.array(y), classes) is None
