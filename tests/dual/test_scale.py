"""tol is relative to a small problem's own scale, and rounding decides no intercept."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.datasets import load_breast_cancer

import fastsvm
from judge import assert_optimal, kernel_matrix
from problems import MACHINES, blobs, make, outputs, problem_for


def assert_close(values, expected, share=0.01):
    assert_allclose(values, expected, atol=share * np.std(expected))


@pytest.mark.parametrize("strays", [0, 3])
@pytest.mark.parametrize("nu", [0.05, 0.5])
@pytest.mark.parametrize("name", ["OneClassSVM", "SVDD"])
def test_nu_is_the_share_of_outliers_among_map_coordinates(name, nu, strays):
    X = np.random.default_rng(0).normal(size=(1000, 2)) * 0.02 + [40.7, -74]
    X[:strays] = 0
    assert 0.9 * nu < np.mean(make(name, nu=nu).fit(X).predict(X) < 0) <= nu


def test_a_thin_margin_scores_as_its_optimum_does_in_fits_and_searches():
    X, y = load_breast_cancer(return_X_y=True)
    X, y, grid = X[::2], y[::2], {"nu": [0.02, 0.05, 0.2]}
    exact, *others = (
        library.GridSearchCV(fastsvm.NuSVC(tol=tol), grid, cv=3).fit(X, y).cv_results_
        for library, tol in [(model_selection, 1e-8), (model_selection, 1e-3), (fastsvm, 1e-3)]
    )
    for results in others:
        assert_allclose(results["mean_test_score"], exact["mean_test_score"], atol=0.004)


@pytest.mark.parametrize("n", [90, 400])
@pytest.mark.parametrize("targets", ["plain", "mostly zero", "one wild"])
@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_the_units_of_the_targets_do_not_matter(name, targets, n):
    X, y = problem_for(name, n)
    y = np.maximum(y - 1, 0) if targets == "mostly zero" else y
    y[0] = 1e14 if targets == "one wild" else y[0]
    expected = make(name, C=3, epsilon=0.02, tol=1e-6).fit(X, y).predict(X)
    small = make(name, C=3e-8, epsilon=2e-10).fit(X, 1e-8 * y)
    assert_close(1e8 * small.predict(X), expected)
    start = small.set_params(warm_start=True).fit(X, -1e-8 * y)
    assert_close(1e8 * start.fit(X, 1e-8 * y).predict(X), expected)


def test_a_path_in_small_units_scores_as_in_plain_ones():
    X, y = problem_for("SVR", 300)
    plain, small = (
        fastsvm.GridSearchCV(fastsvm.SVR(epsilon=0.1 * unit), {"C": unit * 4.0 ** np.arange(-2, 4)})
        .fit(X, unit * y)
        .cv_results_["mean_test_score"]
        for unit in (1, 1e-7)
    )
    assert_allclose(small, plain, atol=1e-3)


@pytest.mark.parametrize("n", [90, 400])
@pytest.mark.parametrize("unit", ["X", "sparse X", "K", "weights"])
@pytest.mark.parametrize("name", MACHINES)
def test_the_units_of_the_rows_the_kernel_and_the_weights_do_not_matter(name, unit, n):
    X, y = problem_for(name, n)

    def values(factor, tol):
        model, A, weights = (
            make(name, kernel="linear", nu=0.613, C=1 / factor, tol=tol),
            X + 3,
            None,
        )
        if unit == "weights":
            model, weights = model.set_params(kernel="rbf"), np.full(n, factor)
            model = model.set_params(C=1 / factor) if hasattr(model, "C") else model
        elif unit == "K" and name != "SVDD":
            model, A = model.set_params(kernel="precomputed"), factor * kernel_matrix("rbf", X, X)
        else:
            A = (sp.csr_array(A) if unit == "sparse X" else A) * factor**0.5
        found = outputs(model.fit(A, y, weights), A)
        is_rescaled = not hasattr(model, "offset_") or (name, unit) == ("SVDD", "weights")
        return found if is_rescaled else found / factor

    expected = values(1, 1e-7)
    assert_allclose(values(1e-10, 1e-3), expected, atol=0.01 * np.ptp(expected) + 2e-3)


def test_probabilities_of_a_thin_margin_do_not_depend_on_the_kernels_units():
    X, y = blobs(300, k=3)
    plain, small = (
        fastsvm.NuSVC(kernel="precomputed", probability=True).fit(K, y).predict_proba(K)
        for K in (unit * kernel_matrix("rbf", X, X, 0.2) for unit in (1, 1e-9))
    )
    assert_allclose(small, plain, atol=5e-3)


def test_a_tiny_C_still_ranks_the_rows_as_its_optimum_does():
    X, y = blobs(500)
    X, y = X[(y == 0) | (np.arange(500) < 150)], y[(y == 0) | (np.arange(500) < 150)]
    exact, values = (
        fastsvm.SVC(C=1e-4, tol=t).fit(X, y).decision_function(X) for t in (1e-10, 1e-3)
    )
    assert_close(values, exact)


def test_nu_svc_with_no_margin_predicts_the_heavier_class():
    X, y = blobs(301, separation=0.5)
    for labels in (y, 1 - y):
        model = fastsvm.NuSVC(kernel="linear", nu=0.1).fit(X, labels)
        assert_array_equal(model.predict(X), labels[0])


@pytest.mark.parametrize("n_rare", [17, 34, 61, 150])
@pytest.mark.parametrize("n", [150, 800])
def test_weights_rounded_to_float32_leave_the_intercept_in_the_middle(n, n_rare):
    X, y = blobs(2 * n)
    kept = (y == 0) | (np.arange(2 * n) < 2 * n_rare)
    X, y = X[kept], y[kept]
    weights = (len(y) / 2 / np.bincount(y))[y]
    exact, rounded = (
        fastsvm.SVC(C=0.002, gamma=0.01).fit(X, y, w) for w in (weights, np.float32(weights))
    )
    assert_allclose(rounded.intercept_, exact.intercept_, atol=1e-5)
    assert 0.2 < rounded.predict(X).mean() < 0.8
    search = fastsvm.GridSearchCV(exact, {"C": [0.001, 0.002]}, cv=[(np.arange(len(y)),) * 2])
    scores = search.fit(X, y, sample_weight=np.float32(weights)).cv_results_["mean_test_score"]
    assert scores.min() > 0.65


@pytest.mark.parametrize("seed", range(4))
def test_rounded_weights_leave_a_regressors_intercept_in_the_middle(seed):
    y = np.repeat([0.0, 10.0], [30, 70 + seed])
    X = np.random.default_rng(seed).normal(size=(len(y), 2))
    weights = np.float32(np.where(y > 0, 30 / (70 + seed), 1))
    assert fastsvm.SVR(C=1e-3).fit(X, y, weights).intercept_ == pytest.approx(5, abs=0.1)


def pinned(n, heavy, weight):
    """Noisy targets, weights that pin some of them, and the optimum for any larger weight."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n)
    weights = np.where(np.arange(n) < heavy, weight, 1.0)
    return X, y, weights, fastsvm.SVR(epsilon=0, tol=1e-6).fit(X, y, np.minimum(weights, 1e4))


@pytest.mark.parametrize("weight", [1e10, 1e14, 1e20])
@pytest.mark.parametrize(("n", "heavy"), [(150, 1), (150, 3), (700, 1)])
def test_nu_svr_with_huge_weights_has_a_tube_of_no_width(n, heavy, weight):
    X, y, weights, expected = pinned(n, heavy, weight)
    model = fastsvm.NuSVR().fit(X, y, weights)
    assert_optimal(model, X, y, weights)
    assert_allclose(model.predict(X), expected.predict(X), atol=5e-3)
    assert model.epsilon_ == 0


def test_nu_svr_with_a_huge_weight_in_stacked_folds_and_on_a_path():
    X, y, weights, tubeless = pinned(150, 1, 1e16)
    huge, modest = {"sample_weight": weights}, {"sample_weight": np.minimum(weights, 1e4)}
    folds = [(np.delete(np.arange(150), test), test) for test in np.arange(30, 150).reshape(4, -1)]

    def on_folds(model, params):
        return fastsvm.cross_val_score(model, X, y, cv=folds, params=params)

    def on_a_path(model, params):
        search = fastsvm.GridSearchCV(model, {"C": [0.5, 1, 2]}, cv=folds[:2])
        return search.fit(X, y, **params).cv_results_["mean_test_score"]

    for scores in (on_folds, on_a_path):
        assert_allclose(scores(fastsvm.NuSVR(), huge), scores(tubeless, modest), atol=1e-3)
