"""Merging equal rows changes the work, and not the model."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from fastsvm._train import repeats
from judge import assert_optimal
from problems import MACHINES, make, outputs, problem_for


def table(name, k=3):
    """1,200 rows of 150 kinds, a tenth of them with another kind's target."""
    X, y = problem_for(name, 150, 12, k, density=0.4)
    random = np.random.default_rng(0)
    kinds = np.minimum(random.zipf(1.3, 1200) - 1, random.integers(150, size=1200))
    return X[kinds], y[np.where(random.random(1200) < 0.1, random.permutation(kinds), kinds)]


def unmerged(monkeypatch, model, *data):
    with monkeypatch.context() as patch:
        patch.setattr(repeats, "_FEWEST_ROWS", np.inf)
        return model.fit(*data)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("name", MACHINES)
def test_the_model_is_optimal_for_all_the_rows(monkeypatch, name, convert, weighted):
    X, y = table(name)
    X, weights = (
        convert(X),
        np.random.default_rng(1).choice([0, 0.1, 1, 2.7], 1200) if weighted else None,
    )
    merged = make(name, nu=0.4, C=0.7, tol=1e-6).fit(X, y, weights)
    plain = unmerged(monkeypatch, make(name, nu=0.4, C=0.7, tol=1e-6), X, y, weights)
    assert_optimal(merged, X, y, weights)
    assert_allclose(merged.objective_, plain.objective_, rtol=1e-4, atol=1e-4)
    assert np.any(merged.n_iter_ != plain.n_iter_)
    assert len(merged.support_) <= 1.05 * len(plain.support_)


def test_probabilities_paths_and_warm_starts_are_unchanged(monkeypatch):
    X, y = table("SVC")
    ours, plain = (fastsvm.SVC(probability=True, tol=1e-7, warm_start=True) for _ in range(2))
    assert_allclose(
        ours.fit(X, y).predict_proba(X),
        unmerged(monkeypatch, plain, X, y).predict_proba(X),
        atol=1e-4,
    )
    assert_optimal(ours.set_params(C=3, probability=False).fit(X, y), X, y)
    search = fastsvm.GridSearchCV(
        fastsvm.SVC(tol=1e-7), {"C": [0.1, 1, 10]}, cv=10, scoring="f1_macro"
    )
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(scores, unmerged(monkeypatch, search, X, y).cv_results_["mean_test_score"])


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 1: 0.5}])
def test_each_label_keeps_its_class_weights(class_weight):
    X, y = table("SVC")
    Y, model = y[:, None] == np.unique(y), fastsvm.SVC(class_weight=class_weight, tol=1e-7)
    expected = [model.fit(X, column).decision_function(X) for column in Y.T]
    assert_allclose(model.fit(X, Y).decision_function(X).T, expected, atol=1e-5)


def test_a_hard_margin_keeps_one_row_of_each_kind():
    X = np.random.default_rng(0).normal(size=(40, 3)).repeat(30, axis=0)
    model = fastsvm.SVC(C=np.inf).fit(X, X[:, 0] > 0)
    assert_array_equal(model.support_ % 30, 0)
    assert np.abs(outputs(model, X)).min() > 1 - 1e-3
