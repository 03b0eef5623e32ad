"""Fits on which plain SMO crawls or never ends."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning

import fastsvm
from judge import assert_optimal, dense, kernel_matrix
from problems import MACHINES, blobs, make, problem_for


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", MACHINES)
def test_a_linear_kernel_converges_on_unscaled_columns(name, convert):
    X, y = problem_for(name, 300, 3)
    X = convert(X * [1, 1, 3e4])
    model = make(name, kernel="linear", nu=0.7).fit(X, y)
    assert_optimal(model, X, y)
    assert np.sum(model.n_iter_) < 1e6


@pytest.mark.parametrize("C", [1e5, 1e10])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_a_huge_C_converges(kernel, C):
    X, y = blobs(60, 2, separation=0.5)
    assert_optimal(fastsvm.SVC(kernel=kernel, C=C).fit(X, y), X, y)


def test_a_precomputed_kernel_of_unscaled_columns_converges():
    X, y = blobs(200, 3, separation=1)
    K = kernel_matrix("linear", X * [1, 1, 1e4], X * [1, 1, 1e4])
    assert_optimal(fastsvm.SVC(kernel="precomputed").fit(K, y), K, y)


def test_a_polynomial_of_moderately_unscaled_columns_converges():
    X, y = blobs(200, 2, separation=1)
    X *= [10, 1]
    assert_optimal(fastsvm.SVC(kernel="poly", gamma=1.0).fit(X, y), X, y)


@pytest.mark.parametrize(
    ("scale", "settings"),
    [
        (1e4, {"kernel": "poly", "gamma": 1.0}),
        (1, {"tol": 1e-30}),
    ],
)
def test_a_problem_beyond_float64_stops_with_the_cause(scale, settings):
    X, y = blobs(60, 2, separation=1)
    with pytest.warns(ConvergenceWarning, match=r"stalled.*unscaled"):
        model = fastsvm.SVC(**settings).fit(X * [scale, 1], y)
    assert model.fit_status_ == 1
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_matrix_that_is_no_kernel_ends():
    K = np.random.default_rng(0).normal(size=(80, 80))
    model = fastsvm.SVC(kernel="precomputed").fit(K, np.arange(80) % 2)
    assert model.fit_status_ == 1 or model.kkt_violation_ <= model.tol


@pytest.mark.parametrize("name", MACHINES)
def test_max_iter_stops_the_fit_and_warns(name):
    X, y = problem_for(name, 400)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = make(name, max_iter=3).fit(X, y)
    assert (model.fit_status_, np.sum(model.n_iter_)) == (1, 3)


@pytest.mark.parametrize(("C", "separation"), [(np.inf, 9), (0.1, 1), (50, 1)])
@pytest.mark.parametrize("n", [40, 1500])
def test_linear_classifier_matches_the_primal_in_cvxpy(C, separation, n):
    X, y = blobs(n, 4, separation=separation)
    X += 20
    w, b, slack = cp.Variable(4), cp.Variable(), cp.Variable(n, nonneg=True)
    constraints = [cp.multiply(2 * y - 1, X @ w + b) >= 1 - slack]
    constraints += [slack == 0] if np.isinf(C) else []
    objective = cp.sum_squares(w) / 2 + (0 if np.isinf(C) else C * cp.sum(slack))
    optimum = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)

    model = fastsvm.SVC(kernel="linear", C=C, tol=1e-7).fit(X, y)
    assert_allclose(model.coef_[0], w.value, atol=1e-4)
    assert_allclose(model.intercept_[0], b.value, atol=5e-3)
    assert_allclose(model.slack(X, y), slack.value, atol=1e-3)
    assert_allclose(model.objective_, optimum, rtol=1e-6)
    assert_allclose(model.margin_, 2 / np.linalg.norm(w.value), rtol=1e-4)
    assert np.sum(np.abs(model.dual_coef_) < C) <= 5, "only d + 1 rows hold the margin"


@pytest.mark.parametrize("n", [40, 1500])
def test_linear_regressor_matches_the_primal_in_cvxpy(n):
    X, y = problem_for("SVR", n)
    w, b, slack = cp.Variable(4), cp.Variable(), cp.Variable(n, nonneg=True)
    objective = cp.Minimize(cp.sum_squares(w) / 2 + 30 * cp.sum(slack))
    optimum = cp.Problem(objective, [cp.abs(X @ w + b - y) <= 0.1 + slack]).solve(cp.CLARABEL)

    model = fastsvm.SVR(kernel="linear", C=30, tol=1e-7).fit(X, y)
    assert_allclose([*model.coef_[0], *model.intercept_], [*w.value, b.value], atol=1e-4)
    assert_allclose(model.slack(X, y), slack.value, atol=1e-3)
    assert model.objective_ == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_hard_margin_with_other_kernels_leaves_no_slack(kernel):
    X, _ = blobs(300, 2)
    y = np.abs(X).sum(axis=1) > 1.5
    X[y] *= 1.5
    model = fastsvm.SVC(kernel=kernel, C=np.inf, degree=4, coef0=1).fit(X, y)
    assert_optimal(model, X, y)
    assert model.slack(X, y).max() <= model.tol


def test_hard_margin_finds_a_very_narrow_gap():
    X = np.array([[-5, 1], [-1e-4, 0], [1e-4, 0], [5, 1]])
    model = fastsvm.SVC(kernel="linear", C=np.inf).fit(X, [0, 0, 1, 1])
    assert model.margin_ == pytest.approx(2e-4, rel=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("n", [20, 3000])
def test_hard_margin_on_inseparable_data_is_refused(kernel, n):
    X, y = blobs(n, 2, separation=0)
    X[1] = X[0]
    with pytest.raises(ValueError, match=r"not separable.*finite C"):
        fastsvm.SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_hard_tube_that_cannot_hold_the_targets_is_refused():
    with pytest.raises(ValueError, match="finite C"):
        fastsvm.SVR(kernel="linear", C=np.inf).fit(*problem_for("SVR"))


@pytest.mark.parametrize("name", ["SVC", "NuSVR"])
def test_interior_point_gives_the_same_bits_on_every_thread_count(name):
    X, y = problem_for(name, 6000, 45)
    one, three = (make(name, kernel="linear", C=100, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(dense(one.dual_coef_), dense(three.dual_coef_))


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [4, 120])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("clusters", [1, 2])
def test_a_timestamp_sized_offset_changes_nothing(clusters, kernel, d, convert):
    X, y = problem_for("SVC", 400, d, density=min(1, 8 / d))
    near, far = X.copy(), X.copy()
    cluster = np.arange(400) // 2 % clusters
    near[:, 0] += 1e3 * cluster
    far[:, 0] += 1.7e9 * (1 + cluster)
    expected, values = (
        fastsvm.SVC(kernel=kernel, gamma=0.1, tol=1e-6).fit(A, y).decision_function(A)
        for A in (near, convert(far))
    )
    assert_allclose(values, expected, atol=1e-4)


def test_a_linear_kernel_takes_an_offset_too():
    X, y = blobs(400)
    near, far = (
        fastsvm.SVC(kernel="linear", tol=1e-6).fit(A, y) for A in (X, X + [1.7e9, 0, 0, 0])
    )
    assert_allclose(far.coef_, near.coef_, atol=1e-4)
    assert_allclose(
        far.decision_function(X + [1.7e9, 0, 0, 0]), near.decision_function(X), atol=1e-4
    )


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_gamma_scale_makes_the_units_irrelevant(scale):
    X, y = blobs(400)
    expected, values = (
        fastsvm.SVC(tol=1e-6).fit(A, y).decision_function(A) for A in (X, X * scale)
    )
    assert_allclose(values, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_the_linear_model_returned_is_the_one_solved_for(name, convert):
    X, y = problem_for(name, 400, 6)
    X[:, 3:] = np.exp(X[:, 3:]) * [1e3, 1e6, 1e6]
    model = make(name, kernel="linear").fit(convert(X), y)
    primal = np.square(dense(model.coef_)).sum() / 2 + model.slack(X, y).sum()
    assert_allclose(model.objective_, primal, rtol=1e-2)


def test_a_polynomial_of_rows_of_very_different_sizes_converges():
    X, y = blobs(600, 3, separation=1)
    X = np.exp(2 * X) * [1, 1e-2, 1e-4]
    model = fastsvm.SVC(kernel="poly", C=1000).fit(X, y)
    assert_optimal(model, X, y)
    assert model.n_iter_ < 1e6


def test_nu_svc_keeps_its_classes_the_right_way_round_with_an_indefinite_kernel():
    X, y = load_iris(return_X_y=True)
    ours, theirs = (
        library.NuSVC(kernel="sigmoid").fit(X[:100], y[:100]) for library in (fastsvm, sklearn.svm)
    )
    assert ours.score(X[:100], y[:100]) >= theirs.score(X[:100], y[:100]) - 0.05 > 0.5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_hard_margin_separates_unscaled_data():
    X, y = load_breast_cancer(return_X_y=True)
    assert fastsvm.SVC(kernel="linear", C=np.inf).fit(X, y).score(X, y) == 1
    corners = [[0, 0], [1e7, 0], [0, 1], [1e7, 1]]
    model = fastsvm.SVC(kernel="linear", C=np.inf).fit(corners, [0, 0, 1, 1])
    assert model.margin_ == pytest.approx(1, rel=0.02)


def test_hard_margin_that_float64_cannot_find_is_refused():
    with pytest.raises(ValueError, match="not separable"):
        fastsvm.SVC(C=np.inf).fit(*make_moons(500, noise=0.3, random_state=0))
