"""Fitting and predicting on Dask arrays, in this process and on a cluster of worker processes."""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import NotFittedError

import fastsvm
from fastsvm import NystroemSVC, NystroemSVR
from fastsvm.cluster import KMeans

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from fastsvm._nystroem.dask_source import DaskSource  # noqa: E402

# Too little for all the features, so that a local fit makes the same passes.
STREAMED = 0.03


def classes(n=1200, k=3):
    return make_classification(n, 8, n_informative=6, n_classes=k, flip_y=0.05, random_state=0)


def assert_same_model(model, X, y, sample_weight=None):
    """Equal to the local fit, but for the order of sums."""
    local = clone(model).fit(X, y, sample_weight)
    assert_array_equal(sp.csr_array(model.landmarks_).toarray(), local.landmarks_)
    assert_allclose(model.dual_coef_, local.dual_coef_, rtol=1e-6, atol=1e-7)
    assert_allclose(model.intercept_, local.intercept_, atol=1e-7)


def test_fit_on_a_cluster_equals_the_local_one_even_if_a_worker_is_lost(monkeypatch):
    X, y = classes()
    model, here = NystroemSVC(n_components=30, cache_size=STREAMED), os.getpid()

    def refuse_to_gather(block):
        assert os.getpid() != here
        return block

    rows = da.from_array(X, chunks=(300, -1)).map_blocks(refuse_to_gather, meta=X[:0])
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        undisturbed = clone(model).fit(rows, da.from_array(y, chunks=500))
        assert_same_model(undisturbed, X, y)
        assert_array_equal(undisturbed.predict(rows).compute(), undisturbed.predict(X))

        answer, passes, lost = DaskSource.answer, iter(range(1000)), []

        def lose_a_worker(source, requests):
            if next(passes) == 4:
                (block,) = distributed.futures_of(source.blocks[0])
                lost.append(client.who_has([block])[block.key][0])
                # The process ends without warning, and takes the blocks that it holds with it.
                client.run(os._exit, 1, workers=lost, on_error="ignore")
            return answer(source, requests)

        monkeypatch.setattr(DaskSource, "answer", lose_a_worker)
        model.fit(rows, y)
        assert lost[0] not in client.nthreads()
    assert_array_equal(model.dual_coef_, undisturbed.dual_coef_)


@pytest.mark.parametrize("layout", ["columns", "unknown heights", "sparse", "many blocks"])
def test_any_blocks_give_the_local_fit(layout):
    X, y = classes(600, k=2)
    weights = np.arange(600) % 3
    rows = da.from_array(X, chunks={"columns": (250, 3), "many blocks": (55, 8)}.get(layout, 200))
    if layout == "unknown heights":
        kept = (np.arange(600) >= 200) & (X[:, 0] > -1)  # The first block is left empty.
        rows, X, y, weights = rows[da.from_array(kept, 200)], X[kept], y[kept], weights[kept]
    elif layout == "sparse":
        rows = rows.map_blocks(sp.csc_matrix)
    model = NystroemSVC(n_components=20, cache_size=STREAMED).fit(rows, y, da.from_array(weights))
    assert_same_model(model, X, y, weights)
    assert_array_equal(model.predict(rows).compute(), model.predict(X))


def test_regressor_equals_the_local_one():
    X, y = make_friedman1(600, random_state=0)
    assert_same_model(
        NystroemSVR(n_components=20, cache_size=STREAMED).fit(da.from_array(X, 300), y), X, y
    )


def test_bad_blocks_are_named():
    X, y = classes(100)
    X[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        NystroemSVC().fit(da.from_array(X, 30), y)
    with pytest.raises(ValueError, match="X has 100 and y has 99"):
        NystroemSVC().fit(da.from_array(X, 30), y[1:])
    with pytest.raises(ValueError, match="2D"):
        NystroemSVC().fit(da.from_array(X[:, 0]), y)


ESTIMATORS = [
    fastsvm.GridSearchCV(fastsvm.SVC(), {"C": [1, 10]}, cv=2),
    fastsvm.SVC(probability=True),
    fastsvm.NuSVC(kernel="linear"),
    fastsvm.SVR(kernel=np.inner),
    fastsvm.NuSVR(),
    fastsvm.OneClassSVM(),
    fastsvm.SVDD(),
    fastsvm.LinearSVC(),
    fastsvm.LinearSVR(),
    NystroemSVC(n_components=10),
    NystroemSVR(n_components=10),
    KMeans(3),
]
METHODS = "predict decision_function predict_proba predict_log_proba score_samples transform"


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_prediction_is_lazy_and_equal(estimator):
    X, y = classes(90)
    computed = []
    rows = da.from_array(X, (40, 5)).map_blocks(lambda b: computed.append(1) or b, meta=X[:0])
    with pytest.raises(NotFittedError):
        clone(estimator).predict(rows)
    model = clone(estimator).fit(
        X, np.array(["a", "bb", "c"])[y] if "SVC" in repr(estimator) else y
    )
    with pytest.raises(ValueError, match=r"features|shapes"):
        model.predict(rows[:, 1:])
    methods = [getattr(model, name) for name in METHODS.split() if hasattr(model, name)]
    results = [(method(rows), method(X)) for method in methods]
    assert not computed
    model.fit(X[::-1], y)  # Results that are still to be computed belong to the earlier fit.
    for lazy, expected in results:
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert lazy.chunks[0] == (40, 40, 10)
        compare = assert_allclose if expected.dtype.kind == "f" else assert_array_equal
        compare(lazy.compute(), expected)


@pytest.mark.parametrize(
    "model",
    [fastsvm.SVC(), fastsvm.SVR(), fastsvm.LinearSVC(), NystroemSVR(n_components=20), KMeans(3)],
)
def test_score_takes_blocks_of_unknown_size(model):
    X, y = classes(200)
    kept = X[:, 0] > 0
    rows, labels, weights = (
        da.from_array(a, chunks=50)[da.from_array(kept, chunks=50)] for a in (X, y, y + 1.0)
    )
    model = clone(model).fit(X, y)
    assert_allclose(model.score(rows, y[kept]), model.score(X[kept], y[kept]))
    assert_allclose(model.score(rows, labels, weights), model.score(X[kept], y[kept], y[kept] + 1))
