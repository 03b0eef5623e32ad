import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

import fastsvm
from fastsvm import SVC, SVR
from wrapped import WRAPPED, fitted, scaled

# skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
onnxruntime = pytest.importorskip("onnxruntime")
METHODS = {"probabilities": "predict_proba", "scores": "decision_function"}


def outputs(model, X):
    graph = fastsvm.to_onnx(model, X[:1])
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    feed = {name: X[[name]].to_numpy() for name in X} if hasattr(X, "columns") else {"X": X}
    return dict(zip((o.name for o in session.get_outputs()), session.run(None, feed), strict=True))


def assert_exported(model, X, error=1e-9):
    found = outputs(model, X)
    if "variable" in found:
        assert_allclose(found.pop("variable"), model.predict(X).reshape(len(X), -1), 0, error)
    else:
        assert_array_equal(found.pop("label"), model.predict(X))
    assert found.keys() == {key for key, method in METHODS.items() if hasattr(model, method)}
    for key, values in found.items():
        assert_allclose(values, getattr(model, METHODS[key])(X).reshape(len(X), -1), 0, error)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(
    "name", ["SVC", "NuSVR", "OneClassSVM", "SVDD", "NystroemSVC", "NystroemSVR"]
)
def test_kernel_machines(name, kernel, blobs):
    X, y, _ = blobs
    model = getattr(fastsvm, name)(kernel=kernel, gamma=0.1, coef0=0.3).fit(X[:80], y[:80])
    assert_exported(model, X[80:], 1e-6 if "Nystroem" in name else 1e-9)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", WRAPPED)
def test_wrappers(name, binary, blobs):
    assert_exported(fitted(name, blobs, binary), blobs[0][80:].astype(np.float32), 1e-4)


def test_unusual_models(blobs):
    X, y, _ = blobs
    words, labels = np.array(list("abc"))[y % 3], np.c_[y > 0, y == 3, y > 9]
    temperature = [("temperature", y), ("temperature", y > 0)] * hasattr(
        sklearn.calibration, "_TemperatureScaling"
    )
    with pytest.warns(UserWarning, match="present in all"):
        several_labels = OneVsRestClassifier(SVC(probability=True)).fit(X, labels)
    for model in (
        SVC(probability=True, class_weight={3: 0}, break_ties=True).fit(X, y),
        SVC(probability=True).fit(sp.csr_array(X), y > 0),
        fastsvm.NuSVC(decision_function_shape="ovo").fit(X, words),
        SVR().fit(X, X[:, :2]),
        SVR(epsilon=99).fit(X, y),
        fastsvm.LinearSVC(fit_intercept=False).fit(X, words).sparsify(),
        fastsvm.LinearSVR().fit(X, y),
        sklearn.svm.SVC().fit(X, y),
        OneVsRestClassifier(SVC(probability=True)).fit(X, y),
        several_labels,
        SVC(probability=True).fit(X, labels),
        SVC(kernel="linear").fit(X, labels[:, :2]),
        *(
            CalibratedClassifierCV(SVC(), method=method, cv=2).fit(X, t)
            for method, t in temperature
        ),
    ):
        assert_exported(model, X + 0.1)
    assert_exported(SVC(kernel="precomputed").fit(X @ X.T, y), (X + 0.1) @ X.T)
    assert_exported(SVC().fit(X + 1e7, y), X + 1e7, 1e-7)


@pytest.mark.parametrize("name", ["LinearSVC", "NystroemSVC"])
def test_probabilities_and_labels_from_scores(name, blobs):
    X, y, _ = blobs
    model = getattr(fastsvm, name)(probability=True)
    for targets, weights in [(y, y != 3), (y > 0, None), (np.c_[y > 0, y == 3], None)]:
        assert_exported(model.fit(X, targets, weights), np.r_[X, 30 * X], 1e-7)


def test_a_data_frames_columns_are_the_inputs(blobs):
    X = pd.DataFrame(blobs[0].astype(np.float32), columns=list("abcde"))
    assert_exported(SVC().fit(X, blobs[1]), X, 1e-6)
    X["kind"] = pd.Series(["x", "y", "z"] * 40, dtype=object)
    columns = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["kind"]))
    assert_exported(make_pipeline(columns, SVC()).fit(X, blobs[1]), X, 1e-4)


@pytest.mark.parametrize("nu", [0.02, 0.5])
def test_rows_on_a_one_class_boundary_stay_inliers(nu):
    X = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    model = fastsvm.OneClassSVM(nu=nu, tol=1e-6).fit(X)
    assert np.sum(np.abs(model.decision_function(X)) < 1e-5) > 3
    assert_exported(model, X, 1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(12))
def test_rounding_to_float32_leaves_the_boundary_rows_inliers(seed):
    X = np.random.default_rng(seed).normal(size=(40 + 10 * seed, 3)) * 3 + 5
    model, rows = scaled(fastsvm.OneClassSVM(nu=0.2)).fit(X), X.astype(np.float32)
    assert_array_equal(outputs(model, rows)["label"], model.predict(X))
    graph = skl2onnx.to_onnx(fastsvm.to_sklearn(model), rows[:1])
    labels = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})[0]
    assert_array_equal(labels.ravel(), model.predict(X))


def test_what_cannot_be_exported_is_refused_by_name(blobs):
    X, y, _ = blobs
    for model, error, cause in [
        (SVC(kernel="laplacian"), ValueError, "laplacian"),
        (fastsvm.NystroemSVC(kernel=np.inner), ValueError, "a kernel function"),
        (scaled(BaggingClassifier(SVC(), 2)), TypeError, "BaggingClassifier"),
        (TransformedTargetRegressor(SVR(), transformer=PowerTransformer()), ValueError, "Power"),
    ]:
        with pytest.raises(error, match=cause):
            fastsvm.to_onnx(model.fit(X, y), X[:1])
