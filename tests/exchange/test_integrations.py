"""Libraries that build scikit-learn's SVMs themselves. They come with the `integrations` extra."""

import logging

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from wrapped import scaled


@pytest.fixture(autouse=True)
def unpatch_afterwards(caplog):
    caplog.set_level(logging.DEBUG, "fastsvm")
    yield
    fastsvm.unpatch_sklearn()


def test_pyod_imported_before_the_patch(blobs, caplog):
    detector = pytest.importorskip("pyod.models.ocsvm").OCSVM
    expected = detector(nu=0.2, tol=1e-7).fit(blobs[0]).decision_scores_
    fastsvm.patch_sklearn()
    assert_allclose(detector(nu=0.2, tol=1e-7).fit(blobs[0]).decision_scores_, expected, atol=1e-5)
    assert "OneClassSVM.fit ran in fastsvm" in caplog.text


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_nilearn_still_tunes_C(caplog):
    decoding, nibabel = pytest.importorskip("nilearn.decoding"), pytest.importorskip("nibabel")
    y = np.arange(30) % 2
    voxels = np.random.default_rng(0).normal(size=(3, 3, 3, 30)) + y
    image, mask = (nibabel.Nifti1Image(a, np.eye(4)) for a in (voxels, np.ones((3, 3, 3), "i1")))
    fastsvm.patch_sklearn()
    decoder = decoding.Decoder("svc_l1", mask=mask, cv=2, screening_percentile=100).fit(image, y)
    assert "C" in next(iter(decoder.cv_params_.values()))
    assert caplog.text.count("LinearSVC.fit ran in fastsvm") > 2


@pytest.mark.parametrize("is_patched_first", [False, True])
def test_mlflow_records_and_saves_a_patched_model(
    is_patched_first, blobs, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    mlflow = pytest.importorskip("mlflow")
    X, y, _ = blobs
    if is_patched_first:
        fastsvm.patch_sklearn()
    mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
    try:
        fastsvm.patch_sklearn()
        for kind in (sklearn.svm.SVR, sklearn.svm.LinearSVR):
            kind(C=3).fit(X, y)
            assert mlflow.last_active_run().data.params["C"] == "3"
            assert f" {kind.__name__}.fit ran in fastsvm" in caplog.text
    finally:
        mlflow.sklearn.autolog(disable=True)
    model = scaled(sklearn.svm.SVC()).fit(X, y)
    mlflow.sklearn.save_model(model, tmp_path / "saved", pip_requirements=[])
    expected = model.predict(X)
    fastsvm.unpatch_sklearn()
    assert_array_equal(mlflow.sklearn.load_model(str(tmp_path / "saved")).predict(X), expected)
