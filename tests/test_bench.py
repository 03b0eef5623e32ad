"""The benchmark's judge, arithmetic, runner and loaders. Nothing here depends on a speed."""

import argparse
import bz2
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel

# Last, so that the checkout's uncompiled fastsvm cannot hide an installed one.
sys.path.append(str(Path(__file__).parents[1]))

from bench import (
    cores,
    datasets,
    downloads,
    features,
    generators,
    judge,
    report,
    runner,
    scaling,
    workloads,
)
from bench.contenders import ScikitLearn
from bench.leads import Lead, Outcome, summarise
from bench.records import Answer, Result, Solution, Split, Timing
from bench.search import SEARCHES
from bench.workloads import ROWS, Workload

KERNEL_CASES = [
    ("SVC", 2, {"C": 3}),
    ("SVC", 4, {"kernel": "poly", "coef0": 1}),
    ("SVC", 3, {"kernel": "linear"}),
    ("SVC", 2, {"kernel": "sigmoid", "gamma": 0.02}),
    ("NuSVC", 2, {"nu": 0.4}),
    ("NuSVC", 3, {"nu": 0.6}),
    ("OneClassSVM", 0, {"nu": 0.3}),
    ("SVR", 0, {"C": 2}),
    ("NuSVR", 0, {"nu": 0.3}),
    ("NuSVR", 0, {"nu": 0.9, "C": 30, "gamma": 2}),  # Leaves part of its budget unspent.
]
LINEAR_CASES = [
    ("LinearSVC", 2, {}),
    ("LinearSVC", 3, {"loss": "hinge"}),
    ("LinearSVC", 3, {"penalty": "l1", "C": 0.3}),
    ("LinearSVC", 2, {"multi_class": "crammer_singer"}),
    ("LinearSVC", 3, {"multi_class": "crammer_singer"}),
    ("LinearSVR", 0, {"epsilon": 0.2}),
    ("LinearSVR", 0, {"loss": "squared_epsilon_insensitive"}),
]


def solve(estimator, n_classes, params, storage=np.asarray):
    """Return a small problem and scikit-learn's answer to it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(320, 4))
    y = X[:, 0] + np.sin(X[:, 1]) + 0.5 * rng.normal(size=len(X))
    if n_classes:
        y = 5 * (y.argsort().argsort() * n_classes // len(y))
    split = Split(storage(X[:120]), y[:120], storage(X[120:]), y[120:])
    workload = Workload("case", "", 120, "", estimator, params)
    contender = ScikitLearn(workload, None, split.X, split.y)
    model = contender.fit()
    return workload, split, Answer(contender.solution(model), model.predict(split.X_test))


def faults(workload, split, answer, reference):
    ours, theirs = (
        Result("", answer=found, score=judge.score(workload, split, found))
        for found in (answer, reference)
    )
    return "; ".join(judge.verdict(workload, ours, theirs).faults)


def altered(answer, **fields):
    return replace(answer, solution=replace(answer.solution, **fields))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("case", KERNEL_CASES, ids=str)
def test_judge_accepts_an_optimum(case, storage):
    workload, split, answer = solve(*case, storage)
    assert faults(workload, split, answer, answer) == ""


@pytest.mark.parametrize("case", KERNEL_CASES, ids=str)
def test_judge_rejects_a_fit_that_stopped_early(case):
    workload, split, answer = solve(*case)
    estimator, n_classes, params = case
    early = solve(estimator, n_classes, params | {"tol": 0.5})[2]
    found = faults(workload, split, early, answer)
    assert "KKT" in found
    assert "constraints" not in found


@pytest.mark.parametrize("case", KERNEL_CASES, ids=str)
def test_judge_rejects_a_wrong_intercept_or_coefficient(case):
    workload, split, answer = solve(*case)
    intercept, coef = answer.solution.intercept.copy(), answer.solution.coef.copy()
    intercept[-1] += 0.2
    coef[-1, -1] += 0.01
    assert "intercept" in faults(workload, split, altered(answer, intercept=intercept), answer)
    assert "constraints" in faults(workload, split, altered(answer, coef=coef), answer)
    coef[-1, -1] = np.nan
    assert faults(workload, split, altered(answer, coef=coef), answer)


def test_dual_objective_is_that_of_the_whole_kernel_matrix(monkeypatch):
    monkeypatch.setattr(judge, "_MAX_DENSIFIED_COLUMNS", 0)
    workload, split, answer = solve("SVR", 0, {"gamma": 0.3}, sparse.csr_matrix)
    beta, support = answer.solution.coef[0], answer.solution.support
    K = rbf_kernel(split.X[support], gamma=0.3)
    expected = beta @ K @ beta / 2 - split.y[support] @ beta + 0.1 * np.abs(beta).sum()
    assert judge.score(workload, split, answer).objective == pytest.approx(expected, rel=1e-10)


def test_nu_violation_is_measured_in_the_solvers_scale():
    # Two support vectors at +-2 and nu * n = 1 give alpha = 1/2 each, and K alpha = +-4.
    split = Split(np.array([[2.0], [-2.0], [1.0], [-1.0]]), np.array([1, 0, 1, 0]), None, None)
    workload = Workload("case", "", 4, "", "NuSVC", {"kernel": "linear", "nu": 0.25})
    solution = Solution(np.array([[7.0, -7.0]]), np.zeros(1), np.arange(2), np.array([1, 0]))
    score = judge.score(workload, split, Answer(solution))
    assert (score.objective, score.kkt) == pytest.approx((2.0, 2.0))


@pytest.mark.parametrize(("estimator", "n_classes", "params"), LINEAR_CASES, ids=str)
@pytest.mark.filterwarnings("ignore:Liblinear failed")  # In 1.6, Crammer-Singer stops just short.
def test_linear_optimum_beats_its_neighbours(estimator, n_classes, params):
    tight = {"tol": 1e-6, "max_iter": 10**6, "random_state": 0}
    workload, split, answer = solve(estimator, n_classes, params | tight)
    coef, intercept = answer.solution.coef, answer.solution.intercept
    assert faults(workload, split, answer, answer) == ""
    for factor in (0.9, 1.1):
        scaled = altered(answer, coef=factor * coef, intercept=factor * intercept)
        assert "objective" in faults(workload, split, scaled, answer)


def test_judge_compares_predictions_with_the_reference():
    workload, split, answer = solve("SVC", 2, {})
    for n_changed, expected in [(1, ""), (2, "agreement 99.00%")]:
        labels = answer.predictions.copy()
        labels[:n_changed] = 5 - labels[:n_changed]
        assert faults(workload, split, replace(answer, predictions=labels), answer) == expected
    workload, split, answer = solve("SVR", 0, {})
    for gap, expected in [(0.004, ""), (0.006, "RMS gap 0.60%")]:
        values = answer.predictions + gap * answer.predictions.std()
        assert faults(workload, split, replace(answer, predictions=values), answer) == expected


def test_judge_compares_log_loss_with_the_reference():
    workload, split, answer = solve("SVC", 2, {})
    own = split.y_test[:, None] == [0, 5]
    sure, unsure = (replace(answer, probabilities=np.where(own, p, 1 - p)) for p in (0.9, 0.8))
    assert judge.score(workload, split, sure).log_loss == pytest.approx(-np.log(0.9))
    assert faults(workload, split, sure, unsure) == ""
    assert "log-loss" in faults(workload, split, unsure, sure)


def timed(name, fit, predict=1.0, **fields):
    fit, predict = (Timing(t) if isinstance(t, int | float) else t for t in (fit, predict))
    return Result(name, fit=fit, predict=predict, **({"faults": []} | fields))


def outcome(row, *results):
    return Outcome(ROWS[row], {result.contender: result for result in results}, 300.0)


def test_lead_is_over_the_fastest_peer_of_each_call():
    row = outcome("a9a", timed("fastsvm", 2, 0.5), timed("onedal", 9, 1), timed("libsvm", 8, 3))
    assert row.lead("fit") == Lead(4.0, "libsvm")
    assert row.lead("predict") == Lead(2.0, "onedal")


def test_a_stopped_run_is_a_bound_and_never_a_time():
    ours, stopped = timed("fastsvm", 2), timed("libsvm", Timing(10, stopped=True), None)
    beside = outcome("a9a", ours, timed("onedal", 6), stopped)
    assert beside.lead("fit") == Lead(3.0, "onedal")
    assert beside.lead("predict").unsure
    assert outcome("a9a", ours, timed("onedal", 12), stopped).lead("fit").unsure
    assert report.format_lead(outcome("a9a", ours, stopped).lead("fit")) == "> 5x"
    assert report.format_times(stopped) == "> 10 / -"


def test_a_linear_peer_that_stopped_short_sets_no_pace():
    short = timed("liblinear", 2, faults=["objective 3% too high"])
    row = outcome("lin-diamonds", timed("fastsvm", 1), timed("scikit-learn", 10), short)
    assert row.lead("fit") == Lead(10.0, "scikit-learn")


def test_summary_counts_only_right_answers_and_failures_are_listed():
    peer = timed("onedal", 16, stored=True)
    rows = [
        outcome("iris", timed("fastsvm", 8, peak_mb=300), peer),
        outcome("a9a", timed("fastsvm", 2, peak_mb=301), peer),
        outcome("w8a", timed("fastsvm", 0.1, faults=["KKT violation 1"]), peer),
        outcome("steel", Result("fastsvm", error="MemoryError"), peer),
    ]
    summary = summarise(rows, "fit")
    assert summary.geometric_mean == pytest.approx(4.0)
    assert (summary.worst, summary.worst_row, summary.n_counted) == (2.0, "iris", 2)

    machine = {"cpu": "cpu", "cores": 2, "threads": 2, "system": "system", "python": "3"}
    whole = report.Report(rows, machine, skipped=["libsvm"])
    assert whole.failures == [
        "a9a: 301 MB, limit 300",
        "w8a: KKT violation 1",
        "steel: MemoryError",
    ]
    text = report.to_markdown(whole)
    assert all(part in text for part in ("2 of 4", "2x (iris)", "16 / 1 †", "installed: libsvm"))
    assert json.loads(report.to_json(whole))["groups"]["kernel"]["fit"]["worst_row"] == "iris"


def test_rows_are_selected_by_name_or_group_and_all_have_a_source():
    assert len(workloads.select(["iris", "kernel", "lin-news20"])) == 18
    with pytest.raises(ValueError, match="'irs'"):
        workloads.select(["irs"])
    rows = [*ROWS.values(), *(search.data for search in SEARCHES.values())]
    prepared = {"banking77"}  # docs/benchmarks.md says how.
    assert {row.dataset for row in rows} == {*generators.BUILT_IN, *downloads.SOURCES, *prepared}


def test_peer_results_are_reused_only_for_the_same_problem_and_threads(tmp_path):
    iris, options = ROWS["iris"], runner.Options(["scikit-learn"], tmp_path, tmp_path, threads=1)
    fresh = runner.run_row(iris, options).results["scikit-learn"]
    assert (fresh.error, fresh.faults, fresh.agreement, fresh.stored) == (None, [], 1.0, False)

    options = replace(options, keep_peers=True)
    assert runner.run_row(iris, options).results == {"scikit-learn": replace(fresh, stored=True)}
    assert runner.run_row(replace(iris, params={"C": 2}), options).results == {}
    assert runner.run_row(replace(iris, n_train=100), options).results == {}
    assert runner.run_row(iris, replace(options, threads=2)).results == {}


def test_a_download_is_checked_and_then_kept(tmp_path, monkeypatch):
    X, y = np.array([[1.0, 0, 0], [0, 2, 0], [3, 4, 0]]), np.array([1, -1, 1])
    dump_svmlight_file(X[:2], y[:2], str(tmp_path / "head"), zero_based=False)
    (tmp_path / "tail.bz2").write_bytes(bz2.compress(b"+1 1:3 2:4\n"))
    monkeypatch.setattr(downloads, "LIBSVM_PAGE", tmp_path.as_uri() + "/")
    monkeypatch.setitem(downloads.SOURCES, "whole", downloads._libsvm("head tail.bz2", 3, 3))
    monkeypatch.setitem(downloads.SOURCES, "short", downloads._libsvm("head", 3, 3))

    with pytest.raises(datasets.DataError, match="expected 3 x 3"):
        datasets.load("short", tmp_path / "data")
    datasets.load("whole", tmp_path / "data")
    (tmp_path / "head").unlink()
    loaded, labels = datasets.load("whole", tmp_path / "data")
    np.testing.assert_array_equal(loaded.toarray(), X)
    np.testing.assert_array_equal(labels, [1, 0, 1])
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["whole.npz"]


@pytest.mark.parametrize(("one", "four", "share"), [(8, 2, "0%"), (8, 5, "50%"), (8, 8, "100%")])
def test_the_serial_share_is_the_one_that_explains_the_gain(one, four, share, monkeypatch):
    times = iter(len(cores.IDLE) * [one, four])
    monkeypatch.setattr(cores, "_seconds_each", lambda call: (call(), next(times))[1])
    table = cores.idle_table(argparse.Namespace(threads=[4], repeats=1, shrink=1000))
    assert [line.split()[-2] for line in table.splitlines()[2:]] == len(cores.IDLE) * [share]


def test_feature_leads_pair_each_call_with_the_peers(monkeypatch):
    times = iter([8, 12, 20, 30, 4, 3, 4, 5, 1, 4])  # The peer, fastsvm, then the patch.
    monkeypatch.setattr(features, "_seconds", lambda call: (call(), next(times))[1])
    assert features.leads(features.Feature(weighted=True), 60) == [2, 4, 5, 8, 3, 6]


@pytest.mark.parametrize(("tol", "verdict"), [(1e-3, "right"), (0.5, "wrong")])
def test_a_large_exact_fit_gets_the_judges_verdict(tol, verdict, monkeypatch):
    def fit(model, split, n):
        return scaling.Fit(1.0, None, 1.0, 1.0, model.set_params(tol=tol).fit(split.X, split.y))

    monkeypatch.setattr(scaling, "fit_alone", fit)
    row = scaling._exact_row(Workload("few", "", 500, "", "SVC", {}), scaling.clusters(500, 20))
    assert row[-1].endswith(verdict)
