"""pandas input, which skips most of scikit-learn's checks, acts as it would with them."""

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm

every_estimator = pytest.mark.parametrize("name", ["SVC", "SVR", "LinearSVC", "LinearSVR"])
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 9, (60, 3)) * 1.0
X[:, 2] %= 2
y = (X[:, 0] + RANDOM.normal(size=60) > 4) * 1


def frame(*dtypes):
    return pd.DataFrame(X, columns=list("abc")).astype(dict(zip("abc", dtypes, strict=False)))


def values(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@every_estimator
@pytest.mark.parametrize(
    "dtypes", ["ddd", "fff", "dl?", "eB?", ("Int64", "Float64", "boolean"), (object, "d", "d")]
)
def test_columns_of_any_type_give_the_model_of_the_array(name, dtypes):
    rows, kind = frame(*dtypes), getattr(fastsvm, name)
    before, model = rows.copy(), kind().fit(rows, pd.Series(y, index=np.arange(60)[::-1]))
    assert_allclose(values(model, rows), values(kind().fit(X, y), X), atol=1e-9)
    assert model.feature_names_in_.tolist() == list("abc") and model.n_features_in_ == 3
    assert rows.equals(before)


@every_estimator
def test_feature_names_are_checked(name):
    model = getattr(fastsvm, name)().fit(frame(), y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame()[list("bac")])
    with pytest.raises(ValueError, match="missing:\n- c"):
        model.predict(frame()[list("ab")])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    with pytest.raises(TypeError, match="string names"):
        model.fit(frame().set_axis(["a", 1, "c"], axis=1), y)
    assert not hasattr(model.fit(pd.DataFrame(X), y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(frame())
    with pytest.raises(ValueError, match="has 2 features"):
        model.predict(pd.DataFrame(X[:, :2]))


@every_estimator
def test_missing_values_and_a_lone_series_are_refused(name):
    model, holed = getattr(fastsvm, name)().fit(frame(), y), frame().replace(3.0, np.nan)
    with pytest.raises(ValueError, match="X contains NaN"):
        model.predict(holed)
    with pytest.raises(ValueError, match="X contains NaN"):
        model.fit(holed, y)
    with pytest.raises(ValueError, match="y contains NaN"):
        model.fit(frame(), pd.Series(y).replace(1, np.nan))
    with pytest.raises(ValueError, match="2-dimensional"):
        model.fit(frame()["a"], y)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["spam", "Ham"], dtype=object)[y],
        *(pd.Series(np.array(["spam", "Ham"])[y], dtype=t) for t in (object, "string", "category")),
        *(pd.Series(y).astype(t) for t in ("?", "b", "f", "Int64", "category")),
        pd.Series(y * 10**17 + 1),
    ],
)
def test_labels_come_back_as_from_scikit_learn(labels):
    ours, theirs = (each.SVC().fit(X, labels) for each in (fastsvm, sklearn.svm))
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_words_in_another_library_s_array():
    words = pytest.importorskip("dask.array").from_array(np.array(["a", "b"], object)[y], chunks=25)
    assert fastsvm.LinearSVC().fit(X, words).classes_.tolist() == ["a", "b"]


def test_a_missing_or_a_single_word_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        fastsvm.SVC().fit(X, pd.Series(["a", "b", np.nan] * 20))
    with pytest.raises(ValueError, match="got 1 class"):
        fastsvm.SVC().fit(X, pd.Series(["a"] * 60))
