"""KMeans, against scikit-learn's and against distances computed directly."""

import doctest

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastsvm.cluster
from fastsvm.cluster import KMeans


def points(n=700, d=5):
    return make_blobs(n, d, centers=6, cluster_std=4, random_state=0)[0]


def assert_same_clustering(X, weights=None, **parameters):
    ours = KMeans(**parameters).fit(X, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(**parameters).fit(X, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-10)
    assert ours.n_iter_ == theirs.n_iter_
    return ours


@parametrize_with_checks(
    [KMeans(2)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Repeating rows changes the draws."
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("stop", [{}, {"tol": 0}, {"tol": 0.1}, {"max_iter": 2}])
@pytest.mark.parametrize(("d", "store"), [(2, np.array), (100, np.array), (200, sp.csr_array)])
def test_same_start_gives_scikit_learns_result(d, store, stop):
    X, weights = points(d=d), np.random.default_rng(0).uniform(0.5, 2, 700)
    model = assert_same_clustering(store(X), weights, n_clusters=19, init=X[:19], **stop)
    assert_array_equal(model.initial_centers_, X[:19])
    assert_array_equal(model.predict(store(X)), model.labels_)
    assert_allclose(model.transform(store(X)), cdist(X, model.cluster_centers_), atol=1e-5)
    assert model.score(store(X), sample_weight=weights) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize(("init", "n_init"), [("k-means++", 1), ("k-means++", 3), ("random", 3)])
def test_same_seed_gives_scikit_learns_result(init, n_init):
    X = points()
    model = assert_same_clustering(X, n_clusters=12, init=init, n_init=n_init, random_state=3)
    again = KMeans(12, init=model.initial_centers_).fit(X)
    assert_array_equal(again.cluster_centers_, model.cluster_centers_)


def test_empty_clusters_move_to_the_farthest_rows():
    X = points()
    assert_same_clustering(X, n_clusters=5, init=np.vstack([X[:3], X[:2] + 1000]))


def test_too_few_different_rows_warn():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(4).fit(np.repeat([[0.1, 1], [5, 0.3]], 10, axis=0))
    assert model.inertia_ < 1e-20
    assert model.n_iter_ < 5


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e9), (np.float32, 1e4)])
def test_offsets_do_not_change_the_labels(dtype, offset):
    X = np.round(points() * 8) / 8
    plain, moved = (KMeans(6).fit(rows) for rows in (X, (X + offset).astype(dtype)))
    assert_array_equal(moved.labels_, plain.labels_)
    assert moved.cluster_centers_.dtype == dtype


def test_thread_count_changes_no_bits():
    one, three = (KMeans(40, n_jobs=n).fit(points(5000, 60)) for n in (1, 3))
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"n_clusters": 3}, np.eye(2), "n_samples=2 should be >= n_clusters=3"),
        ({"n_clusters": 2, "init": np.eye(3)}, np.eye(2), "shape of the initial centers"),
        ({"init": "best"}, np.eye(9), "'init' parameter"),
        ({}, 1e200 * np.eye(9), "overflow"),
    ],
)
def test_bad_input_is_named_and_leaves_no_state(parameters, X, message):
    model = KMeans(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert not hasattr(model, "n_features_in_")


def test_example_runs():
    assert doctest.testmod(fastsvm.cluster) == (0, 3)
