"""Rounding must not put a row in the wrong cluster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsvm.cluster import KMeans


def distances(X, centres):
    return np.linalg.norm(X[:, None].astype(float) - centres, axis=2)


@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 99999), (np.float64, 1e10)])
@pytest.mark.parametrize("n_features", [4, 70])
@pytest.mark.parametrize("n_far", [1, 200])
def test_far_rows_do_not_blur_the_labels(dtype, far, n_features, n_far):
    X = np.random.default_rng(0).normal(size=(400, n_features))
    X[:n_far] += far
    X = X.astype(dtype)
    model = KMeans(5, init=X[[0, 1, -1, -2, -3]], tol=0).fit(X)
    true = distances(X, model.cluster_centers_)
    assert_array_equal(model.predict(X), true.argmin(axis=1))
    # The stored centres are rounded to the type of X.
    slack = np.spacing(dtype(far)) * n_features**0.5
    assert_allclose(true[np.arange(400), model.labels_], true.min(axis=1), atol=slack)
    if n_far == 1:
        assert_allclose(model.transform(X[1:]), true[1:], rtol=1e-5)
