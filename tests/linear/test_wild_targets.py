"""A few targets far beyond the others pull on a plain loss as any other outlier does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsvm import LinearSVR, NystroemSVR


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    return X, X[:, 0] - 2 * X[:, 1] + rng.normal(0, 0.3, len(X))


@pytest.mark.parametrize("wild", [1e15, 1e36])
@pytest.mark.parametrize(
    "model",
    [LinearSVR(), NystroemSVR(n_components=40), NystroemSVR(n_components=40, cache_size=0.1)],
    ids=["linear", "stored", "streamed"],
)
def test_a_code_for_missing_values_is_only_an_outlier(model, wild, rows):
    X, y = rows
    y[[3, 4, 5]] = 100, 100, -100
    expected = model.fit(X, y).predict(X)
    y[[3, 4, 5]] = wild, wild, -wild
    assert_allclose(model.fit(X, y).predict(X), expected, atol=0.05)
    assert model.objective_ == pytest.approx(3 * wild)


def test_a_huge_target_that_the_features_explain_is_fitted(rows):
    X, y = rows
    X[3], y[3] = [1e8, 0, 0, 0], 1e8
    model = LinearSVR().fit(X, y)
    assert model.predict(X[3:4]) == pytest.approx(1e8, rel=1e-3)
    assert_allclose(model.coef_, [1, -2, 0, 0], atol=0.05)
