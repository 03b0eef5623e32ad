"""Dual coordinate descent alone, with no Newton step to hide a fault."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastsvm import LinearSVC
from fastsvm._linear import damping, descent, drift, l2
from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Problem
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.threads import Monitor


def posed(name, X, C=1.0):
    labels = np.random.default_rng(1).integers(5, size=X.shape[0])
    if name == "crammer_singer":
        loss, target = loops.SimplexLoss(), np.eye(5)[labels]
    else:
        epsilon = 0.3 * (name == "insensitive")
        loss = loops.BoxLoss(one_sided="hinge" in name, squared="squared" in name, epsilon=epsilon)
        target = np.where(labels < 2, 1.0, -1.0)[:, None]
    return Problem.posed(
        loops.DesignMatrix(X, 1.0, Monitor()), loss, target, np.full(X.shape[0], C)
    )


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


EVERY_LOSS = ["hinge", "squared_hinge", "absolute", "insensitive", "crammer_singer"]


def with_repeats(n_rows):
    """Some rows come twice, as when a text is posted to two groups."""
    X = words(n_rows) * 5
    X = sp.hstack([X, 3 * sp.eye_array(n_rows)], format="csr")
    return X[np.append(np.arange(n_rows), np.arange(12))]


@pytest.mark.parametrize("name", EVERY_LOSS)
@pytest.mark.parametrize("container", [sp.csr_array, lambda X: X[:, :400].toarray().astype("f")])
def test_a_leap_stays_feasible_and_raises_the_dual(name, container):
    problem = posed(name, container(with_repeats(150)), C=30.0)
    terms, weights = problem.terms(), np.zeros((problem.target.shape[1], problem.rows.width))
    held = damping.Damping(problem, weights)
    leaps, gains = drift.Drift(problem, held), []

    def dual():
        return problem.loss.dual_sum(terms) - (problem.dual_weights(terms) ** 2).sum() / 2

    for count in range(1, 6):
        problem.loss.sweep(held.steps, terms, np.arange(162), weights, np.inf)
        before = dual()
        if (alpha := leaps.leap(terms, weights, 1e3 * count)) is not None:
            assert_allclose(problem.loss.feasible(problem.target, alpha), alpha, atol=1e-13)
            problem.accept(terms, alpha, weights)
            gains.append(dual() - before)
    assert len(gains) == 4 and min(gains) > 0


@pytest.mark.parametrize("name", EVERY_LOSS)
def test_repeated_rows_with_other_targets_do_not_hold_descent_up(name, monkeypatch):
    def n_iter():
        problem, tracker = posed(name, with_repeats(400), 1e3), Tracker(1e-4, 400, Monitor(), None)
        descent.descend(problem, problem.terms(), tracker, patience=1e9, seed=0)
        return tracker.n_iter if tracker.converged else np.inf

    with_leaps = n_iter()
    monkeypatch.setattr(drift, "_OVERHEAD", np.inf)
    assert with_leaps < min(n_iter() / 2, 100)


def test_a_squared_loss_near_a_hard_margin_is_left_to_descent(monkeypatch):
    monkeypatch.setattr("fastsvm._linear.l2.Newton", None)
    X = with_repeats(1500)
    model = LinearSVC(C=1000).fit(X, np.random.default_rng(0).integers(2, size=X.shape[0]))
    assert model.dual_gap_ < 1e-5 * model.objective_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 7, 31, 32])
def test_scores_of_narrow_rows(dtype, width):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(40, width)).astype(dtype), rng.normal(size=(1, width + 1))
    for n in (1, 4, 11):
        index = rng.integers(40, size=n)
        scores = loops.DesignMatrix(X, 2.0, Monitor()).multiply(index, weights)
        assert_allclose(scores, X[index] @ weights[:, :-1].T + 2 * weights[0, -1], atol=1e-13)


def test_a_variable_that_is_already_optimal_does_not_stop_the_others():
    with np.errstate(all="ignore"):
        point, gain = drift._ascend_in_box(
            np.eye(3), np.array([0, 2, 0.5]), -np.ones(3), np.ones(3)
        )
    assert_allclose([*point, gain], [0, 1, 0.5, 1.625])


def test_only_few_alphas_among_many_rows_suggest_a_hard_margin():
    problem = posed("squared_hinge", np.random.default_rng(0).normal(size=(800, 99)), C=10.0)
    taller = posed("squared_hinge", np.tile(problem.rows.matrix, (5, 1)), C=10.0)
    assert l2._interpolating_mu(problem, 700) == 0
    assert l2._interpolating_mu(problem, 250) > 0 and l2._interpolating_mu(taller, 700) > 0
