import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm

import fastsvm
from fastsvm import compare_with_sklearn, demo
from problems import MACHINES, blobs, make, problem_for


@pytest.mark.parametrize("convert", [np.asarray, sp.coo_array])
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("name", [*MACHINES[:5], "LinearSVC", "LinearSVR"])
def test_both_libraries_reach_the_same_objective(name, k, convert):
    X, y = problem_for(name, 200, k=k)
    weights = np.arange(200) % 5
    model = make(name, tol=1e-6, nu=0.413, max_iter=10**6)
    report = compare_with_sklearn(model, convert(X), y, weights)
    assert not hasattr(model, "n_iter_")
    assert report.objective[0] == pytest.approx(report.objective[1], rel=1e-5)
    assert report.largest_gap < 1e-2
    assert (report.agreement is None) == name.endswith("SVR")
    model.fit(X, y, weights)
    dual = np.sum(model.dual_gap_ - model.objective_)
    own = model.objective_ if name.startswith("Linear") else dual
    assert report.objective[0] == pytest.approx(own, rel=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "settings", [{"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
)
@pytest.mark.parametrize("scale", [1, 1000])
def test_scikit_learns_linear_objective_is_that_of_its_weights(scale, settings, k):
    X, y = blobs(200, k=k)
    X[:, 3] *= 1 if "multi_class" in settings else scale  # Its hinge fit is then worse than none.
    settings = settings | {"tol": 0.3, "random_state": 0}
    theirs = sklearn.svm.LinearSVC(**settings).fit(X, y)
    w, values = np.column_stack([theirs.coef_, theirs.intercept_]), theirs.decision_function(X)
    own = y[:, None] == np.arange(k)
    if k == 2:
        values, own = values[:, None], own[:, 1:]
    losses = np.maximum(1 - np.where(own, values, -values), 0)
    if "penalty" in settings:
        expected = np.abs(w).sum() + np.square(losses).sum()
    elif "loss" in settings:
        expected = np.square(w).sum() / 2 + losses.sum()
    elif k == 2:
        expected = np.square(w).sum() / 4 + losses.sum()
    else:
        expected = np.square(w).sum() / 2 + np.sum((values + ~own).max(axis=1) - values[own])
    report = compare_with_sklearn(fastsvm.LinearSVC(**settings), X, y)
    assert report.objective[1] == pytest.approx(expected)


def test_a_kernel_that_scikit_learn_lacks_is_passed_as_a_function():
    report = compare_with_sklearn(fastsvm.SVC(kernel="laplacian", probability=True), *blobs())
    assert report.agreement == 1


def test_what_scikit_learn_lacks_is_refused():
    X, _ = blobs()
    with pytest.raises(ValueError, match="SVDD"):
        compare_with_sklearn(fastsvm.SVDD(), X)
    with pytest.raises(ValueError, match="one target"):
        compare_with_sklearn(fastsvm.SVR(), X, X)


def test_the_demo_prints_a_report(capsys):
    demo.main()
    lines = capsys.readouterr().out.splitlines()
    assert " ".join(line.split()[0] for line in lines[2:7]) == "SVC fit predict objective same"
    assert float(lines[-2].split()[-1].rstrip("%")) > 99.5
