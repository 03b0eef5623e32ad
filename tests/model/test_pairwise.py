from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsvm._model.coupling import couple
from fastsvm._model.pairwise import vote


@pytest.mark.parametrize("k", [2, 3, 6])
def test_a_label_is_given_only_if_no_allowed_error_changes_it(k):
    random = np.random.default_rng(0)
    pairs = np.array(list(combinations(range(k), 2)))
    values = random.normal(size=(len(pairs), 2000))

    def winners(values):
        votes = np.where(values > 0, pairs[:, :1], pairs[:, 1:])
        return (votes == np.arange(k)[:, None, None]).sum(axis=1).argmax(axis=0)

    errors = np.full(len(pairs), 0.1)
    assert_array_equal(vote(values, k, errors, np.zeros(2000)), winners(values))
    labels = vote(values, k, errors, np.ones(2000))
    sure = labels >= 0
    assert 0.4 < sure.mean() < 1
    for _ in range(30):
        disturbed = values + random.choice([-0.0999, 0.0999], size=values.shape)
        assert_array_equal(labels[sure], winners(disturbed)[sure])


@pytest.mark.parametrize("k", [2, 3, 30])
def test_coupling_recovers_probabilities_that_agree_with_every_pair(k):
    p = np.random.default_rng(0).dirichlet(np.full(k, 2.0), size=50)
    values = np.array([np.log(p[:, i] / p[:, j]) for i, j in combinations(range(k), 2)])
    assert_allclose(
        couple(values, k, -np.ones(len(values)), np.zeros(len(values)), 2), p, atol=1e-9
    )
