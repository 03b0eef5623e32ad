import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from fastsvm._model import expansion
from fastsvm._model.formula import FormulaExpansion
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
    monkeypatch.setattr(expansion, "BATCH_ENTRIES", 29)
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


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_a_linear_kernel_with_more_pairs_than_vectors_predicts_by_its_coefficients(offset, convert):
    X, y = blobs(700, 40, k=35, separation=4)
    X = convert(X + offset)
    model = fastsvm.SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert isinstance(model._model.expansion, FormulaExpansion)
    values = dense(X) @ dense(model.coef_).T + model.intercept_
    assert_allclose(model.decision_function(X), values, atol=1e-6)
    assert_allclose(model.decision_function(X[:2]), values[:2], atol=1e-6)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("density", [1, 0.1])
def test_rows_that_fit_in_float32_are_stored_so_and_read_as_float64(density, dtype):
    X, y = problem_for("SVC", 200, 300, density=density)
    X = np.abs(30 * X).astype(dtype)
    convert = np.asarray if density == 1 else sp.csr_array
    narrow, wide = (fastsvm.SVC().fit(convert(rows), y) for rows in (X, X.astype(np.float64)))
    assert len(pickle.dumps(narrow)) < 0.75 * len(pickle.dumps(wide))
    narrow = pickle.loads(pickle.dumps(narrow))
    assert narrow.support_vectors_.dtype == np.float64
    assert_array_equal(dense(narrow.support_vectors_), X[narrow.support_])
    assert_allclose(narrow.decision_function(X), wide.decision_function(X), atol=2e-3)
