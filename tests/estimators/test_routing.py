"""Metadata routing as scikit-learn 1.10 does it."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import fastsvm
from problems import MACHINES, blobs, make

X, y = blobs()
weights = np.random.default_rng(0).choice([0.1, 1, 5], len(y))
MODELS = [*map(make, [*MACHINES, "LinearSVC", "LinearSVR"]), fastsvm.NystroemSVC(n_components=9)]


@pytest.fixture
def routing():
    if "enable_metadata_auto_requests" not in sklearn.get_config():
        pytest.skip("needs scikit-learn 1.10")
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("model", [*MODELS, fastsvm.cluster.KMeans(3, random_state=0)])
def test_a_pipeline_passes_weights_unasked(routing, model):
    routed = make_pipeline(clone(model)).fit(X, y, sample_weight=weights)
    assert_array_equal(routed.predict(X), clone(model).fit(X, y, sample_weight=weights).predict(X))


@pytest.mark.parametrize("library", [model_selection, fastsvm])
@pytest.mark.parametrize("scoring", [None, ["accuracy", "f1"]])
def test_a_search_weights_fits_and_scores_unasked(routing, library, scoring):
    search = library.GridSearchCV(fastsvm.SVC(), {"C": [1]}, cv=2, scoring=scoring, refit=False)
    table = search.fit(X, y, sample_weight=weights).cv_results_
    train, test = next(model_selection.StratifiedKFold(2).split(X, y))
    model = fastsvm.SVC().fit(X[train], y[train], weights[train])
    found = table["split0_test_accuracy" if scoring else "split0_test_score"]
    assert_allclose(found, model.score(X[test], y[test], weights[test]))


@pytest.mark.parametrize("name", ["SVC", "LinearSVC", "NystroemSVC"])
def test_callbacks_get_weights_and_validation_rows(routing, name):
    from sklearn.callback import ScoringMonitor

    monitor, held_out = ScoringMonitor(scoring_train="accuracy", scoring_val="accuracy"), X + 0.5
    model = make(name, n_components=9).set_callbacks(monitor)
    model.fit(X, y, sample_weight=weights, X_val=held_out, y_val=y)
    log = monitor.get_logs()
    assert model.score(X, y, weights) in [entry.get("accuracy") for entry in log.train_scores]
    assert model.score(held_out, y) in [entry.get("accuracy") for entry in log.val_scores]


@pytest.mark.parametrize("name", ["SVC", "OneClassSVM"])
@pytest.mark.parametrize("is_routed", [False, True])
def test_an_argument_that_nothing_takes_is_refused(name, is_routed):
    with (
        sklearn.config_context(enable_metadata_routing=is_routed),
        pytest.raises(TypeError, match="sample_weights"),
    ):
        make(name).fit(X, y, sample_weights=weights)
