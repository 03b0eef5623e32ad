"""Exact fits whose products run on a real Dask cluster of processes."""

import os
import time

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from fastsvm import SVC
from fastsvm._estimators import placement
from judge import assert_optimal
from problems import MACHINES, make, problem_for

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from fastsvm._kernels import cluster  # noqa: E402

# With this cache a block has 256 rows, and the whole of K does not fit.
CACHE = 1


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local) as client,
    ):
        yield client


@pytest.fixture
def sent(client, monkeypatch):
    """Treats small data as large, and lists the functions that are sent to the workers."""
    monkeypatch.setattr(placement, "FEWEST_ROWS", 500)
    monkeypatch.setattr(cluster, "LATENT_FROM", 300)
    run, names = cluster.ClusterRows.run, []

    def record(rows, function, *arguments):
        names.append(function.__name__)
        return run(rows, function, *arguments)

    monkeypatch.setattr(cluster.ClusterRows, "run", record)
    return names


def before_product(monkeypatch, number, action):
    ask, numbers = cluster.ClusterChannel._ask, iter(range(10**6))

    def act(channel, *arguments):
        if next(numbers) == number:
            action(channel.cluster)
        return ask(channel, *arguments)

    monkeypatch.setattr(cluster.ClusterChannel, "_ask", act)


def assert_freed(client, seconds=30):
    def list_tasks(dask_worker):
        return [repr(task) for task in dask_worker.state.tasks.values()]

    end = time.monotonic() + seconds
    while any((left := client.run(list_tasks)).values()):
        assert time.monotonic() < end, left
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("name", "kernel"),
    list(zip(MACHINES, ["poly", "rbf", "laplacian", "rbf", "chi2", "poly"], strict=True)),
)
def test_every_machine_is_optimal(name, kernel, sent):
    X, y = problem_for(name, 800, 5)
    X, weights = np.abs(X), np.random.default_rng(2).choice([0, 0.3, 1, 4], size=len(y))
    model = make(name, kernel=kernel, nu=0.3, coef0=0.5, cache_size=CACHE, tol=0.01)
    model.fit(da.from_array(X, (170, -1)), da.from_array(y, 300), da.from_array(weights))
    assert "_answer" in sent
    assert_optimal(model, X, y, weights)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert (model.shape_fit_, model.n_features_in_) == (X.shape, 5)


@pytest.mark.parametrize("layout", ["sparse", "unknown heights", "columns of integers"])
def test_any_blocks_and_several_classes(layout, sent):
    X, y = problem_for("SVC", 900, 100, k=3, density=0.1 if layout == "sparse" else 1)
    rows = da.from_array(X, (200, -1))
    if layout == "sparse":
        rows = rows.map_blocks(sp.csc_matrix)
    elif layout == "unknown heights":
        kept = np.arange(900) >= 210  # The first block is left empty.
        rows, X, y = rows[da.from_array(kept, 200)], X[kept], y[kept]
    else:
        rows = da.from_array(X := (10 * X).astype(int), (400, 60))
    model = SVC(cache_size=CACHE, tol=0.01).fit(rows, y)
    assert "_answer" in sent
    assert sp.issparse(model.support_vectors_) == (layout == "sparse")
    assert_optimal(model, X, y)


def test_long_rows_are_rounded_on_the_workers(sent):
    X, y = problem_for("SVC", 1200, 64)
    assert_optimal(SVC(cache_size=CACHE, tol=0.01).fit(da.from_array(X, (600, -1)), y), X, y)
    assert "_coarseness" in sent


def test_a_wide_block_is_in_the_order_asked(client, sent):
    X, _ = problem_for("SVC", 600)
    monitor, kernel = cluster.Monitor(), cluster.Kernel("rbf", 0.3)
    rows = cluster.ClusterRows(da.from_array(X, (70, -1)), np.asarray, client, monitor)
    rows.survey()
    index = np.random.default_rng(0).permutation(600)
    block = rows.matrix(kernel).evaluator(False, 1, monitor).block(index[:3], index)
    distances = np.square(X[index[:3], None] - X[index]).sum(axis=2)
    np.testing.assert_allclose(block, np.exp(-0.3 * distances), rtol=1e-12)
    sizes = client.nbytes([part.key for part in rows.parts], summary=False)
    assert len(sizes) == 2
    assert X.nbytes <= sum(sizes.values()) < 1.1 * X.nbytes
    rows.close()


def test_round_trips_are_few_and_the_client_never_holds_x(client, sent, monkeypatch):
    """At one sixteenth of the scale of 320,000 rows, of which a fifth are support vectors."""
    X, y = problem_for("SVC", 20_000, 4)
    X[y == 1, 1] += 1
    monkeypatch.setattr(cluster, "LATENT_FROM", 1024)
    ask, sizes = cluster.ClusterRows.take, []
    monkeypatch.setattr(cluster.ClusterRows, "take", lambda *a: sizes.append(len(a[1])) or ask(*a))
    model = SVC().fit(da.from_array(X, (5000, -1)), y)
    assert len(sent) < 300
    assert max(sizes) <= len(model.support_) + 1024
    assert model.objective_ == pytest.approx(SVC().fit(X, y).objective_, rel=1e-5)


@pytest.mark.parametrize(("n", "kernel"), [(400, "rbf"), (600, "linear")])
def test_small_data_and_linear_kernels_are_fitted_here(n, kernel, sent):
    X, y = problem_for("SVC", n)
    model = SVC(kernel=kernel).fit(da.from_array(X, (150, 3)), y)
    assert set(sent) <= {"_survey"}
    assert_array_equal(model.dual_coef_, SVC(kernel=kernel).fit(X, y).dual_coef_)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-1, "needs X >= 0")])
def test_a_bad_block_is_an_error(value, message, client, sent):
    X, y = problem_for("SVC", 600)
    X = np.abs(X)
    X[-1, 0] = value
    with pytest.raises(ValueError, match=message):
        SVC(kernel="chi2").fit(da.from_array(X, (200, -1)), y)
    assert_freed(client)


def test_a_large_request_goes_to_the_rows_on_a_slow_network(client, sent, monkeypatch):
    X, y = problem_for("SVC", 1200, 1)
    places, usual = [], client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.bandwidth)

    def set_bandwidth(rate, dask_scheduler):
        dask_scheduler.bandwidth = rate

    def ask_where(rows):
        client.run_on_scheduler(set_bandwidth, 1e3)
        request = cluster.Request(np.ones((100_000, 1)), None, False)
        where = rows.ask(lambda *_: distributed.get_worker().address, np.arange(len(X)), request)
        places.extend(where[0])
        raise KeyboardInterrupt

    before_product(monkeypatch, 0, ask_where)
    with pytest.raises(KeyboardInterrupt):
        SVC(cache_size=CACHE).fit(da.from_array(X, (300, -1)), y)
    client.run_on_scheduler(set_bandwidth, usual)
    assert len(set(places)) == 2


def test_ctrl_c_frees_the_workers(client, sent, monkeypatch):
    X, y = problem_for("SVC", 200_000, 1)

    def count_running(dask_worker):
        return sum(isinstance(task.key, tuple) for task in dask_worker.state.executing)

    def press_once_all_are_busy(_):
        if all(client.run(count_running).values()):
            raise KeyboardInterrupt

    def interrupt(rows):
        """During a product that would take minutes."""
        rows.monitor, many = cluster.Monitor(press_once_all_are_busy), np.ones((1_000_000, 1))
        rows.ask(cluster._answer, np.arange(len(X)), cluster.Request(many, many[:, 0], False))

    before_product(monkeypatch, 0, interrupt)
    model = SVC()
    with pytest.raises(KeyboardInterrupt) as caught:  # It keeps the traceback, as a notebook does.
        model.fit(da.from_array(X, (50_000, -1)), y)
    assert_freed(client)
    assert caught.traceback
    assert not hasattr(model, "support_")


def test_a_lost_worker_costs_only_time(client, sent, monkeypatch):
    X, y = problem_for("SVC", 1200)
    lost = []

    def kill(rows):
        lost.append(client.who_has(rows.parts)[rows.parts[0].key][0])
        client.run(os._exit, 1, workers=lost, on_error="ignore")

    before_product(monkeypatch, 1, kill)
    model = SVC(cache_size=CACHE).fit(da.from_array(X, (300, -1)), y)
    assert lost[0] not in client.nthreads()
    assert_optimal(model, X, y)
