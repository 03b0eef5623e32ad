"""Everything that asks for kernel values, on rows that are read in slices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import fastsvm
from fastsvm.cluster import KMeans
from judge import assert_optimal, kernel_matrix
from problems import MACHINES, make, problem_for

D = 4200  # Two parts, the second of which ends in a short slice.


@pytest.mark.parametrize(("n", "dtype"), [(40, np.float64), (230, np.float32)])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", MACHINES)
def test_fits_are_optimal(name, kernel, n, dtype):
    X, y = problem_for(name, n, D)
    X = X.astype(dtype)
    assert_optimal(make(name, kernel=kernel, nu=0.3).fit(X, y), X, y)


def test_float32_does_not_spoil_repeated_rows_with_opposite_labels():
    X = np.random.default_rng(0).normal(size=(120, D)).repeat(2, axis=0)
    y = np.r_[np.arange(40) % 2, np.arange(200) // 100]
    assert_optimal(fastsvm.SVC(kernel="linear", C=50).fit(X, y), X, y)


@pytest.mark.parametrize("kernel", ["poly", "rbf", "laplacian"])
def test_any_number_of_queries_gets_the_same_values(kernel):
    X, y = problem_for("SVR", 300, D)
    model = fastsvm.SVR(kernel=kernel, gamma=1 / D).fit(X[:260], y[:260])
    K = kernel_matrix(kernel, X[260:], model.support_vectors_, 1 / D)
    expected = K @ model.dual_coef_[0] + model.intercept_
    for n in (1, 4, 5, 32, 40):
        assert_allclose(model.predict(X[260:][:n]), expected[:n], rtol=0, atol=1e-11)


@pytest.mark.parametrize("n", [90, 260])
def test_a_search_over_c_scores_as_separate_fits_do(n):
    X, y = problem_for("SVR", n, D)
    Cs, model = [1e-5, 1e-4, 1e-3], fastsvm.SVR(kernel="linear", tol=1e-6)
    train, test = np.arange(n - 20), np.arange(n - 20, n)
    search = fastsvm.GridSearchCV(model, {"C": Cs}, cv=[(train, test)], refit=False).fit(X, y)
    scores = [model.set_params(C=C).fit(X[train], y[train]).score(X[test], y[test]) for C in Cs]
    assert_allclose(search.cv_results_["mean_test_score"], scores, atol=1e-5)


@pytest.mark.parametrize("k", [3, 9])
def test_k_means_gives_each_row_its_nearest_centre(k):
    X, _ = problem_for("SVC", 300, D)
    model = KMeans(k, random_state=0, n_init=1).fit(X)
    assert_array_equal(model.labels_, cdist(X, model.cluster_centers_).argmin(axis=1))
