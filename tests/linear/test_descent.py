"""Dual coordinate descent alone, with no Newton step to hide a fault."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastsvm._linear import damping, descent
from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Problem
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.threads import Monitor


def posed(name, X):
    labels = np.random.default_rng(1).integers(5, size=X.shape[0])
    if name == "crammer_singer":
        loss, target = loops.SimplexLoss(), np.eye(5)[labels]
    else:
        loss = loops.BoxLoss(one_sided=name != "absolute", squared=name == "squared_hinge")
        target = np.where(labels < 2, 1.0, -1.0)[:, None]
    return Problem.posed(loops.DesignMatrix(X, 1.0, Monitor()), loss, target, np.ones(X.shape[0]))


def words(n_rows=600):
    """Long-tailed counts, as in text."""
    columns = np.random.default_rng(0).zipf(1.3, (n_rows, 30)).ravel() % 5000
    X = sp.csr_array((np.full(len(columns), 0.2), (np.arange(n_rows).repeat(30), columns)))
    X.sum_duplicates()  # SciPy 1.13.0 leaves them.
    return X


def dual_objective(problem, alpha):
    X = sp.hstack([sp.csr_array(problem.rows.matrix), np.ones((len(alpha), 1))])
    terms = alpha * problem.target - problem.loss.curvature * alpha**2 / 2
    return terms.sum() - ((X.T @ alpha) ** 2).sum() / 2


@pytest.mark.parametrize("name", ["hinge", "squared_hinge", "absolute", "crammer_singer"])
@pytest.mark.parametrize("band", [np.inf, 0.1, 0.01])
def test_every_sweep_raises_the_dual_by_what_it_reports(name, band):
    problem = posed(name, np.random.default_rng(0).normal(size=(200, 10)) / 3)
    terms = problem.terms()
    weights, before = problem.dual_weights(terms), 0.0
    steps = loops.Steps(problem.rows, problem.rows.squared_norms())
    for seed in range(30):
        loops.shuffle(order := np.arange(200), seed)
        gain = problem.loss.sweep(steps, terms, order, weights, band)["gain"]
        after = dual_objective(problem, terms.alpha)
        assert after >= before - 1e-10 and after - before == pytest.approx(gain, abs=1e-9)
        before = after
    assert_allclose(weights, problem.dual_weights(terms), atol=1e-11)


def solve(problem):
    tracker, terms = Tracker(1e-4, 10**5, Monitor(), None), problem.terms()
    assert descent.descend(problem, terms, tracker, patience=1e9, seed=0) is None
    assert_allclose(problem.loss.feasible(problem.target, terms.alpha), terms.alpha, atol=1e-13)
    bound = dual_objective(problem, terms.alpha)
    assert tracker.objective - bound < 1.001e-5 * tracker.objective
    return tracker.n_iter


@pytest.mark.parametrize("name", ["hinge", "absolute", "crammer_singer"])
def test_damping_and_momentum_each_save_sweeps(name, monkeypatch):
    problem = posed(name, words(1500))
    with_both = solve(problem)
    monkeypatch.setattr(damping, "_ROWS_PER_COLUMN", np.inf)
    with_momentum = solve(problem)
    monkeypatch.setattr(descent, "_MOMENTUM_DELAY", np.inf)
    assert with_both < 0.8 * with_momentum and with_momentum < 0.8 * solve(problem)
