"""The start that a sample's solution gives to nu-SVC and the novelty detectors."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from fastsvm._dual import trainer
from judge import assert_optimal
from problems import make, problem_for

N = 2000


@pytest.fixture
def starts(monkeypatch):
    found, sampled_start = [], trainer.sampled_start

    def recorded(*arguments):
        found.append(sampled_start(*arguments))
        return found[-1]

    monkeypatch.setattr(trainer, "sampled_start", recorded)
    return found


@pytest.mark.parametrize("name", ["NuSVC", "OneClassSVM", "SVDD"])
def test_most_rows_that_start_at_a_bound_are_support_vectors(name, starts):
    X, y = problem_for(name, N, 3, k=2)
    model = make(name, nu=0.5, gamma=0.1).fit(X, y)
    rows = np.argsort(y, kind="stable") if name == "NuSVC" else np.arange(N)
    [alpha] = starts
    assert np.isin(rows[alpha.any(axis=0)], model.support_).mean() > 0.65  # By chance, a half.


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("nu", [0.01, 0.6])
@pytest.mark.parametrize("name", ["NuSVC", "OneClassSVM", "SVDD"])
def test_optimal_with_uneven_weights_on_any_threads(name, nu, convert, starts):
    X, y = problem_for(name, N, 60, k=2, density=0.3)
    X, weights = (
        convert(X),
        np.random.default_rng(0).choice([0, 1e-3, 1, 30], N, p=[0.1, *3 * [0.3]]),
    )
    one, two = (make(name, nu=nu, n_jobs=j).fit(X, y, weights) for j in (1, 2))
    assert len(starts) == 2
    assert_optimal(one, X, y, weights)
    assert_array_equal(one.decision_function(X), two.decision_function(X))


def test_a_class_that_the_sample_misses():
    X, _ = problem_for("NuSVC", N, 3)
    y = np.arange(N) >= N - 5
    assert_optimal(make("NuSVC", nu=0.002).fit(X, y), X, y)


@pytest.mark.parametrize(("name", "kernel"), [("NuSVR", "rbf"), ("OneClassSVM", "sigmoid")])
def test_others_keep_the_plain_start(name, kernel, starts):
    make(name, kernel=kernel).fit(*problem_for(name, N, 3))
    assert starts == []
