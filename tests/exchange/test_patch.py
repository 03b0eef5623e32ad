import gc
import logging
import os
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import DataConversionWarning, NotFittedError

import fastsvm
from fastsvm._exchange import patch

pytestmark = pytest.mark.filterwarnings("ignore:.*probability:FutureWarning")
NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]
METHODS = ("predict", "decision_function", "predict_proba", "predict_log_proba", "score_samples")


@pytest.fixture(autouse=True)
def patched(caplog):
    caplog.set_level(logging.DEBUG, "fastsvm")
    fastsvm.patch_sklearn()
    yield
    fastsvm.unpatch_sklearn()


def answers(model, X):
    return {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}


def assert_predicts_as_sklearn(model, X):
    found = answers(model, X)
    with patch.unpatched():
        for name, expected in answers(pickle.loads(pickle.dumps(model)), X).items():
            assert (found[name].dtype, found[name].shape) == (expected.dtype, expected.shape)
            assert_allclose(found[name], expected, atol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sp.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("name", NAMES)
def test_a_patched_model_has_our_fit_and_nothing_of_ours(name, convert, blobs, caplog):
    X, y, weights = convert(blobs[0]), blobs[1], np.arange(120) % 3
    options = {"probability": True, "random_state": 0} if name == "SVC" else {}
    model = getattr(svm, name)(**options).fit(X, y, sample_weight=weights)
    ours = getattr(fastsvm, name)(**options)
    if name.startswith("Linear"):
        model.set_params(random_state=1).fit(X, y, sample_weight=weights)
        ours.set_params(random_state=1)
    assert_array_equal(model.intercept_, ours.fit(X, y, weights).intercept_)
    assert_predicts_as_sklearn(model, X)
    assert f"{name} predicts in fastsvm" in caplog.text and "in scikit-learn" not in caplog.text
    assert b"fastsvm" not in pickle.dumps(model)
    with patch.unpatched():
        theirs = sklearn.clone(model).set_params(tol=9).fit(X, y)
    assert vars(theirs).keys() - vars(model).keys() <= {"_num_iter"}
    assert model.get_params() == theirs.get_params() | {"tol": model.tol}


def test_a_column_of_targets_warns_as_it_did(blobs, caplog):
    with pytest.warns(DataConversionWarning):
        assert svm.SVR().fit(blobs[0], blobs[2][:, None]).predict(blobs[0]).shape == (120,)
    assert "SVR.fit ran in fastsvm" in caplog.text


def test_a_changed_model_predicts_as_it_now_is(blobs):
    X, y, _ = blobs
    model, linear = svm.SVC(kernel="poly").fit(X, y), svm.LinearSVC().fit(X, y)
    for change in (
        lambda: model.set_params(degree=2),
        lambda: model.set_params(decision_function_shape="ovo"),
        lambda: model._intercept_.__iadd__(1),
        lambda: model.dual_coef_.__imul__(3),
        lambda: setattr(model, "support_vectors_", model.support_vectors_ + 1),
        lambda: model.support_vectors_.__imul__(2),
        lambda: model.fit(X[:50], y[:50]),
        lambda: linear.coef_.__imul__(-1),
        lambda: linear.intercept_.__iadd__([1, 0, 0, 0]),
        lambda: linear.sparsify(),
    ):
        model.predict(X), linear.predict(X)
        change()
        assert_predicts_as_sklearn(model, X)
        assert_predicts_as_sklearn(linear, X)
    model.fit(np.tile(X, 20), y).predict(np.ones((1, 100)))
    with pytest.raises(ValueError, match="read-only"):
        model.support_vectors_[0] = 0


def test_the_twin_is_made_once_and_goes_with_its_model(blobs, caplog):
    model = svm.SVR().fit(*blobs[:2])
    for _ in range(3):
        model.predict(blobs[0][:1])
    assert caplog.text.count("predicts in fastsvm") == 1
    twin = weakref.ref(patch._twins[model].estimator)
    del model
    gc.collect()
    assert twin() is None


class Renamed(svm.SVC):
    def __init__(self, cost=1.0):
        super().__init__(C=cost)
        self.cost = cost


class Doubled(svm.SVC):
    def _compute_kernel(self, X):
        return 2 * X


class Cautious(svm.LinearSVC):
    def decision_function(self, X):
        return super().decision_function(X) - [0, 0, 0, 9]


def test_what_would_differ_is_left_to_scikit_learn(blobs, caplog):
    X, y, _ = blobs
    for model in (Doubled(), Cautious(), svm.NuSVC(class_weight={7: 2})):
        caplog.clear()
        found = model.fit(X, y).decision_function(X), model.predict(X)
        assert ".fit runs in scikit-learn" in caplog.text
        with patch.unpatched():
            assert_allclose(found[0], model.fit(X, y).decision_function(X), atol=1e-10)
            assert_array_equal(found[1], model.predict(X))
    Renamed(cost=3).fit(X, y)
    assert "Renamed.fit ran in fastsvm" in caplog.text


def test_a_kernel_function_gets_the_whole_training_set(blobs, caplog):
    X, y, _ = blobs
    model = svm.SVR(kernel=lambda A, B: np.array(A) @ X.T, tol=1e-9)
    found = model.fit(X.tolist(), y).predict(X[:9])
    assert "SVR.fit ran in fastsvm" in caplog.text and not hasattr(model, "n_features_in_")
    with patch.unpatched():
        assert_allclose(found, model.fit(X.tolist(), y).predict(X[:9]), atol=1e-4)


def test_errors_are_scikit_learns(blobs):
    X, y, _ = blobs
    for call in (
        lambda: svm.SVC(kernel="laplacian").fit(X, y),
        lambda: svm.SVR().fit(X, X),
        lambda: svm.SVC().fit(X, X > 0),
        lambda: svm.NuSVC(nu=1).fit(X[1:], y[1:]),
        lambda: svm.SVC().fit(X, y).predict(sp.csr_matrix(X)),
        lambda: svm.LinearSVC().fit(X, y).predict(X[:, 1:]),
        lambda: svm.SVC().predict(X),
        lambda: svm.SVC().fit(X, y).set_params(probability=True).predict_proba(X),
    ):
        with pytest.raises((ValueError, NotFittedError)) as found:
            call()
        with patch.unpatched(), pytest.raises(type(found.value)) as expected:
            call()
        assert sorted(str(found.value)) == sorted(str(expected.value))  # Some list a set.


@pytest.mark.parametrize("name", NAMES)
def test_a_seeded_program_gets_the_same_numbers_afterwards(name, blobs):
    def next_number():
        np.random.seed(0)  # noqa: NPY002
        getattr(svm, name)(tol=9).fit(*blobs[:2])
        return np.random.rand()  # noqa: NPY002

    found = next_number()
    with patch.unpatched():
        assert found == next_number()


def test_unpatching_restores_every_class():
    owners = [svm._base.BaseLibSVM, svm._base.BaseSVC, *(getattr(svm, name) for name in NAMES)]
    fastsvm.unpatch_sklearn()
    before = [dict(vars(owner)) for owner in owners]
    fastsvm.patch_sklearn()
    fastsvm.patch_sklearn()
    assert before != [dict(vars(owner)) for owner in owners]
    fastsvm.unpatch_sklearn()
    assert before == [dict(vars(owner)) for owner in owners]
    assert hasattr(svm.SVC().fit([[0], [1]], [0, 1]), "_num_iter")


def test_an_untested_release_is_left_alone(monkeypatch):
    fastsvm.unpatch_sklearn()
    monkeypatch.setattr(sklearn, "__version__", "1.99.0")
    with pytest.warns(UserWarning, match="is not patched"):
        fastsvm.patch_sklearn()
    assert hasattr(svm.SVC().fit([[0], [1]], [0, 1]), "_num_iter")


def test_a_comparison_is_with_scikit_learn_itself(blobs, caplog):
    fastsvm.compare_with_sklearn(fastsvm.SVC(), *blobs[:2])
    assert not caplog.text
    assert not hasattr(svm.SVC().fit(*blobs[:2]), "_num_iter")


def test_workers_are_patched_just_while_the_parent_is(blobs):
    def fitted_by_libsvm():
        tasks = [joblib.delayed(svm.SVC().fit)(*blobs[:2])] * 4
        return {hasattr(model, "_num_iter") for model in joblib.Parallel(2)(tasks)}

    assert fitted_by_libsvm() == {False}
    fastsvm.unpatch_sklearn()
    assert fitted_by_libsvm() == {True}


def test_the_command_runs_a_script_as_python_would(tmp_path):
    (tmp_path / "beside.py").write_text("from sklearn.svm import SVC")
    (script := tmp_path / "script.py").write_text(
        "import sys, beside\n"
        "model = beside.SVC().fit([[0], [1]], [0, 1])\n"
        "print(__name__, sys.argv[1:], hasattr(model, '_num_iter'))\n"
        "raise ValueError('its own')"
    )
    done = subprocess.run(
        [sys.executable, "-m", "fastsvm", "run", script, "--help", "a b"],
        env=os.environ | {"PYTHONPATH": str(Path(fastsvm.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (1, "__main__ ['--help', 'a b'] False\n")
    assert 'script.py", line 4' in done.stderr and done.stderr.endswith("ValueError: its own\n")
