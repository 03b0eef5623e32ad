"""What the search shares must change no answer, and must stay within its limits."""

import signal
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from fastsvm import SVC, SVR, GridSearchCV, LinearSVC, NuSVC
from fastsvm._kernels import distances
from fastsvm._search import kernel_paths, sharing, tables

X, y = make_classification(120, 200, n_informative=20, n_classes=3, random_state=0)
X = np.maximum(X, 0)
GRID = {"C": [3, 30], "gamma": ["scale", 0.002, 0.004]}
fingerprint = make_scorer(
    lambda y, values: np.sin(values).mean(), response_method="decision_function"
)


def scores(search):
    return np.array([search.cv_results_[f"split{k}_test_score"] for k in range(search.n_splits_)])


def record_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "chi2", "poly", "sigmoid"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("transformed", [False, True])
def test_a_table_gives_each_kernel(monkeypatch, kernel, container, transformed):
    built = record_calls(monkeypatch, tables, "Table")
    read = record_calls(monkeypatch, distances, "StoredMatrix")
    model, grid = SVC(kernel=kernel, tol=1e-9), GRID | {"gamma": ["scale", 1e-3, 2e-3, 3e-3]}
    if transformed:
        model, grid = make_pipeline(MaxAbsScaler(), model), {f"svc__{k}": grid[k] for k in grid}
    cv = model_selection.ShuffleSplit(2, test_size=0.2, random_state=0)
    ours, theirs = (
        search(model, grid, cv=cv, scoring=fingerprint, refit=False).fit(container(X), y)
        for search in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert (len(built), len(read)) == (2 if transformed else 1, 8)
    assert_allclose(scores(ours), scores(theirs), atol=1e-7)


def test_a_far_off_row_does_not_cost_the_others_their_digits():
    far = X.copy()
    far[0] += 1e9
    options = {"cv": 3, "scoring": fingerprint, "refit": False}
    grid = {"C": [3, 30], "gamma": [1e-3, 2e-3, 3e-3]}
    ours = GridSearchCV(SVC(tol=1e-9), grid, **options).fit(far, y)
    theirs = model_selection.GridSearchCV(SVC(tol=1e-9), grid, **options).fit(far, y)
    assert_allclose(scores(ours), scores(theirs), atol=1e-6)


def test_a_path_cut_into_pieces_gives_the_same_scores(monkeypatch):
    search = GridSearchCV(SVC(tol=1e-9), GRID, cv=2, scoring=fingerprint)
    whole = scores(search.fit(X, y))
    monkeypatch.setattr(sharing, "_TASK_BYTES", 1)
    assert_allclose(scores(search.fit(X, y)), whole, atol=1e-7)


@pytest.mark.parametrize(
    ("scoring", "needed"), [(None, False), ("f1_macro", False), ("roc_auc_ovr", True)]
)
def test_probabilities_are_fitted_only_for_a_scorer_that_uses_them(monkeypatch, scoring, needed):
    calls = record_calls(monkeypatch, kernel_paths, "fit")
    search = GridSearchCV(SVC(probability=True), GRID, cv=2, scoring=scoring, error_score="raise")
    assert search.fit(X, y).predict_proba(X).shape == (120, 3)
    assert [task.folds is not None for _, task, *_ in calls] == 6 * [needed]


@pytest.mark.parametrize(
    ("model", "grid", "n_rows"),
    [
        (SVC(), GRID, 500),
        (SVC(probability=True, random_state=np.random.RandomState(0)), {"C": [1, 9]}, 300),
        (NuSVC(), {"nu": [0.2, 0.4], "gamma": [0.01]}, 500),
        (SVR(gamma=0.002), {"C": [0.1, 1, 10]}, 1500),
        (LinearSVC(), {"C": [0.1, 1]}, 300),
    ],
)
def test_thread_count_changes_no_bits(model, grid, n_rows):
    X, y = make_classification(n_rows, 70, n_informative=9, n_classes=3, random_state=0)
    scoring = "neg_log_loss" if hasattr(model, "predict_proba") else fingerprint
    scoring = "r2" if isinstance(model, SVR) else scoring
    cv = model_selection.ShuffleSplit(2, random_state=0)
    first, *others = (
        scores(GridSearchCV(model, grid, cv=cv, scoring=scoring, n_jobs=n, refit=False).fit(X, y))
        for n in (1, 2, 4)
    )
    for other in others:
        assert_array_equal(other, first)


def test_memory_keeps_to_the_budget():
    X, y = make_classification(2000, 64, class_sep=3, random_state=0)

    def peak(working_memory):
        search = GridSearchCV(SVC(cache_size=2), {"gamma": [1e-3, 2e-3]}, cv=4, n_jobs=1)
        tracemalloc.start()
        try:
            with sklearn.config_context(working_memory=working_memory):
                search.fit(X, y)
            return tracemalloc.get_traced_memory()[1] / 2**20
        finally:
            tracemalloc.stop()

    table = 8 * len(X) ** 2 / 2**20
    assert peak(8) < 8 + 2 + 6 < table < peak(64) < 64


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_the_search_and_its_threads(n_jobs):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60_000, 8)), rng.integers(2, size=60_000)  # Hours of work.
    search = GridSearchCV(SVC(), {"C": [1e3, 1e4], "gamma": [0.1, 0.2]}, n_jobs=n_jobs)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)
    assert not hasattr(search, "cv_results_")
    assert not any(thread.name.startswith("fastsvm") for thread in threading.enumerate())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_balanced_classes_at_a_small_C_score_as_a_refit_would(n_classes):
    X, y = make_classification(151, n_informative=4, n_classes=n_classes, random_state=0)
    X, y = X[(y > 0) | (np.arange(151) < 90)], y[(y > 0) | (np.arange(151) < 90)]
    model, grid = SVC(class_weight="balanced", tol=1e-9), {"C": [0.01, 0.03, 0.1, 10]}
    ours, theirs = (
        search(model, grid, scoring=fingerprint).fit(X, y)
        for search in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert_allclose(scores(ours), scores(theirs), atol=1e-6)
