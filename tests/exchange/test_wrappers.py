import io
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, compose, ensemble, model_selection, multiclass, multioutput
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import fastsvm
from fastsvm import SVC, SVR, LinearSVC
from fastsvm._files.archive import read_archive, write_archive
from fastsvm.io import FormatError
from wrapped import METHODS, WRAPPED, fitted, scaled


@pytest.fixture
def skops():
    return pytest.importorskip("skops.io")


def saved(model):
    fastsvm.save(model, stream := io.BytesIO())
    return stream


def assert_same(first, second, X, error=0):
    for method in METHODS:
        assert hasattr(first, method) == hasattr(second, method)
        if hasattr(first, method):
            assert_allclose(getattr(first, method)(X), getattr(second, method)(X), 0, error)


@pytest.mark.parametrize("name", WRAPPED)
def test_a_loaded_wrapper_predicts_and_refits_as_the_saved_one(name, blobs, skops):
    model, (X, y, _) = fitted(name, blobs), blobs
    loaded = fastsvm.load(saved(model))
    assert type(loaded) is type(model)
    assert_same(loaded, model, X)
    assert_same(clone(loaded).fit(X[:80], y[:80] + 2), model, X)


@pytest.mark.parametrize("name", WRAPPED)
def test_conversion_goes_through_wrappers(name, blobs):
    model = fitted(name, blobs)
    theirs = fastsvm.to_sklearn(model)
    assert b"fastsvm" not in pickle.dumps(theirs) and b"fastsvm" in pickle.dumps(model)
    assert_same(theirs, model, blobs[0], 1e-9)
    ours = fastsvm.from_sklearn(theirs)
    assert b"sklearn.svm" not in pickle.dumps(ours)
    assert_same(ours, model, blobs[0], 1e-9)


def test_data_frames_and_the_other_usual_wrappers_are_stored(blobs, skops):
    X = pd.DataFrame(blobs[0], columns=list("abcde")).assign(kind=["x", "y", "z"] * 40)
    y, members = (blobs[1] > 0) * 1, [("a", SVC()), ("b", LinearSVC())]
    columns = compose.make_column_transformer(
        (StandardScaler(), compose.make_column_selector(dtype_include="number")),
        (OneHotEncoder(), ["kind"]),
    )
    grid = {"estimator": [SVC(), fastsvm.NystroemSVC(n_components=5)]}
    for final in (
        ensemble.StackingClassifier(members, cv=2),
        ensemble.BaggingClassifier(SVC(), 2),
        model_selection.TunedThresholdClassifierCV(SVC(), cv=2, thresholds=3),
        fastsvm.GridSearchCV(multiclass.OneVsOneClassifier(SVC()), grid, cv=2),
        multioutput.MultiOutputRegressor(SVR()),
    ):
        targets = np.c_[y, y] if isinstance(final, multioutput.MultiOutputRegressor) else y
        model = make_pipeline(columns, final).fit(X, targets)
        assert_same(fastsvm.load(saved(model)), model, X)


def doubled(X):
    return 2 * X


def test_an_unknown_type_is_refused_by_name_until_it_is_trusted(blobs, skops):
    model = make_pipeline(FunctionTransformer(doubled), SVC()).fit(*blobs[:2])
    with pytest.raises(FormatError, match=r"holds .*test_wrappers.doubled"):
        fastsvm.load(saved(model))
    assert_same(fastsvm.load(saved(model), trusted=[doubled]), model, blobs[0])
    with pytest.raises(ValueError, match=r"cannot be saved.*lambda"):
        saved(make_pipeline(FunctionTransformer(lambda X: X), SVC()).fit(*blobs[:2]))


def test_a_wrapper_gets_its_kernel_function_back(blobs, skops):
    model = scaled(multiclass.OneVsRestClassifier(SVC(kernel=np.inner))).fit(*blobs[:2])
    assert_same(fastsvm.load(saved(model), kernel=np.inner), model, blobs[0])
    with pytest.raises(FormatError, match="pass kernel="):
        fastsvm.load(saved(model))


def test_a_wrapper_does_not_get_round_the_checks(blobs, skops):
    model = fitted("pipeline", blobs)
    contents = read_archive(saved(model))
    [part] = contents["parts"]
    broken = part | {"fitted": part["fitted"] | {"_n_support": np.array([9, 9, 9, 10**6])}}
    for change, cause in [
        ({"parts": [broken]}, "does not add up"),
        ({"parts": []}, "places"),
        ({"wrapper": skops.dumps(model)}, "holds fastsvm.SVC"),
        ({"wrapper": skops.dumps(scipy.stats.norm())}, "holds scipy.stats"),
        ({"wrapper": skops.dumps(1, compression=zipfile.ZIP_DEFLATED)}, "compressed"),
        ({"wrapper": b"text"}, "damaged"),
    ]:
        if "wrapper" in change:
            change["wrapper"] = np.frombuffer(change["wrapper"], np.uint8)
        write_archive(stream := io.BytesIO(), contents | change)
        with pytest.raises(FormatError, match=cause):
            fastsvm.load(stream)


def test_without_skops_the_error_names_the_extra(blobs, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(ImportError, match=r"fastsvm\[skops\]"):
        saved(fitted("pipeline", blobs))


def test_a_pipeline_is_compared_after_its_transformers(blobs):
    X, y = blobs[0] * [1, 1, 1, 1, 99], blobs[1]
    model = scaled(SVC())
    expected = fastsvm.compare_with_sklearn(SVC(), StandardScaler().fit_transform(X), y)
    assert_array_equal(fastsvm.compare_with_sklearn(model, X, y).objective, expected.objective)
    assert not hasattr(model[0], "mean_")
