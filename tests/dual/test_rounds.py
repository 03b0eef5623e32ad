"""Problems large enough for threads to share every part of a round."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.metrics.pairwise import rbf_kernel

from fastsvm._dual.budget import Budget
from problems import make, problem_for


@pytest.mark.parametrize(
    ("name", "n", "d", "parameters"),
    [
        ("SVC", 15_000, 4, {}),  # The search for violators has several chunks.
        ("NuSVR", 11_000, 3, {"C": 5, "nu": 0.2}),  # It has four ends, and momentum has many rows.
        ("SVC", 4000, 400, {"C": 3, "cache_size": 12}),  # Shrinking shortens a full cache.
    ],
)
def test_threads_change_no_bits_and_the_products_stay_true(name, n, d, parameters):
    X, y = problem_for(name, n, d)
    X[:, 4:] /= 20
    gamma = 0.25
    one, *others = (make(name, gamma=gamma, n_jobs=j, **parameters).fit(X, y) for j in (1, 2, 5))
    for other in others:
        assert_array_equal(other.dual_coef_, one.dual_coef_)
        assert_array_equal(other.intercept_, one.intercept_)

    free = one.support_[np.abs(one.dual_coef_[0]) < one.C]
    values = rbf_kernel(X[free], X[one.support_], gamma=gamma) @ one.dual_coef_[0] + one.intercept_
    distances = np.abs(values - y[free]) if name == "NuSVR" else np.abs(values)
    assert_allclose(distances, np.median(distances), atol=one.tol, rtol=0)


def test_bold_shrinking_in_a_long_fit_reaches_the_optimum_with_less_work(monkeypatch):
    X, y = make_friedman1(13_000, noise=0.5, random_state=0)
    spent, spend = [], Budget.spend
    monkeypatch.setattr(Budget, "spend", lambda own, work: (spent.append(work), spend(own, work)))
    plain = make("SVR", C=30, epsilon=0.5, cache_size=20, shrinking=False).fit(X, y)
    without = sum(spent)
    model = make("SVR", C=30, epsilon=0.5, cache_size=20).fit(X, y)
    assert_allclose(model.objective_, plain.objective_, rtol=1e-4)
    misses = np.abs(model.predict(X) - y) - model.epsilon
    assert np.delete(misses, model.support_).max() <= model.tol
    assert misses[model.support_].min() >= -model.tol
    assert sum(spent) - without < 0.75 * without
