import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import log_loss

import fastsvm
from fastsvm._train.platt import draw_folds
from fastsvm._train.sigmoids import fit_sigmoids
from problems import blobs, make


def sigmoid(values, positive, weights=1.0):
    ones = np.ones(len(values))
    return fit_sigmoids(
        values[None], weights * ones[None], ones, positive, np.array([0, len(ones)])
    )


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_sigmoid_minimises_cross_entropy(scale):
    random = np.random.default_rng(0)
    values, weights = random.normal(size=200), random.random(200)
    positive = values + random.normal(size=200) > 0.5
    targets = np.where(positive, 1 - 1 / (sum(positive) + 2), 1 / (sum(~positive) + 2))

    def loss(ab):
        p = expit(-(ab[0] * values + ab[1]))
        return -weights @ (targets * np.log(p) + (1 - targets) * np.log1p(-p))

    (a,), (b,) = sigmoid(values * scale, positive, weights)
    assert_allclose([a * scale, b], minimize(loss, [0, 0]).x, atol=1e-4)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_probabilities_are_nearly_as_good_as_the_truth(name, k):
    X, y = blobs(4600, k=k, separation=2)
    model = make(name, probability=True, gamma=0.03, nu=0.4).fit(X[:600], y[:600])
    truth = np.exp(2 * X[600:, :k])
    truth /= truth.sum(axis=1, keepdims=True)
    probabilities = model.predict_proba(X[600:])
    assert log_loss(y[600:], probabilities) < 1.15 * log_loss(y[600:], truth)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X[600:])), probabilities)
    plain = make(name, gamma=0.03, nu=0.4).fit(X[:600], y[:600])
    assert_array_equal(model.dual_coef_, plain.dual_coef_)


def test_folds_leak_nothing_at_a_tiny_C():
    random = np.random.default_rng(1)
    X = random.normal(size=(250, 20))
    y = X[:, 0] + 2 * random.normal(size=250) > 0.8
    loose, tight = (
        fastsvm.SVC(C=1e-6, probability=True, tol=tol).fit(X, y) for tol in (1e-3, 1e-9)
    )
    assert_allclose(loose.predict_proba(X), tight.predict_proba(X), atol=0.1)


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("n", [100, 300])
def test_sigmoid_is_fitted_to_values_from_models_that_never_saw_the_row(name, n):
    X, y = blobs(n)
    settings = {"gamma": 2.0, "C": 50, "nu": 0.33, "tol": 1e-8}
    model = make(name, probability=True, random_state=3, **settings).fit(X, y)
    folds, values = draw_folds(X, y, np.ones(n), np.random.RandomState(3)), np.empty(n)
    for fold in range(5):
        seen = folds.shares[fold] == 0
        values[~seen] = -make(name, **settings).fit(X[seen], y[seen]).decision_function(X[~seen])
    expected = sigmoid(values, y == 0)
    assert_allclose([model.probA_, model.probB_], expected, atol=1e-4)


def test_random_state_chooses_the_folds():
    X, y = blobs(100)
    a, again, other = (
        fastsvm.SVC(probability=True, random_state=seed).fit(X, y).probA_ for seed in (1, 1, 2)
    )
    assert a == again != other


@pytest.mark.parametrize("sizes", [(3, 3), (3, 3, 3), (3, 40), (2, 2), (1, 1), (1, 3, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_probabilities_of_tiny_classes_point_the_right_way(sizes, seed):
    y = np.repeat(range(len(sizes)), sizes)
    X = np.random.default_rng(seed).normal(size=(len(y), 3)) + 9 * np.eye(3)[y]
    model = fastsvm.SVC(C=10, probability=True, random_state=seed).fit(X, y)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), y)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("unit", [1, 0.37])
@pytest.mark.parametrize(("name", "k"), [("SVC", 2), ("SVC", 3), ("NuSVC", 2)])
def test_frequencies_as_weights_give_the_probabilities_of_the_repeated_rows(name, k, unit, convert):
    random = np.random.default_rng(1)
    X = random.integers(4, size=(2000, 2)).astype(float)
    y = (X @ random.normal(size=(2, k)) + random.gumbel(size=(2000, k))).argmax(axis=1)
    table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    settings = {"gamma": 0.2, "probability": True, "nu": 0.8 * np.bincount(y).min() / 1000}
    weighted = make(name, C=1 / unit, **settings).fit(
        convert(table[:, :2]), table[:, 2], unit * counts
    )
    repeated = make(name, **settings).fit(X, y)
    assert log_loss(y, weighted.predict_proba(X)) < 1.05 * log_loss(y, repeated.predict_proba(X))


@pytest.mark.parametrize("weight", [10, 7.3])
def test_the_importance_of_a_class_moves_the_prior_and_leaks_nothing(weight):
    X, y = np.random.default_rng(0).normal(size=(300, 5)), np.arange(300) % 2
    model = fastsvm.SVC(C=100, gamma=2, probability=True)
    weighted = model.fit(X, y, np.where(y, weight, 1)).predict_proba(X + 0.5)
    assert_allclose(weighted[:, 1].mean(), weight / (weight + 1), atol=0.03)
    assert model.probA_ > -1  # The labels are noise, which a model that saw the row would fit.
    plain = model.set_params(class_weight={1: weight}).fit(X, y).predict_proba(X + 0.5)
    assert_allclose(plain[:, 1].mean(), 0.5, atol=0.05)


def test_every_copy_is_dealt_once_and_evenly():
    counts, labels = np.array([1.0, 2, 13, 0, 6, 4, 1, 2**50]), np.array([0, 0, 0, 0, 1, 2, 3, 3])
    shares = draw_folds(None, labels, counts, np.random.RandomState(0)).shares
    assert_allclose(shares.sum(axis=0), counts > 0)
    assert_allclose(np.sort(shares[:5, :3] @ counts[:3]), [3, 3, 3, 3, 4])
    assert_array_equal(shares[5, 4:6], 1)
