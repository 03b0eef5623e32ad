"""The Nystroem estimators, against the linear problem on features computed directly."""

import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsvm import SVC, LinearSVC, LinearSVR, NystroemSVC, NystroemSVR
from fastsvm._nystroem.source import LocalSource

# Room for a few hundred of the rows in these tests, so that the features are never stored.
STREAMED = 0.1


def classes(n=1500, k=2, d=8):
    return make_classification(n, d, n_informative=6, n_classes=k, flip_y=0.05, random_state=0)


def reference_features(model, X, **kernel):
    return Nystroem(n_components=len(model.landmarks_), **kernel).fit(model.landmarks_).transform(X)


@parametrize_with_checks([NystroemSVC(), NystroemSVR(), NystroemSVC(cache_size=1e-3)])
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        # gamma="scale" ignores weights, as in scikit-learn, and the check is tighter than tol.
        estimator = clone(estimator).set_params(gamma=0.1, tol=1e-13)
    check(estimator)


@pytest.mark.parametrize("cache_size", [STREAMED, 200])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("k", [2, 4])
def test_classifier_solves_the_linear_problem(k, loss, cache_size):
    X, y = classes(k=k)
    weights = np.random.default_rng(0).integers(3, size=len(y))
    shared = {"C": 3, "loss": loss, "class_weight": {0: 2.5}, "tol": 1e-7}
    model = NystroemSVC(n_components=40, gamma=0.05, cache_size=cache_size, **shared)
    features = reference_features(model.fit(X, y, weights), X, gamma=0.05)
    linear = LinearSVC(**shared).fit(features, y, weights)
    assert model.objective_ == pytest.approx(linear.objective_, rel=2e-8)
    assert_allclose(model.decision_function(X), linear.decision_function(features), atol=3e-3)


@pytest.mark.parametrize("cache_size", [STREAMED, 200])
@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_regressor_solves_the_linear_problem_at_any_offset(loss, cache_size):
    X, y = make_friedman1(1501, random_state=0)
    y -= np.median(y)
    model = NystroemSVR(n_components=40, gamma=0.3, loss=loss, tol=1e-7, cache_size=cache_size)
    features = reference_features(model.fit(X, y + 1e6), X, gamma=0.3)
    linear = LinearSVR(epsilon=0.1, loss=loss, tol=1e-7).fit(features, y)
    assert model.objective_ == pytest.approx(linear.objective_, rel=2e-8)
    assert_allclose(model.predict(X) - 1e6, linear.predict(features), atol=3e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("C", "gamma"), [(1, 1), (1e4, 1), (100, 1e-3)])
def test_objective_and_gap_hold_with_nearly_dependent_landmarks(C, gamma, loss):
    X, y = make_moons(12_000, noise=0.3, random_state=0)
    model = NystroemSVC(n_components=150, C=C, gamma=gamma, loss=loss, cache_size=STREAMED)
    coef, intercept = model.fit(X, y).dual_coef_[0], model.intercept_[0]
    assert len(coef) < 150
    scores = rbf_kernel(X, model.landmarks_, gamma) @ coef + intercept
    losses = np.maximum(1 - (2 * y - 1) * scores, 0) ** (1 if loss == "hinge" else 2)
    penalty = coef @ rbf_kernel(model.landmarks_, gamma=gamma) @ coef + intercept**2
    assert model.objective_ == pytest.approx(penalty / 2 + C * losses.sum(), rel=1e-6)
    stored = clone(model).set_params(cache_size=200, tol=1e-6).fit(X, y)
    rounding = 1e-9 * model.objective_  # The features of such landmarks lose half their digits.
    assert model.objective_ - stored.objective_ - rounding <= model.dual_gap_
    assert model.dual_gap_ <= 1e-5 * model.objective_


@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid", "laplacian", "chi2"])
def test_kernels_are_scikit_learns(name):
    X, y = classes(400)
    X, kernel = np.abs(X), {"gamma": 0.1, "degree": 2, "coef0": -0.5 if name == "sigmoid" else 1}

    def function(A, B):
        return pairwise_kernels(A, B, name, filter_params=True, **kernel)

    model = NystroemSVC(n_components=30, kernel=name, tol=1e-8, cache_size=0.01, **kernel).fit(X, y)
    features = reference_features(model, X, kernel=name, **kernel)
    expected = LinearSVC(tol=1e-8).fit(features, y).decision_function(features)
    assert_allclose(model.decision_function(X), expected, atol=2e-3)
    assert_allclose(
        model.set_params(kernel=function).fit(X, y).decision_function(X), expected, atol=2e-3
    )


def test_accuracy_is_close_to_the_exact_machines():
    X, y = classes(4000)
    exact = SVC().fit(X[:3000], y[:3000])
    for landmarks in ("auto", "kmeans", "random", X[:300]):
        model = NystroemSVC(n_components=300, landmarks=landmarks).fit(X[:3000], y[:3000])
        assert model.score(X[3000:], y[3000:]) > exact.score(X[3000:], y[3000:]) - 0.01
        assert model._gamma == pytest.approx(exact._gamma, rel=1e-12)


@pytest.mark.parametrize(
    "store", [sp.csr_array, sp.coo_matrix, np.float32, np.int16, np.asfortranarray]
)
def test_storage_does_not_change_the_model(store):
    X, y = classes()
    X = np.maximum(np.round(4 * X), 0)
    plain = NystroemSVC(n_components=30, cache_size=STREAMED, tol=1e-9).fit(X, y)
    other = clone(plain).fit(store(X), y)
    assert_allclose(other.decision_function(store(X)), plain.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("landmarks", ["auto", "kmeans"])
def test_landmarks_approximate_the_kernel_better_than_random_rows(landmarks):
    X, y = classes(800)

    def error(method):
        model = NystroemSVC(n_components=40, landmarks=method, gamma=0.05).fit(X, y)
        features = reference_features(model, X, gamma=0.05)
        return np.linalg.norm(features @ features.T - rbf_kernel(X, gamma=0.05))

    assert error(landmarks) < 0.9 * error("random")


def test_wide_sparse_rows_keep_sparse_landmarks():
    X = sp.random(600, 50_000, 4e-4, "csr", random_state=np.random.default_rng(0))
    y = np.arange(600) % 3
    model = NystroemSVC(n_components=50, cache_size=0.01).fit(X, y)
    assert sp.issparse(model.landmarks_)
    expected = rbf_kernel(X, model.landmarks_, model._gamma) @ model.dual_coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-10)


def test_rows_without_weight_play_no_part():
    X, y = classes(k=3)
    model = NystroemSVC(n_components=30, gamma=0.1, cache_size=STREAMED, tol=1e-9)
    weighted, fewer = clone(model).fit(X, y, 1.0 * (y < 2)), model.fit(X[y < 2], y[y < 2])
    assert_array_equal(weighted.landmarks_, fewer.landmarks_)
    assert_array_equal(weighted.predict(X), fewer.predict(X))


def test_memory_map_is_never_copied_and_features_never_stored(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.int8, (60_000, 400), True)
    X[:] = np.random.default_rng(0).integers(-9, 10, X.shape, np.int8)
    y = X[:, 0] > 0
    tracemalloc.start()
    model = NystroemSVC(n_components=50, cache_size=1, n_jobs=1).fit(X, y)
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size


@pytest.mark.parametrize("cache_size", [2, 200])
def test_thread_count_changes_no_bits(cache_size):
    X, y = classes(11_000, k=3)
    one, three = (
        NystroemSVC(n_components=60, cache_size=cache_size, n_jobs=n).fit(X, y) for n in (1, 3)
    )
    assert_array_equal(one.dual_coef_, three.dual_coef_)


def test_classes_share_passes(monkeypatch):
    sizes, answer = [], LocalSource.answer
    monkeypatch.setattr(LocalSource, "answer", lambda s, r: sizes.append(len(r)) or answer(s, r))
    NystroemSVC(n_components=30, cache_size=STREAMED).fit(*classes(k=6))
    assert np.mean(sizes) > 3


@pytest.mark.parametrize("k", [2, 4])
def test_interrupted_fit_leaves_the_old_model_and_no_threads(k, monkeypatch):
    X, y = classes(k=k)
    model = NystroemSVC(n_components=30, cache_size=STREAMED).fit(X, y)
    before, threads, passes = model.decision_function(X), threading.active_count(), iter(range(4))
    answer = LocalSource.answer

    def interrupt(source, requests):
        if next(passes, None) is None:
            raise KeyboardInterrupt
        return answer(source, requests)

    monkeypatch.setattr(LocalSource, "answer", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(gamma=3.0).fit(X[:, :5], y)
    assert_array_equal(model.decision_function(X), before)
    assert threading.active_count() == threads


def test_max_iter_warns_and_progress_is_shown(capsys):
    with pytest.warns(ConvergenceWarning, match="NystroemSVC reached max_iter=1"):
        model = NystroemSVC(n_components=30, cache_size=STREAMED, max_iter=1, verbose=True)
        model.fit(*classes(k=3))
    assert model.fit_status_ == 1
    assert "stopped early" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("parameters", "last", "message"),
    [
        ({}, np.nan, "NaN"),
        ({}, 1e200, "overflow"),
        ({"kernel": "poly", "gamma": 1.0, "degree": 9}, 1e40, "overflow"),
        ({"kernel": "chi2"}, -1, "chi2 kernel needs"),
        ({"kernel": "precomputed"}, 0, "'kernel' parameter"),
        ({"landmarks": np.zeros((20_001, 8))}, 0, "At most 20,000 landmarks"),
        ({"landmarks": np.eye(3)}, 0, "landmarks has 3 features, but X has 8"),
    ],
)
@pytest.mark.parametrize("cache_size", [0.01, 200])
def test_bad_input_is_named(parameters, last, message, cache_size):
    X, y = classes(k=3)
    X = np.abs(X)
    X[-1, -1] = last
    with pytest.raises(ValueError, match=message):
        NystroemSVC(n_components=10, cache_size=cache_size, **parameters).fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_constant_rows_give_the_majority_class(kernel):
    X, y = np.zeros((50, 3)), np.arange(50) > 10
    assert NystroemSVC(n_components=5, kernel=kernel).fit(X, y).predict(X).all()


def test_pickles_hold_plain_state():
    X, y = classes(300, k=3)
    model = NystroemSVC(n_components=20).fit(X, y)
    stored = pickle.dumps(model.set_params(gamma=5.0, kernel="poly"))
    assert b"fastsvm._" not in stored
    assert_array_equal(pickle.loads(stored).decision_function(X), model.decision_function(X))


def test_dask_is_not_imported(tmp_path):
    code = (
        "import sys, fastsvm; fastsvm.NystroemSVR().fit([[0], [1]], [0, 1]).predict([[2]]);"
        "sys.exit('dask' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


@pytest.mark.parametrize("cache_size", [STREAMED, 200])
@pytest.mark.parametrize("unit", [1e-9, 1e7])
def test_a_change_of_units_gives_the_same_model(unit, cache_size):
    X, y = make_friedman1(800, random_state=0)
    plain = NystroemSVR(n_components=30, cache_size=cache_size).fit(X, y)
    scaled = clone(plain).set_params(C=unit, epsilon=0.1 * unit).fit(unit * X, unit * y)
    assert_allclose(scaled.predict(unit * X) / unit, plain.predict(X), atol=0.02)


@pytest.mark.parametrize("cache_size", [STREAMED, 200])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_kernel_that_is_nearly_constant_still_gets_its_weights(loss, cache_size):
    X, y = classes()
    model = NystroemSVC(n_components=30, gamma=1e-8, loss=loss, cache_size=cache_size)
    expected = clone(model).set_params(tol=1e-12).fit(X, y).decision_function(X)
    assert np.std(model.fit(X, y).decision_function(X) - expected) < 0.03 * np.std(expected)
