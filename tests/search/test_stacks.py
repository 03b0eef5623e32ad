"""Folds that are solved together must each give what a separate fit gives."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, LeaveOneOut

import fastsvm
from fastsvm import SVC, SVR, NuSVC
from fastsvm._search import running, tables
from fastsvm._train import stack
from problems import blobs, make

TIGHT = {"tol": 1e-9}


@pytest.fixture(autouse=True)
def quick_large_problems(monkeypatch):
    """Problems of a few hundred rows then take the way of large ones."""
    monkeypatch.setattr(stack, "_LARGEST_IN_ONE_CALL", 200)


@pytest.fixture
def lone_folds(monkeypatch):
    """The folds that were set up on their own."""
    folds, original = [], running.Fold
    monkeypatch.setattr(running, "Fold", lambda *a, **k: folds.append(a) or original(*a, **k))
    return folds


def values(module, model, X, y, cv, **options):
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    return module.cross_val_predict(model, X, y, cv=cv, method=method, **options)


def compare(*arguments, atol=1e-5, **options):
    found = (values(module, *arguments, **options) for module in (fastsvm, model_selection))
    assert_allclose(*found, atol=atol)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(lone_folds, seed):
    random = np.random.RandomState(seed)

    def any_of(*options):
        return options[random.randint(len(options))]

    name, k = any_of("SVC", "SVC", "NuSVC", "SVR", "NuSVR"), any_of(2, 2, 3)
    X, y = blobs(any_of(45, 130) * k, any_of(4, 90), k, seed=seed)
    X = np.abs(X) * random.uniform(0.5, 2, (len(X), 1))  # Each fold has its own gamma.
    kernel = any_of("rbf", "rbf", "linear", "poly", "laplacian", "chi2", "precomputed")
    model = make(
        name,
        kernel=kernel,
        gamma=any_of("scale", "scale", "auto"),
        coef0=1,
        C=any_of(1, 10),
        nu=0.3,
        class_weight=any_of(None, "balanced", {0: 2}),
        decision_function_shape="ovo",
        **TIGHT,
    )
    y = y + np.sin(X[:, 0]) if "SVR" in name else y
    X = rbf_kernel(X) if kernel == "precomputed" else any_of(np.asarray, sp.csr_array)(X)
    params = any_of({}, {"sample_weight": random.choice([0, 0.5, 1, 3], len(y))})
    compare(model, X, y, KFold(any_of(4, 9), shuffle=True, random_state=0), params=params)
    assert not lone_folds


@pytest.mark.parametrize("gamma", ["scale", 0.2])
@pytest.mark.parametrize("C", [1e-3, 1])
def test_leave_one_out(lone_folds, gamma, C):
    """At the small C every variable is at a bound, and the intercept depends on every row."""
    X, y = blobs(40, separation=2)
    compare(SVC(gamma=gamma, C=C, **TIGHT), X, y, LeaveOneOut(), atol=1e-7)
    compare(SVR(gamma=gamma, C=C, epsilon=0.6, **TIGHT), X, X[:, 0], LeaveOneOut(), atol=1e-7)
    assert not lone_folds


def test_leave_one_out_solves_only_for_support_vectors(monkeypatch):
    X, y = blobs(60, k=3, separation=3)
    model, sizes, original = SVC(kernel="linear", **TIGHT), [], stack.Batch
    monkeypatch.setattr(stack, "Batch", lambda *a: sizes.append(len(a[2]) - 1) or original(*a))
    compare(model, X, y, LeaveOneOut())
    assert sizes == [3, np.count_nonzero(model.fit(X, y).dual_coef_)]


@pytest.mark.parametrize("n", [60, 300])
@pytest.mark.parametrize("size", [30, 1e9])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_a_held_out_row_has_no_say_in_its_folds_model(n, size, kernel):
    X, y = blobs(n)
    model, cv = SVC(kernel=kernel, class_weight="balanced", **TIGHT), KFold(10)
    before = values(fastsvm, model, X, y, cv)
    X[0], y[0] = size * X[0], 1 - y[0]
    scoring = make_scorer(lambda y, f: f[1], response_method="decision_function")
    folds = 10 * [next(cv.split(X))] if size > 30 else cv  # No fit could train on such a row.
    after = fastsvm.cross_val_score(model, X, y, cv=folds, scoring=scoring)
    assert_allclose(after[0], before[1], atol=1e-6)


@pytest.mark.parametrize(("n", "n_folds"), [(100, 10), (300, 10), (420, 7)])
def test_held_out_labels_do_not_come_in_with_a_neighbours_solution(lone_folds, n, n_folds):
    """At this C a neighbour's solution nearly meets tol, and starting there biases the AUC."""
    X, y = blobs(n, 20, k=3, separation=0)
    y, last = y == 0, slice(-n // n_folds, None)
    before = values(fastsvm, SVC(C=1e-5), X, y, KFold(n_folds))[last]
    y[last] = np.roll(y[last], 1)
    after = values(fastsvm, SVC(C=1e-5), X, y, KFold(n_folds))[last]
    assert_allclose(after, before, rtol=0, atol=1e-3 * np.ptp(before))
    assert not lone_folds


@pytest.mark.parametrize("n", [60, 300])
@pytest.mark.parametrize("unit", [1, 1e-7])
def test_a_wild_held_out_target_costs_its_fold_no_digits(n, unit):
    X = blobs(n)[0]
    y, model = unit * np.sin(X[:, 0]), SVR(C=unit, epsilon=unit / 10, gamma=0.2)
    y[-1], held_out = 1e17, slice(-n // 10, None)
    expected = model.fit(X[: held_out.start], y[: held_out.start]).predict(X[held_out])
    assert_allclose(values(fastsvm, model, X, y, 10)[held_out], expected, atol=5e-3 * unit)


def test_problems_of_middle_size_in_one_call(monkeypatch, lone_folds):
    monkeypatch.setattr(stack, "_LARGEST_IN_ONE_CALL", 512)
    compare(SVC(**TIGHT), *blobs(450, k=3), 9)
    compare(SVR(gamma=0.2, **TIGHT), *blobs(300), 9)
    assert not lone_folds


def test_repeated_rows_count_as_often_as_they_appear(lone_folds):
    X, y = blobs(50, k=3)
    random = np.random.default_rng(0)
    cv = [(random.integers(50, size=50), random.integers(50, size=9)) for _ in range(9)]
    scoring = make_scorer(lambda y, f: np.sin(f).mean(), response_method="decision_function")
    ours, theirs = (
        module.GridSearchCV(
            SVC(class_weight="balanced", **TIGHT),
            {"C": [3, 30]},
            cv=cv,
            scoring=scoring,
            return_train_score=True,
        )
        .fit(X, y)
        .cv_results_
        for module in (fastsvm, model_selection)
    )
    for key in ("split4_test_score", "mean_test_score", "mean_train_score"):
        assert_allclose(ours[key], theirs[key], atol=1e-7)
    assert not lone_folds


def test_only_unusual_folds_are_fitted_alone(lone_folds):
    X, y = blobs(40)
    y[7] = 2
    found = [m.cross_val_predict(SVC(), X, y, cv=LeaveOneOut()) for m in (fastsvm, model_selection)]
    assert_array_equal(*found)
    assert [fold[2].test.tolist() for fold in lone_folds] == [[7]]
    y[:] = np.arange(40) < 10  # Without a row of the small class, this nu is out of reach.
    with pytest.warns(FitFailedWarning, match="10 fits failed"):
        scores = fastsvm.cross_val_score(NuSVC(nu=0.49), X, y, cv=LeaveOneOut())
    assert_array_equal(np.isnan(scores), y)


def test_wide_rows_are_compared_once(monkeypatch, lone_folds):
    built, original = [], tables.Table
    monkeypatch.setattr(tables, "Table", lambda *a: built.append(a) or original(*a))
    X, y = blobs(150, 300)
    fastsvm.permutation_test_score(SVC(), X, y, n_permutations=30)
    assert (len(built), lone_folds) == (1, [])


def test_with_no_room_for_a_table_each_fold_has_its_own_gamma(lone_folds):
    with sklearn.config_context(working_memory=0.001):
        compare(SVC(**TIGHT), *blobs(), 5)
    assert len(lone_folds) == 5


@pytest.mark.parametrize("model", [SVC(), SVR(gamma=0.1)])
def test_thread_count_changes_no_bits(model):
    X, y = blobs(500, k=2)
    first, *others = (values(fastsvm, model, X, y, KFold(150), n_jobs=n) for n in (1, 2, 4))
    for other in others:
        assert_array_equal(other, first)
