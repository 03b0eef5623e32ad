import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import fastsvm
from fastsvm._model import expansion
from fastsvm._model.pairwise import fit_sigmoids
from fastsvm._train.classification import assign_folds
from judge import dense, kernel_matrix
from problems import MACHINES, blobs, make, outputs, problem_for

KERNELS = ["linear", "poly", "rbf", "sigmoid", "laplacian", "chi2"]
STORAGE = [(5, 1, np.asarray), (100, 1, np.asarray), (200, 0.05, sp.csr_array)]


@pytest.mark.parametrize(("d", "density", "convert"), STORAGE)
@pytest.mark.parametrize("kernel", KERNELS)
def test_values_are_float64_accurate_alone_and_in_a_batch(kernel, d, density, convert):
    X, y = problem_for("SVR", 300, d, density=density)
    X = convert(np.abs(X))
    model = fastsvm.SVR(kernel=kernel, gamma=0.1 / d).fit(X, y)
    K = kernel_matrix(kernel, X, model.support_vectors_, 0.1 / d)
    expected = K @ dense(model.dual_coef_)[0] + model.intercept_
    assert_allclose(model.predict(X), expected, rtol=0, atol=1e-11)
    assert_allclose(model.predict(X[[7]]), expected[7], rtol=0, atol=1e-11)


@pytest.mark.parametrize(("d", "density", "convert"), STORAGE)
@pytest.mark.parametrize("kernel", KERNELS[1:])
def test_labels_are_those_of_float64_even_on_the_boundary(kernel, d, density, convert):
    X, y = problem_for("SVC", 600, d, density=density)
    X = np.abs(X)
    model = fastsvm.SVC(kernel=kernel, C=10).fit(convert(X), y)
    positive = model.decision_function(X) > 0
    inside, outside = (np.resize(X[side], (600, d)) for side in (positive, ~positive))
    for _ in range(28):  # Close in on the boundary, to far below float32's resolution.
        middle = (inside + outside) / 2
        side = model.decision_function(middle)[:, None] > 0
        inside, outside = np.where(side, middle, inside), np.where(side, outside, middle)
    assert_array_equal(model.predict(np.vstack([inside, outside])), np.repeat([1, 0], 600))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("name", MACHINES[:5])
def test_batches_join_up(name, kernel, monkeypatch):
    X, y = problem_for(name, k=3)
    X = X @ X.T if kernel == "precomputed" else X
    model = make(name, kernel=kernel).fit(X, y)
    whole = outputs(model, X), model.predict(X)
    monkeypatch.setattr(expansion, "_BATCH_ENTRIES", 29)
    assert_allclose(outputs(model, X), whole[0], atol=1e-12)
    assert_allclose(model.predict(X), whole[1], atol=1e-12)


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes_and_scores_follow_scikit_learn(break_ties):
    X, y = blobs(80, 5, k=5, separation=0.3)
    new = np.random.default_rng(4).normal(size=(1000, 5))
    ours, theirs = (
        library.SVC(break_ties=break_ties, tol=1e-9).fit(X, y) for library in (fastsvm, sklearn.svm)
    )
    assert_array_equal(ours.predict(new), theirs.predict(new))
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-5)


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


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("n", [100, 300])
def test_sigmoid_is_fitted_to_values_from_models_that_never_saw_the_row(name, n):
    X, y = blobs(n)
    settings = {"gamma": 2.0, "C": 50, "nu": 0.33, "tol": 1e-8}
    model = make(name, probability=True, random_state=3, **settings).fit(X, y)
    folds, values = assign_folds(y, np.ones(n), np.random.RandomState(3)), np.empty(n)
    for fold in range(5):
        seen = folds != fold
        values[~seen] = -make(name, **settings).fit(X[seen], y[seen]).decision_function(X[~seen])
    expected = fit_sigmoids(values, y == 0, np.array([0, n]))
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


@pytest.mark.parametrize("name", ["OneClassSVM", "SVDD"])
@pytest.mark.parametrize("nu", [1e-6, 0.01, 0.3])
def test_nu_bounds_the_share_of_training_outliers(name, nu):
    X = np.random.default_rng(2).random((500, 3))
    model = make(name, nu=nu).fit(X)
    assert np.mean(model.predict(X) < 0) <= nu <= len(model.support_) / 500


@pytest.mark.parametrize("name", ["OneClassSVM", "SVDD"])
@pytest.mark.parametrize("n", [30, 777])
def test_identical_rows_are_all_inliers(name, n):
    X = np.full((n, 2), 0.3)
    assert_array_equal(make(name, nu=0.1).fit(X).predict(X), 1)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["linear", lambda A, B: A @ B.T, "poly"])
def test_svdd_measures_distance_from_the_centre(kernel, convert):
    X = blobs(200)[0] + 3
    model = fastsvm.SVDD(kernel=kernel, degree=1, gamma=1, nu=0.12, tol=1e-8).fit(convert(X))
    centre = dense(model.dual_coef_)[0] @ X[model.support_]
    distances = np.square(X - centre).sum(axis=1)
    assert_allclose(model.score_samples(convert(X)), -distances, atol=1e-8)
    assert_allclose(model.decision_function(convert(X)), model.radius_**2 - distances, atol=1e-8)
    primal = model.radius_**2 + model.slack(convert(X)).sum() / (0.12 * 200)
    assert model.objective_ == pytest.approx(primal)
