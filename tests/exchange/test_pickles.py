"""Models pickled by each released version still open and predict what they did.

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


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_stored_models_give_their_recorded_answers(version):
    records = pickle.loads((RECORDS / f"{version}.pickle").read_bytes())
    assert len({type(model) for model, _, _ in records}) >= 8
    for model, X, recorded in records:
        repr(model)  # It needs every parameter.
        for method, values in answers(model, X).items():
            assert_allclose(values, recorded[method], atol=1e-10, err_msg=f"{model}.{method}")


def record():
    X, y = np.random.default_rng(0).random((12, 3)), np.arange(12) % 3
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
    ]
    records = [(model.fit(X, y), X, answers(model, X)) for model, X, y in cases]
    with open(RECORDS / f"{fastsvm.__version__}.pickle", "xb") as file:
        pickle.dump(records, file, protocol=4)


if __name__ == "__main__":
    record()
