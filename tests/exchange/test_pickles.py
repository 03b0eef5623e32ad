"""Models stored by each released version still open and predict what they did.

To record a new version, run this file as a script. Never rewrite an old record.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastsvm

RECORDS = Path(__file__).parent / "stored"
METHODS = ("predict", "decision_function", "predict_proba", "score_samples")


def answers(model, X):
    return {method: getattr(model, method)(X) for method in METHODS if hasattr(model, method)}


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "0.3.0"])
def test_stored_models_give_their_recorded_answers(version):
    records = pickle.loads((RECORDS / f"{version}.pickle").read_bytes())
    assert len({type(model) for model, _, _ in records}) >= 8
    for model, X, recorded in records:
        repr(model)  # It needs every parameter.
        for method, values in answers(model, X).items():
            assert_allclose(values, recorded[method], atol=1e-10, err_msg=f"{model}.{method}")


@pytest.mark.parametrize("version", ["0.3.0"])
def test_saved_files_give_the_same_answers(version):
    records = pickle.loads((RECORDS / f"{version}.pickle").read_bytes())
    paths = list((RECORDS / version).glob("*.fastsvm"))
    assert len(paths) >= 16
    for path in paths:
        _, X, recorded = records[int(path.stem)]
        found = answers(fastsvm.load(path), X)
        assert found.keys() == recorded.keys()
        for method, values in found.items():
            assert_allclose(values, recorded[method], atol=1e-10, err_msg=f"{path.name}: {method}")


def record():
    X, y = np.random.default_rng(0).random((12, 3)), np.arange(12) % 3
    labels = np.column_stack([y > 0, np.arange(12) % 2]).astype(int)
    cases = [
        (fastsvm.SVC(probability=True), X, y),
        (fastsvm.SVC(kernel="linear"), sp.csr_matrix(X), y),
        (fastsvm.NuSVC(kernel="precomputed"), X @ X.T + np.eye(12), y % 2),
        (fastsvm.SVR(kernel="poly"), X, X[:, :2]),
        (fastsvm.NuSVR(kernel="chi2"), X, y),
        (fastsvm.OneClassSVM(), X, None),
        (fastsvm.SVDD(kernel="linear"), X, None),
        (fastsvm.LinearSVC(), X, y),
        (fastsvm.LinearSVR(), X, y),
        (fastsvm.NystroemSVC(n_components=4), X, y),
        (fastsvm.NystroemSVR(n_components=4), X, y),
        (fastsvm.cluster.KMeans(2), X, None),
        (fastsvm.GridSearchCV(fastsvm.SVC(), {"C": [1, 10]}, cv=2), X, y),
        (fastsvm.RandomizedSearchCV(fastsvm.SVR(), {"C": [1, 10]}, n_iter=2, cv=2), X, y),
        (fastsvm.SVC(probability=True), X, labels),
        (fastsvm.LinearSVC(probability=True), X, labels),
        (fastsvm.NystroemSVC(n_components=4), X, labels),
        (fastsvm.SVC(), (X * 16).astype(np.uint8), y),  # Its support vectors are kept in float32.
        (fastsvm.SVR(), X.astype(np.float32), y),
        (fastsvm.LinearSVC(probability=True), X, y),
        (fastsvm.NystroemSVC(n_components=4, probability=True), X, y),
    ]
    records = [(model.fit(X, y), X, answers(model, X)) for model, X, y in cases]
    with open(RECORDS / f"{fastsvm.__version__}.pickle", "xb") as file:
        pickle.dump(records, file, protocol=4)
    (folder := RECORDS / fastsvm.__version__).mkdir()
    for index, (model, _, _) in enumerate(records):
        if not hasattr(model, "best_estimator_"):  # A search needs skops, which a test may lack.
            fastsvm.save(model, folder / f"{index}.fastsvm")


if __name__ == "__main__":
    record()
