"""A linear kernel on columns too large for float64's sums gives the optimum all the same."""

import io
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.exceptions import ConvergenceWarning

import fastsvm
from judge import dense
from problems import blobs, make, outputs, problem_for

# The size and the offset of three columns, of which the first two tell about the target.
COLUMNS = {
    "milliseconds": ([1e10, 1, 1], [1.7e12, 0, 0]),
    "several": ([1e18, 1e7, 1e12], [0, 5e9, 0]),
    "offset": ([1, 1, 1], [1.7e9, 0, -3e10]),
}


def raw_and_mild(name, kind, n=300, k=2, d=8, density=0.3):
    """The rows, and the same with huge columns of a size that leaves their weights as free."""
    X, y = problem_for(name, n, d, k)
    X[:, 3:] *= np.random.default_rng(0).random((n, d - 3)) < density
    raw, mild, (sizes, offsets) = X.copy(), X.copy(), COLUMNS[kind]
    raw[:, :3] = X[:, :3] * sizes + offsets
    mild[:, :3] *= np.minimum(sizes, 1e3)
    return raw, mild, y


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("name", "k"), [("SVC", 2), ("SVC", 3), ("SVR", 2), ("NuSVR", 2)])
def test_huge_columns_give_the_model_of_merely_large_ones(name, k, kind, storage):
    raw, mild, y = raw_and_mild(
        name, kind, k=k, **({"d": 120, "density": 0.02} if storage == "sparse" else {})
    )
    raw = sp.csr_array(raw) if storage == "sparse" else raw
    settings = {"kernel": "linear", "nu": 0.613, "decision_function_shape": "ovo"}
    expected = make(name, tol=1e-5, **settings).fit(mild, y)
    model = make(name, **settings).fit(raw, y)
    assert_allclose(outputs(model, raw), outputs(expected, mild), atol=0.02)
    assert_allclose(model.objective_, expected.objective_, rtol=1e-3)
    assert_allclose(model.margin_, expected.margin_, rtol=1e-2)
    assert_array_equal(dense(model.support_vectors_), dense(raw)[model.support_])


def test_the_objective_is_that_of_the_primal_in_cvxpy():
    raw, mild, y = raw_and_mild("SVC", "milliseconds")
    w, b = cp.Variable(8), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(2 * y - 1, mild @ w + b)))
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w[1:]) / 2 + loss)).solve(cp.CLARABEL)
    model = fastsvm.SVC(kernel="linear").fit(raw, y)
    primal = np.square(model.coef_).sum() / 2 + model.slack(raw, y).sum()
    assert_allclose([primal, *model.objective_], optimum, rtol=1e-4)


def test_nu_svc_and_a_hard_margin_take_a_column_of_timestamps():
    for model, separation in [(fastsvm.NuSVC(nu=0.6), 1.5), (fastsvm.SVC(C=np.inf), 9)]:
        X, y = blobs(300, separation=separation)
        raw, mild = X * [1, 1, 1, 1e10] + [0, 0, 0, 1.7e12], X * [1, 1, 1, 300]
        expected = model.set_params(kernel="linear").fit(mild, y).decision_function(mild)
        assert_allclose(model.fit(raw, y).decision_function(raw), expected, atol=0.02)


def test_a_pair_that_a_huge_column_separates_does_not_spoil_the_others():
    random = np.random.default_rng(1)
    X = random.normal(size=(300, 2))
    y = np.digitize(X.sum(axis=1) + 0.3 * random.normal(size=300), [-1, 1])
    raw, mild, model = X * [1, 1e8] + [0, 1.7e9], X * [1, 1e3], fastsvm.NuSVC(kernel="linear")
    expected = model.fit(mild, y).predict(mild)
    with pytest.warns(ConvergenceWarning, match="in 1 of 3 problems"):
        assert_array_equal(model.fit(raw, y).predict(raw), expected)


def test_a_timestamp_beside_thousands_of_sparse_columns():
    random = np.random.default_rng(0)
    words, days = (
        sp.csr_array(random.random((300, 3000)) < 0.01) * 0.3,
        random.normal(size=(300, 1)),
    )
    y = days[:, 0] + random.normal(size=300) > 0
    raw, mild = (sp.hstack([words, days * size], format="csr") for size in (1e10, 30))
    values = [fastsvm.SVC(kernel="linear").fit(X, y).decision_function(X) for X in (raw, mild)]
    assert_allclose(*values, atol=0.02)


def test_probabilities_warm_starts_and_searches():
    raw, mild, y = raw_and_mild("SVC", "milliseconds", n=150)
    model = fastsvm.SVC(kernel="linear", probability=True, warm_start=True)
    assert_allclose(*(model.fit(X, y).predict_proba(X) for X in (raw, mild)), atol=0.01)
    ours, theirs = (
        library.GridSearchCV(fastsvm.SVC(kernel="linear"), {"C": [0.01, 1, 100]}, cv=2).fit(X, y)
        for library, X in [(fastsvm, raw), (model_selection, mild)]
    )
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=0.007)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_every_stored_form_predicts_alike(convert, tmp_path):
    raw, _, y = raw_and_mild("SVC", "milliseconds", d=120, density=0.02)
    raw = convert(raw)
    model = fastsvm.SVC(kernel="linear").fit(raw, y)
    fastsvm.save(model, tmp_path / "model")
    fastsvm.io.save_libsvm_model(model, text := io.StringIO())
    for copy in (
        pickle.loads(pickle.dumps(model)),
        fastsvm.load(tmp_path / "model"),
        fastsvm.io.load_libsvm_model(io.StringIO(text.getvalue())),
        fastsvm.to_sklearn(model),
    ):
        rows = sp.csr_matrix(dense(raw)) if sp.issparse(raw) else raw
        assert_allclose(copy.decision_function(rows), model.decision_function(raw), atol=0.01)


def test_the_command_trains_on_timestamps(tmp_path):
    raw, mild, y = raw_and_mild("SVC", "milliseconds")
    fastsvm.io.write_libsvm(tmp_path / "data", raw, y)
    words = [sys.executable, "-m", "fastsvm", "train", "-q", "-t", "0", "data", "model"]
    assert not subprocess.run(words, cwd=tmp_path, capture_output=True, check=True).stderr
    values = fastsvm.io.load_libsvm_model(tmp_path / "model").decision_function(raw)
    expected = fastsvm.SVC(kernel="linear").fit(mild, y).decision_function(mild)
    assert_allclose(values, expected, atol=0.02)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_a_ball_does_not_depend_on_the_origin(convert):
    X = problem_for("SVDD", 400, 100, density=0.05)[0]
    X[:, 0] = np.random.default_rng(0).normal(size=400)
    far = convert(X + 1.7e9 * np.eye(100)[0])
    here, there = (fastsvm.SVDD(kernel="linear", nu=0.1).fit(A) for A in (X, far))
    assert there.radius_ == pytest.approx(here.radius_, abs=1e-4)
    expected = here.radius_**2 - np.square(X - here.coef_).sum(axis=1)
    for rows in (dense(far), sp.csr_array(far)):
        assert_allclose(there.decision_function(rows), expected, atol=1e-3)
    assert_allclose(there.decision_function(sp.csr_array(X)), -(1.7e9**2), rtol=1e-6)
