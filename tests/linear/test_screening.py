"""Screening alone: which rows it sets aside, and what it hands back."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastsvm._linear import screening
from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Problem
from fastsvm._runtime.threads import Monitor

N_ROWS = 400


@pytest.fixture
def screen(monkeypatch):
    """The hinge loss on one column, with scores from -1 to 3 and so a kink in their middle."""
    monkeypatch.setattr(screening, "_FREE_CYCLES", 0)
    rows = loops.DesignMatrix(np.linspace(-1, 3, N_ROWS)[:, None], 0.0, Monitor())
    loss = loops.BoxLoss(one_sided=True, squared=False)
    problem = Problem.posed(rows, loss, np.ones((N_ROWS, 1)), np.ones(N_ROWS))
    terms = problem.terms()
    problem.score(terms, np.array([[1.0, 0.0]]))
    terms.centre[:] = 0.5
    problem.set_best_alphas(terms, mu=0.1)
    return screening.Screen(problem, terms)


def narrow_to(screen, band):
    screen.band = band
    return screen.narrow(step_work=0)


def test_every_row_stays_until_a_step_has_been_seen(screen):
    assert screen.narrow(step_work=0) is screen.everything
    assert not screen.reset()


def test_the_rows_near_the_kink_stay(screen):
    distances = np.abs(screen.everything.residual[:, 0])
    for band in 0.8, 0.2:
        assert_array_equal(narrow_to(screen, band).index, np.flatnonzero(distances <= band))


def test_work_on_the_kept_rows_comes_back_and_the_others_keep_their_alphas(screen):
    expected = screen.everything.alpha.copy()
    for band, value in (0.8, 0.25), (0.2, 0.75):
        kept = narrow_to(screen, band)
        expected[kept.index[::2]] = kept.alpha[::2] = value
    assert screen.reset()
    assert_array_equal(screen.everything.alpha, expected)
    assert screen.active is screen.everything


def test_rows_set_aside_keep_their_alphas_under_any_smoothing(screen):
    aside = np.setdiff1d(np.arange(N_ROWS), narrow_to(screen, 0.2).index)
    before = screen.everything.alpha[aside]
    screen.reset()
    for mu in 1e-3, 1e3:
        screen.problem.set_best_alphas(screen.everything, mu)
        assert_array_equal(screen.everything.alpha[aside], before)


def test_the_choice_goes_stale_once_scores_may_have_crossed_the_band(screen):
    narrow_to(screen, 0.2)
    screen.record(np.array([[1e-3, 0.0]]), step=1.0)
    assert not screen.stale
    screen.record(np.array([[0.2, 0.0]]), step=1.0)
    assert screen.stale


def test_the_kept_rows_keep_their_centres(screen):
    for band in 0.8, 0.2:
        assert_array_equal(narrow_to(screen, band).centre, 0.5)
