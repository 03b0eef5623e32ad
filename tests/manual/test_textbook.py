import doctest
import sys
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

import fastsvm.textbook
from fastsvm import SVC
from fastsvm.textbook import platt_smo, simplified_smo

both = pytest.mark.parametrize("solver", [simplified_smo, platt_smo])


def problem(seed, kernel="rbf", n=40):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    y = np.where(X[:, 0] + rng.normal(0, 0.5, n) > 0.2, "yes", "no")
    X[:3], y[:3] = X[3], ["yes", "no", "yes"]  # Equal rows, some with opposite labels.
    return pairwise_kernels(X, metric=kernel), y


@both
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("seed", "C"), [(0, 1e-3), (1, 0.1), (2, 1), (3, 5)])
def test_reaches_the_engines_optimum(solver, kernel, seed, C):
    K, y = problem(seed, kernel)
    *_, last = solver(K, y, C, tol=1e-5, random_state=seed)
    engine = SVC(kernel="precomputed", C=C, tol=1e-8).fit(K, y)
    assert last.kkt_violation <= 1e-5
    assert last.objective == pytest.approx(engine.objective_[0], rel=1e-6)
    assert_allclose(K @ last.dual_coef + last.intercept, engine.decision_function(K), atol=1e-3)


@both
def test_each_step_moves_one_pair_uphill_and_brackets_the_optimum(solver):
    K, y = problem(0)
    optimum = SVC(kernel="precomputed", C=2, tol=1e-8).fit(K, y).objective_[0]
    steps = list(solver(K, y, 2))
    assert len(steps) > 20
    for before, after in pairwise(steps):
        assert set(np.flatnonzero(before.alpha != after.alpha)) == {after.i, after.j}
        assert 0 <= after.alpha.min() <= after.alpha.max() <= 2
        assert abs(after.dual_coef.sum()) < 1e-10
        assert before.objective - 1e-12 <= after.objective <= optimum + 1e-6
        assert after.objective + after.dual_gap >= optimum - 1e-6


def test_platts_second_choice_has_the_largest_error_gap():
    K, y = problem(1)
    sign = np.where(y == "yes", 1, -1)
    followed = []
    for before, after in pairwise(platt_smo(K, y, 5)):
        errors = K @ before.dual_coef - sign
        gaps = np.abs(errors - errors[after.i])
        free = (before.alpha > 0) & (before.alpha < 5)
        followed.append(np.isclose(gaps[after.j], gaps[free].max(initial=0)))
    assert np.mean(followed) > 0.8  # The others are the fall-backs.


@both
def test_can_be_stopped_and_repeats_by_seed(solver):
    K, y = problem(0)
    first, again, other = (
        [(step.i, step.j) for step in islice(solver(K, y, random_state=seed), 30)]
        for seed in (0, 0, 1)
    )
    assert first == again != other


@both
def test_a_tolerance_below_rounding_ends_with_a_warning(solver):
    with pytest.warns(ConvergenceWarning, match="stalled"):
        list(solver(*problem(0, n=12), 10, tol=1e-300))


@both
@pytest.mark.parametrize(
    ("K", "y", "options", "message"),
    [
        (np.ones((3, 2)), [0, 1, 1], {}, r"X @ X\.T"),
        ([[1, 2], [3, 4]], [0, 1], {}, "symmetric"),
        (np.eye(3), [0, 1, 2], {}, "two classes"),
        (np.eye(3), [0, 1], {}, "inconsistent"),
        (np.full((2, 2), np.nan), [0, 1], {}, "NaN"),
        (np.eye(2), [0, 1], {"C": np.inf}, "C=inf"),
        (np.eye(2), [0, 1], {"tol": 0}, "tol=0"),
    ],
)
def test_bad_input_is_named(solver, K, y, options, message):
    with pytest.raises(ValueError, match=message):
        next(solver(K, y, **options))


def test_the_ladder_judges_every_rung(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path(__file__).parents[2])])
    from bench import ladder

    monkeypatch.setattr(ladder, "REPEAT_SECONDS", 1e-9)
    arguments = ["--dataset", "clusters", "--sizes", "60"]
    assert ladder.main(arguments) == 0
    assert capsys.readouterr().out.count("| right") == 4

    def cut_short(*problem):
        return islice(platt_smo(*problem), 20)

    monkeypatch.setitem(ladder.RUNGS, "short", lambda split: ladder._textbook(cut_short, split))
    assert ladder.main(arguments) == 1
    assert capsys.readouterr().out.count("WRONG") == 1


def test_the_docstrings_examples_run():
    assert doctest.testmod(fastsvm.textbook) == (0, 4)
