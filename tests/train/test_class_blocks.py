"""Pairs that share blocks of K reach the optimum that each would alone."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.threads import Monitor
from fastsvm._train import class_blocks, classification
from fastsvm._train.pairs import Pairs
from judge import assert_optimal, kernel_matrix
from problems import blobs, make


@pytest.fixture
def shared(monkeypatch):
    """The matrices that fits have trained on."""
    found = []

    def record(*arguments):
        found.append(class_blocks.shared_by_pairs(*arguments))
        return found[-1]

    monkeypatch.setattr(classification, "shared_by_pairs", record)
    return found


@pytest.mark.parametrize("single", [False, True])
def test_any_part_of_any_pair_is_read_right(single):
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat(range(7), [1, 450, 30, 0, 200, 190, 3]))
    X, weights = random.normal(size=(len(labels), 5)), 1.0 * (random.random(len(labels)) < 0.95)
    source = FormulaMatrix(Kernel("rbf", 0.2), X, balanced=True)
    matrix = class_blocks.ClassBlockMatrix(source, Pairs(labels, 7, weights), single, 2, Monitor())
    assert sorted(np.hstack([matrix.pairs_of_tile(k) for k in range(matrix.n_tiles)])) == [
        *range(21)
    ]
    evaluator, K = matrix.evaluator(single, 1, Monitor()), kernel_matrix("rbf", X, X, 0.2)
    for _ in range(40):
        rows = np.flatnonzero(np.isin(labels, random.choice(7, 2)) * weights)
        by_class = rows[np.argsort(labels[rows], kind="stable")]
        for columns in (by_class, by_class[::3].copy(), random.permutation(rows)):
            assert_allclose(evaluator.block(rows, columns), K[np.ix_(rows, columns)], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "settings", "d", "is_rounded"),
    [
        ("SVC", {}, 120, True),
        ("SVC", {"kernel": "linear", "C": 0.01}, 120, True),
        ("NuSVC", {"nu": 0.3}, 120, True),
        ("SVC", {"C": 1e5, "gamma": 1e-6}, 120, False),
        ("SVC", {"tol": 1e-7}, 120, False),
        ("SVC", {"probability": True}, 8, False),
    ],
)
def test_many_classes_meet_tol_in_float64(shared, name, settings, d, is_rounded):
    X, y = blobs(1200, d, k=24, separation=3)
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 1, 1, 1, 1, 2], size=len(y))
    one, two = (make(name, n_jobs=n, **settings).fit(X, y, weights) for n in (1, 2))
    assert bool(shared[-1][0].stored_error) == is_rounded
    assert_optimal(one, X, y, weights)
    assert_array_equal(one.dual_coef_, two.dual_coef_)


def test_a_pair_that_float32_cannot_solve_is_solved_again(shared):
    X, y = blobs(1200, 120, k=24, separation=9)
    X[y == 23] = X[y == 22] + np.random.default_rng(0).normal(scale=1e-3, size=(50, 120))
    model = fastsvm.SVC(C=1e6).fit(X, y)
    assert shared[-1][0].stored_error
    assert_optimal(model, X, y)


def test_sparse_rows_and_classes_without_weight(shared):
    X, y = blobs(600, 300, k=12, separation=4)
    X, weights = sp.csr_array(X * (np.abs(X) > 1.5)), 1.0 * (y % 5 > 0)
    model = fastsvm.SVC().fit(X, y, weights)
    assert isinstance(shared[-1][0], class_blocks.ClassBlockMatrix)
    assert_optimal(model, X, y, weights)
    assert np.all(model.predict(X) % 5 > 0)
