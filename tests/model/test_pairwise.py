from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsvm._model.coupling import couple
from fastsvm._model.expansion import outputs
from fastsvm._model.pairs import output_weights


def most_votes(values, ranks):
    pairs = np.array(list(combinations(range(len(ranks)), 2)))
    zero_wins = (ranks[pairs[:, :1]] > ranks[pairs[:, 1:]]) & (values == 0)
    votes = np.where((values > 0) | zero_wins, pairs[:, :1], pairs[:, 1:])
    counts = (votes == np.arange(len(ranks))[:, None, None]).sum(axis=1)
    return (counts * len(ranks) - ranks[:, None]).argmax(axis=0)


@pytest.mark.parametrize("k", [2, 3, 6, 25])
def test_the_tournament_finds_the_class_with_most_votes(k):
    random = np.random.default_rng(0)
    values, ranks = random.normal(size=(k * (k - 1) // 2, 2000)).round(1), random.permutation(k)
    assert_array_equal(outputs.vote_on_values(values, ranks, None, 2), most_votes(values, ranks))


@pytest.mark.parametrize("k", [2, 3, 6])
def test_a_label_is_given_only_if_no_allowed_error_changes_it(k):
    random = np.random.default_rng(0)
    values, ranks = random.normal(size=(k * (k - 1) // 2, 2000)), np.arange(k)
    labels = outputs.vote_on_values(values, ranks, (np.full(len(values), 0.1), np.ones(2000)), 2)
    sure = labels >= 0
    assert 0.4 < sure.mean() < 1
    for _ in range(30):
        disturbed = values + random.choice([-0.0999, 0.0999], size=values.shape)
        assert_array_equal(labels[sure], most_votes(disturbed, ranks)[sure])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_support", [[40], [3, 0, 70], [1100, 5, 9, 33, 2, 64]])
def test_sums_and_votes_read_dual_coef_as_libsvm_lays_it_out(n_support, dtype):
    random, k, n = np.random.default_rng(0), len(n_support), sum(n_support)
    dual_coef = random.normal(size=(k - 1 or 5, n))
    weights = output_weights(dual_coef, np.array(n_support)).toarray()
    wide, columns = random.normal(size=(37, n + 9)).astype(dtype), random.permutation(n + 9)[:n]
    kernel, intercept = np.ascontiguousarray(wide[:, columns]), random.normal(size=weights.shape[1])
    expected = (kernel @ weights).T
    for given, places in ((kernel, None), (wide, columns)):
        model = outputs.Coefficients(dual_coef, n_support, places)
        assert_allclose(model.weigh(given, 2), expected, atol=1e-11)
        if k > 1:
            labels = outputs.vote_on_kernel(model, given, intercept, np.arange(k), None, 2)
            assert_array_equal(labels, most_votes(expected + intercept[:, None], np.arange(k)))
    vectors, centre = random.normal(size=(n, 600)).astype(dtype), random.normal(size=600)
    assert_allclose(
        model.sum_vectors(vectors, centre, 2), weights.T @ (vectors - centre), atol=1e-11
    )
    assert_allclose(model.weigh_sizes(np.arange(n) + 0.0), np.arange(n) @ np.abs(weights))


@pytest.mark.parametrize("k", [2, 3, 30])
def test_coupling_recovers_probabilities_that_agree_with_every_pair(k):
    p = np.random.default_rng(0).dirichlet(np.full(k, 2.0), size=50)
    values = np.array([np.log(p[:, i] / p[:, j]) for i, j in combinations(range(k), 2)])
    assert_allclose(
        couple(values, k, -np.ones(len(values)), np.zeros(len(values)), 2), p, atol=1e-9
    )
