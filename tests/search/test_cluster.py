"""The search on a real Dask cluster of processes."""

import os

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm import SVC, GridSearchCV

X, y = make_classification(300, 70, n_informative=9, n_classes=3, random_state=0)
GRID = {"C": [0.5, 5, 50], "gamma": [0.001, 0.003, "scale"]}


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.amm.stop()  # It may drop a copy of the data that an idle worker then fetches again.
        yield client


def make_scoring(last_words=None):
    """Defined here, so that workers get it by value and need not import this file."""
    home = os.getpid()

    def scoring(model, X, y):
        if last_words and os.getpid() != home and model.gamma == 0.003:
            try:
                os.close(os.open(last_words, os.O_CREAT | os.O_EXCL))
            except FileExistsError:
                pass
            else:
                os._exit(1)
        return {"values": np.sin(model.decision_function(X)).mean(), "pid": os.getpid()}

    return scoring


def fit(estimator, grid, scoring, data=X, **options):
    search = GridSearchCV(estimator, grid, cv=3, scoring=scoring, refit=False, **options)
    table = search.fit(data, y).cv_results_
    return {
        name: np.array([table[f"split{k}_test_{name}"] for k in range(3)])
        for name in ("values", "pid")
    }


def test_the_cluster_gives_the_local_result_and_gets_the_data_once(client, tmp_path):
    log = tmp_path / "arrivals"

    def arrive(kind, rows):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return kind(rows)

    class Parcel(list):
        def __reduce__(self):
            return arrive, (type(self), list(self))

    local = fit(SVC(), GRID, make_scoring())
    with joblib.parallel_config(backend="dask"):
        remote = fit(SVC(), GRID, make_scoring(), Parcel(X))
    assert_array_equal(remote["values"], local["values"])
    workers = sorted(client.run(os.getpid).values())
    assert set(remote["pid"].ravel()) <= set(workers)
    assert sorted(pid for pid in map(int, log.read_text().split()) if pid != os.getpid()) == workers


def test_pipelines_errors_and_nesting_on_the_cluster(client):
    pipeline = make_pipeline(StandardScaler(), SVC())
    search = GridSearchCV(pipeline, {f"svc__{name}": GRID[name] for name in GRID}, cv=2)
    local, nested = search.fit(X, y).cv_results_, cross_val_score(search, X, y, cv=3)
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(
            search.fit(X, y).cv_results_["mean_test_score"], local["mean_test_score"]
        )
        assert_array_equal(cross_val_score(search, X, y, cv=3, n_jobs=-1), nested)
        with pytest.raises(ValueError, match="'C' parameter"):
            GridSearchCV(SVC(), {"C": [1, -1]}, error_score="raise").fit(X, y)


@pytest.mark.parametrize("n_workers", [2, 1])
def test_losing_a_worker_midway_changes_nothing(client, tmp_path, n_workers):
    """With one worker, the data is lost too."""
    client.wait_for_workers(2)
    client.cluster.scale(n_workers)
    client.cluster.sync(client.cluster._correct_state)
    scoring = make_scoring(str(tmp_path / "died"))
    local = fit(SVC(), GRID, scoring)
    with joblib.parallel_config(backend="dask"):
        remote = fit(SVC(), GRID, scoring)
    assert (tmp_path / "died").exists()
    assert_array_equal(remote["values"], local["values"])


def test_other_libraries_estimators_run_through_joblib():
    pipeline = make_pipeline(StandardScaler(), SVC())
    grid = {"svc": [SVC(), RidgeClassifier()]}
    with joblib.parallel_config(backend="threading"):
        found = fit(pipeline, grid, make_scoring(), n_jobs=2)
    assert_array_equal(found["values"], fit(pipeline, grid, make_scoring())["values"])


def test_stacks_of_folds_give_the_local_bits(client):
    def values():
        return fastsvm.cross_val_predict(SVC(), X, y, cv=40, method="decision_function")

    with joblib.parallel_config(backend="dask"):
        remote = values()
    assert_array_equal(remote, values())


def test_dask_sees_the_size_of_the_data(client, monkeypatch):
    scatter, sizes = client.scatter, []

    def weigh(*arguments, **options):
        [future] = scatter(*arguments, **options)
        sizes.extend(client.nbytes([future.key], summary=False).values())
        return [future]

    monkeypatch.setattr(client, "scatter", weigh)
    with joblib.parallel_config(backend="dask"):
        GridSearchCV(SVC(), {"C": [1, 2]}, cv=2).fit(X, y)
    assert X.nbytes < max(sizes) < 1.2 * X.nbytes
