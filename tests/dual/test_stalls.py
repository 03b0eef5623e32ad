"""A fit that cannot finish ends after bounded work, says how badly, and beats a constant."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_moons
from sklearn.exceptions import ConvergenceWarning

import fastsvm
from fastsvm._dual import budget
from fastsvm._dual.budget import Budget
from problems import blobs, make

X_RAW, TARGET = (part[:150] for part in load_diabetes(return_X_y=True, scaled=False))


@pytest.fixture
def spent(monkeypatch):
    """The cycles of each period of work, under a thirtieth of the usual budget."""
    periods, spend = [], Budget.spend
    monkeypatch.setattr(budget, "_PATIENCE", 1e8)
    monkeypatch.setattr(
        Budget, "spend", lambda self, work: (periods.append(work), spend(self, work))
    )
    return periods


@pytest.mark.parametrize("seed", range(16))
def test_a_tuners_draw_ends_within_its_budget_and_beats_a_constant(seed, spent):
    random, name = np.random.default_rng(seed), ["SVR", "SVC", "NuSVR", "NuSVC"][seed % 4]
    y = TARGET if name.endswith("SVR") else np.digitize(TARGET, [100, 180][: 1 + seed // 8])
    C, gamma = 2 ** random.uniform([-5, -15], [15, 3])
    settings = {"degree": random.integers(2, 6), "coef0": random.uniform(-1, 1), "nu": 0.4}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = make(name, kernel="poly", C=C, gamma=gamma, **settings).fit(X_RAW, y)
    assert sum(spent) < 3.5e8 * (1 + 2 * (len(np.unique(y)) == 3))
    assert len(caught) == model.fit_status_
    if caught and name.endswith("SVR"):
        assert model.score(X_RAW, y) > 0.2
    elif caught:
        assert model.score(X_RAW, y) > np.bincount(y).max() / len(y)


def test_a_failed_fit_says_so_and_reports_its_own_objective(spent):
    model = fastsvm.SVR(kernel="poly", degree=2, C=2e4, gamma=3, coef0=-0.8)
    with pytest.warns(ConvergenceWarning, match="stalled far from the optimum.*has failed"):
        model.fit(X_RAW, TARGET)
    assert model.objective_ == pytest.approx(2e4 * model.slack(X_RAW, TARGET).sum(), rel=1e-3)
    assert model.score(X_RAW, TARGET) > 0.4


def test_a_harmless_stall_says_so(spent):
    X, y = blobs(60)
    with pytest.warns(ConvergenceWarning, match="stalled near the optimum.*usable"):
        values = fastsvm.SVC(tol=1e-18).fit(X, y).decision_function(X)
    np.testing.assert_allclose(
        values, fastsvm.SVC(tol=1e-9).fit(X, y).decision_function(X), 0, 1e-7
    )


def test_the_folds_of_a_failed_fit_add_little_work_and_give_useful_probabilities(spent):
    X = X_RAW[:, [2, 3, 8]]  # With more columns a cubic overfits, and the folds rightly say so.
    y, model = TARGET > 140, fastsvm.SVC(kernel="poly", gamma=1, coef0=-0.5, probability=True)
    with pytest.warns(ConvergenceWarning, match="far from"):
        chances = model.fit(X, y).predict_proba(X)[:, 1]
    assert sum(spent) < 6e8
    assert chances[y].mean() > chances[~y].mean() + 0.1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_sigmoid_on_repeated_rows_ends(spent):
    random = np.random.default_rng(3)
    X, y = random.normal(size=(20, 3)).repeat(3, axis=0), random.normal(size=60)
    assert fastsvm.NuSVR(kernel="sigmoid", C=1e6, nu=1).fit(X, y).n_iter_ < 2e6
    assert sum(spent) < 3.5e8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["OneClassSVM", "SVDD"])
def test_a_stalled_detector_still_flags_a_share_of_nu(name, spent):
    model = make(name, kernel="poly", gamma=1, degree=4, nu=0.31, tol=1e-30).fit(X_RAW - 100)
    assert model.fit_status_ == 1
    assert np.mean(model.predict(X_RAW - 100) < 0) == pytest.approx(0.31, abs=0.03)


def test_a_margin_too_thin_to_find_costs_little_and_gives_a_good_model(spent):
    X, y = make_moons(2500, noise=0.35, random_state=0)
    with pytest.warns(ConvergenceWarning, match="very small nu"):
        assert fastsvm.NuSVC(nu=0.1).fit(X, y).score(X, y) > 0.87
    assert sum(spent) < 4 * spent[0] + 1e9


def test_a_steady_crawl_is_no_progress_but_a_closing_gap_is():
    def work_allowed(gap_at):
        allowance = Budget(20_000, 20_000, 1.0)
        allowance.spend(1e9)
        while allowance.left > 0:
            allowance.spend(allowance.spent)
            allowance.note(gap_at(allowance.spent), -1e-20 * allowance.spent, 100.0)
        return allowance.spent

    assert work_allowed(lambda spent: 5.0) < 2e11
    assert 1e13 < work_allowed(lambda spent: spent**-1.1) < 2e14


def test_a_linear_kernel_with_a_vast_C_gives_the_least_hinge_loss():
    X, y = blobs(60, 2, separation=1)
    vast, large = (fastsvm.SVC(kernel="linear", C=C).fit(X, y) for C in (1e25, 1e6))
    assert vast.slack(X, y).sum() == pytest.approx(large.slack(X, y).sum(), rel=1e-4)


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_a_hopeless_fit_on_many_tiny_classes_gives_up_early_and_beats_a_constant(spent, name):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 3)) * [1, 1e3, 1e6], np.arange(200) % 20
    model = getattr(fastsvm, name)(kernel="poly", gamma=2, coef0=-0.5)
    with pytest.warns(ConvergenceWarning, match="stalled far"):
        model.fit(X, y)
    assert len(spent) < 190  # Fewer periods of work than there are pairs.
    assert model.slack(X, y).sum() <= 1.01 * 190 * 20
