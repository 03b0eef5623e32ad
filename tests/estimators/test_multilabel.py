"""SVC on an indicator matrix equals OneVsRestClassifier around it."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.multiclass import OneVsRestClassifier

import fastsvm
from fastsvm import SVC
from judge import kernel_matrix


def labelled(n=150, d=6, n_labels=4):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, d))
    scores = X @ random.normal(size=(d, n_labels)) / d**0.5 + random.normal(size=(n, n_labels)) / 3
    return X, (scores > 0.5).astype(int)


@pytest.mark.parametrize(("n", "d", "n_labels"), [(150, 6, 2), (300, 6, 3), (400, 60, 4)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "linear", "class_weight": "balanced"},
        {"kernel": "precomputed", "class_weight": {1: 3}},
        {"probability": True, "random_state": 4},
    ],
)
def test_equals_one_machine_for_each_label(n, d, n_labels, settings):
    X, Y = labelled(n, d, n_labels)
    X = kernel_matrix("rbf", X, X, 1 / d) if settings.get("kernel") == "precomputed" else X
    model = SVC(tol=1e-7, **settings)
    apart = OneVsRestClassifier(model).fit(X, Y)
    model = pickle.loads(pickle.dumps(model.fit(X, Y)))
    assert_allclose(model.decision_function(X), apart.decision_function(X), atol=1e-5)
    assert_array_equal(model.predict(X), apart.predict(X))
    assert_array_equal(
        model.support_, np.unique(np.hstack([e.support_ for e in apart.estimators_]))
    )
    slack = [e.slack(X, y) for e, y in zip(apart.estimators_, Y.T, strict=True)]
    assert_allclose(model.slack(X, Y), np.transpose(slack), atol=1e-5)
    if "probability" in settings:
        assert_allclose(model.predict_proba(X), apart.predict_proba(X), atol=1e-4)


def test_weights_sparse_labels_and_constant_labels():
    X, Y = labelled()
    weights = np.arange(150) % 3
    Y[:, 0], Y[:, 1] = weights == 0, 1
    model = SVC(tol=1e-7, probability=True).fit(X, sp.csr_array(Y), weights)
    assert_array_equal(model.predict(X)[:, :2], [[0, 1]] * 150)
    assert_allclose(model.predict_proba(X)[:, :2], [[0, 1]] * 150, atol=1e-6)
    alone = SVC(tol=1e-7).fit(X, Y[:, 3], weights)
    assert_allclose(model.decision_function(X)[:, 3], alone.decision_function(X), atol=1e-5)
    assert_array_equal(model.fit(X, Y[:, 3], weights).predict(X), alone.predict(X))


@pytest.mark.parametrize(
    "change", [lambda Y: 2 * Y - 1, lambda Y: Y.cumsum(axis=1), lambda Y: Y[1:]]
)
def test_other_matrices_are_refused(change):
    X, Y = labelled()
    with pytest.raises(ValueError, match=r"only 0 and 1|1d array|inconsistent"):
        SVC().fit(X, change(Y))


@pytest.mark.parametrize("scoring", [None, "f1_macro", "roc_auc", "average_precision"])
def test_searches_score_as_scikit_learns_do(scoring):
    X, Y = labelled()
    grid, model = {"C": [0.5, 5]}, SVC(tol=1e-7)
    ours, theirs = (
        (
            library.GridSearchCV(model, grid, cv=3, scoring=scoring)
            .fit(X, Y)
            .cv_results_["mean_test_score"],
            library.cross_val_score(model, X, Y, scoring=scoring),
            library.cross_val_predict(model, X, Y, method="decision_function"),
        )
        for library in (fastsvm, model_selection)
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, atol=1e-4)
