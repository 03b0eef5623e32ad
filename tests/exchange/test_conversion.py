import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm import from_sklearn, to_sklearn

pytestmark = pytest.mark.filterwarnings("ignore:.*(probability|prob[AB]_):FutureWarning")
NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def assert_same_answers(first, second, X, proba_error=1e-11):
    for method in ("predict", "decision_function", "score_samples", "predict_proba"):
        assert hasattr(first, method) == hasattr(second, method)
        if hasattr(first, method):
            found, expected = getattr(first, method)(X), getattr(second, method)(X)
            if expected.dtype.kind == "f":
                assert_allclose(found, expected, atol=proba_error if "proba" in method else 1e-10)
            else:
                assert_array_equal(found, expected)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed", "sparse"])
@pytest.mark.parametrize("name", [*NAMES, "binary"])
def test_kernel_machines_move_both_ways(name, kernel, blobs):
    X, y = blobs[0] + 0.5, blobs[2] if "SVR" in name else blobs[1]
    name, y = ("SVC", np.where(y > 0, "yes", "no")) if name == "binary" else (name, y)
    train, test = X[:80], X[80:]
    if kernel == "precomputed":
        train, test = train @ train.T, test @ train.T
    elif kernel == "sparse":
        kernel, train, test = "rbf", sp.csr_matrix(blobs[0][:80]), sp.csr_matrix(test)
    options = {"kernel": kernel, "gamma": 0.05, "coef0": 0.1} | (
        {"probability": True, "random_state": 0} if "SVC" in name else {}
    )
    ours = getattr(fastsvm, name)(**options).fit(train, y[:80])
    exported = pickle.loads(pickle.dumps(to_sklearn(ours)))
    assert type(exported) is getattr(sklearn.svm, name)
    assert_same_answers(exported, ours, test, proba_error=6e-3)
    theirs = getattr(sklearn.svm, name)(**options).fit(train, y[:80])
    assert vars(theirs).keys() - vars(exported).keys() <= {"_num_iter"}
    fastsvm.save(from_sklearn(theirs), stream := io.BytesIO())
    for imported in (from_sklearn(theirs), fastsvm.load(stream)):
        assert type(imported) is type(ours)
        assert_same_answers(imported, theirs, test)
        # scikit-learn 1.6 miscounts those of a sparse model without classes.
        counts = theirs.n_support_ if "SVC" in name else [len(theirs.support_)]
        assert_array_equal(imported.n_support_, counts)
    if kernel == "linear":
        assert_allclose(exported.coef_, ours.coef_, atol=1e-8)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_vectors_that_are_stored_in_float32_are_exported_whole(dtype, convert, blobs):
    X = convert((3 * blobs[0]).astype(dtype))
    ours = fastsvm.SVC().fit(X, blobs[1])
    assert_same_answers(to_sklearn(ours), ours, X)
    fastsvm.io.save_libsvm_model(ours, file := io.StringIO())
    assert_same_answers(fastsvm.io.load_libsvm_model(io.StringIO(file.getvalue())), ours, X)


@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_linear_machines_move_both_ways(name, fit_intercept, blobs):
    X, y = pd.DataFrame(blobs[0], columns=list("abcde")), blobs[1]
    for library, convert in [(fastsvm, to_sklearn), (sklearn.svm, from_sklearn)]:
        model = getattr(library, name)(fit_intercept=fit_intercept, max_iter=10**5).fit(X, y)
        converted = convert(model)
        assert_same_answers(converted, model, X)
        assert_array_equal(converted.feature_names_in_, X.columns)
        assert not np.shares_memory(converted.coef_, model.coef_)


def test_unusual_models(blobs):
    X, y, _ = blobs
    changed = fastsvm.SVC(kernel="poly").fit(X, y).set_params(kernel="rbf", degree=9)
    weightless = fastsvm.SVC(class_weight={3: 0}, probability=True).fit(X, y)
    empty = [fastsvm.SVR(epsilon=99).fit(rows, y) for rows in (X, sp.csr_array(X))]
    for model in (changed, weightless, *empty):
        assert_same_answers(to_sklearn(model), model, X, proba_error=0.03)
    by_function = sklearn.svm.SVC(kernel=lambda A, B: A @ B.T).fit(X, y)
    empty = [sklearn.svm.SVR(epsilon=99).fit(rows, y) for rows in (X, sp.csr_matrix(X))]
    for model in (by_function, *empty):
        assert_same_answers(from_sklearn(model), model, X)
    search = fastsvm.GridSearchCV(fastsvm.SVC(), {"C": [1, 9]}, cv=2).fit(X, y)
    assert_same_answers(to_sklearn(search), search, X)


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("case", ["rbf", "sparse", "precomputed", "float32"])
def test_several_labels_become_one_versus_rest(case, n_labels, blobs):
    X, y, _ = blobs
    Y = np.c_[y > 0, y == 3, y > 9][:, :n_labels]  # The third label is never present.
    X = {"sparse": sp.csr_matrix(X), "precomputed": X @ X.T, "float32": np.float32(X)}.get(case, X)
    model = fastsvm.SVC(kernel="precomputed" if case == "precomputed" else "rbf", probability=True)
    converted = to_sklearn(model.fit(X, Y))
    assert b"fastsvm" not in pickle.dumps(converted)
    assert_same_answers(converted, model, X, proba_error=6e-3)
    with pytest.raises(ValueError, match="several labels"):
        fastsvm.io.save_libsvm_model(model, io.StringIO())


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_several_linear_labels_become_one_versus_rest(fit_intercept, blobs):
    X, y, _ = blobs
    model = fastsvm.LinearSVC(fit_intercept=fit_intercept).fit(X, np.c_[y > 0, y == 3])
    assert_same_answers(to_sklearn(model), model, X)
    assert_same_answers(to_sklearn(model.sparsify()), model, X)


def test_what_has_no_counterpart_is_refused_by_name(blobs):
    X, y, _ = blobs
    for convert, model, error, cause in [
        (to_sklearn, fastsvm.SVC(), NotFittedError, "not fitted"),
        (to_sklearn, fastsvm.SVDD().fit(X), TypeError, "SVDD"),
        (to_sklearn, fastsvm.SVC(kernel="laplacian").fit(X, y), ValueError, "laplacian"),
        (to_sklearn, fastsvm.SVR().fit(X, X), ValueError, "several targets"),
        (to_sklearn, fastsvm.LinearSVC(probability=True).fit(X, y), ValueError, "probabilities"),
        (from_sklearn, sklearn.svm.SVR(), NotFittedError, "not fitted"),
        (from_sklearn, StandardScaler(), TypeError, "StandardScaler"),
    ]:
        with pytest.raises(error, match=cause):
            convert(model)


@pytest.mark.parametrize("name", [*NAMES, "LinearSVC", "LinearSVR", "binary", "sparse"])
def test_converted_pipelines_run_in_onnxruntime(name, blobs):
    # skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = blobs[0].astype(np.float32), blobs[1] > 0 if name == "binary" else blobs[1]
    final = getattr(fastsvm, name)() if name[0].isupper() else fastsvm.SVC(probability=True)
    model = make_pipeline(StandardScaler(with_mean=False), final)
    model = final if name == "LinearSVC" else model  # skl2onnx fails on any pipeline of this one.
    model.fit((sp.csr_array if name == "sparse" else np.asarray)(X[:80]), y[:80].astype(int))
    graph = skl2onnx.to_onnx(to_sklearn(model, sparse=False), X[:1])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    outputs = session.run(None, {"X": X[80:]})
    assert_allclose(np.ravel(outputs[0]), model.predict(X[80:]), atol=1e-4)
    if hasattr(model, "predict_proba"):
        found = [[row[label] for label in model.classes_] for row in outputs[1]]
        assert_allclose(found, model.predict_proba(X[80:]), atol=6e-3)


def test_a_model_that_scikit_learn_itself_gets_wrong_is_refused(blobs):
    X, y, _ = blobs
    with pytest.raises(ValueError, match="class of weight zero"):
        fastsvm.from_sklearn(sklearn.svm.SVC().fit(X, y, sample_weight=y != 0))
