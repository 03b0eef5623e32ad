"""Several labels for each row, and probabilities, in LinearSVC and NystroemSVC."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.exceptions import NotFittedError
from sklearn.multiclass import OneVsRestClassifier

import fastsvm
from fastsvm import LinearSVC, NystroemSVC

STORED, STREAMED = (NystroemSVC(n_components=20, cache_size=size) for size in (200, 0.02))
each_kind = pytest.mark.parametrize("model", [LinearSVC(), STORED, STREAMED], ids=repr)


def variant(model, **parameters):
    return clone(model).set_params(**parameters)


def labelled(n_labels=4):
    X, Y = make_multilabel_classification(200, 12, n_classes=n_labels, random_state=0)
    return X / 3, Y


def classes(k, n_rows=600):
    return make_classification(n_rows, 8, n_informative=5, n_classes=k, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(),
        LinearSVC(loss="hinge", class_weight="balanced"),
        LinearSVC(penalty="l1", class_weight={1: 3}),
        LinearSVC(multi_class="crammer_singer", fit_intercept=False),
        STREAMED,
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_labels", [2, 5])
@pytest.mark.filterwarnings("ignore:Label")
def test_labels_equal_one_vs_rest(model, n_labels):
    X, Y = labelled(n_labels)
    Y[:, 3:] = [0, 1][: max(n_labels - 3, 0)]
    model = variant(model, tol=1e-10, probability=True, random_state=3)
    ours, theirs = clone(model).fit(X, Y), OneVsRestClassifier(model).fit(X, Y)
    assert_array_equal(ours.classes_, theirs.classes_)
    for method in "decision_function", "predict_proba", "predict":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)
    assert ours.score(X, Y) == theirs.score(X, Y)


def test_labels_swept_together_on_text_equal_one_vs_rest():
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.random((200, 3000)) < 0.02) / 8
    Y = np.column_stack([X @ rng.normal(size=(3000, 9)) > 0.5, np.zeros(200)])
    scores = LinearSVC(tol=1e-9).fit(X, Y).decision_function(X)
    expected = OneVsRestClassifier(LinearSVC(tol=1e-9)).fit(X, Y[:, :9]).decision_function(X)
    assert_allclose(scores, np.column_stack([expected, np.zeros(200)]), atol=1e-4)


@pytest.mark.parametrize("store", [sp.csr_array, np.bool_, np.float32, np.ndarray.tolist])
def test_indicators_may_be_stored_in_any_way(store):
    X, Y = labelled()
    assert_array_equal(LinearSVC().fit(X, store(Y)).coef_, LinearSVC().fit(X, Y).coef_)


def test_other_matrices_are_refused_and_classes_can_follow_labels():
    X, Y = labelled()
    model = LinearSVC(warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="only 0 and 1"):
        model.fit(X, 2 * Y)
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(X, Y[1:])
    assert model.fit(X, Y.argmax(axis=1)).predict(X).shape == (len(X),)


@each_kind
@pytest.mark.parametrize("k", [2, 4])
def test_probabilities_are_close_to_scikit_learns_calibration(model, k):
    X, y = classes(k, 1500)
    ours = variant(model, probability=True).fit(X, y)
    theirs = CalibratedClassifierCV(model, ensemble=False).fit(X, y)
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.01
    assert_allclose(ours.predict_proba(X).sum(axis=1), 1)
    assert_array_equal(ours.decision_function(X), clone(model).fit(X, y).decision_function(X))


@pytest.mark.parametrize("C", [1e-6, 1.0])
def test_a_model_that_has_learnt_noise_by_heart_is_not_confident(C):
    X, y = np.random.default_rng(0).normal(size=(200, 1000)), np.arange(200) % 2
    model = LinearSVC(C=C, probability=True).fit(X, y)
    assert model.score(X, y) > 0.95
    assert np.abs(model.predict_proba(X) - 0.5).mean() < 0.15


def test_counts_as_weights_give_the_probabilities_behind_them():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (4000, 2)) * 1.0
    y = rng.random(4000) < expit(X.sum(axis=1) - 4)
    rows, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    model = LinearSVC(probability=True).fit(rows[:, :2], rows[:, 2], sample_weight=counts)
    assert_allclose(model.predict_proba(X)[:, 1], expit(X.sum(axis=1) - 4), atol=0.04)


@each_kind
@pytest.mark.parametrize("k", [2, 3, 4])
def test_a_class_without_weight_has_no_probability(model, k):
    X, y = classes(k)
    probabilities = variant(model, probability=True).fit(X, y, y != 1).predict_proba(1e3 * X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert not probabilities[:, 1].any()


@each_kind
def test_probabilities_need_a_fit_that_asked_for_them(model):
    X, y = classes(2)
    model = variant(model, probability=True).fit(X, y).set_params(probability=False).fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


@each_kind
@pytest.mark.parametrize("data", [labelled(2), classes(2), classes(3)], ids="abc")
def test_stored_models_keep_their_labels_and_probabilities(model, data, tmp_path):
    X, y = data
    model = variant(model, probability=True).fit(X, y)
    fastsvm.save(model, tmp_path / "model")
    for restored in pickle.loads(pickle.dumps(model)), fastsvm.load(tmp_path / "model"):
        assert_array_equal(restored.predict(X), model.predict(X))
        assert_allclose(restored.predict_proba(X), model.predict_proba(X))
