"""Every loss and penalty reaches the optimum that CVXPY finds, by each of the methods."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastsvm import LinearSVC, LinearSVR, l1_min_c
from fastsvm._linear import driver, l1, l2, lanes, screening, systems

MODELS = {
    "squared_hinge": (LinearSVC, {}),
    "hinge": (LinearSVC, {"loss": "hinge"}),
    "l1": (LinearSVC, {"penalty": "l1"}),
    "crammer_singer": (LinearSVC, {"multi_class": "crammer_singer"}),
    "absolute": (LinearSVR, {}),
    "insensitive": (LinearSVR, {"epsilon": 0.3}),
    "squared_insensitive": (LinearSVR, {"epsilon": 0.3, "loss": "squared_epsilon_insensitive"}),
}
every_model = pytest.mark.parametrize("name", MODELS)


def make(name, **parameters):
    kind, fixed = MODELS[name]
    return kind(**fixed, **parameters)


def dataset(name, n_rows=90, n_features=6, n_classes=3, density=0.7):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < density)
    scores = X @ rng.normal(size=(n_features, n_classes)) + rng.normal(size=(n_rows, n_classes))
    return X, scores.argmax(axis=1) if MODELS[name][0] is LinearSVC else scores[:, 0] + 1


def judge(model, X, y, weights=None):
    """CVXPY's optimum and solution, and the model's objective and solution."""
    cost = model.C * (np.ones(len(y)) if weights is None else weights)
    bias = model.intercept_scaling
    intercept = np.zeros(len(np.atleast_2d(model.coef_))) + model.intercept_
    ours = np.column_stack([np.atleast_2d(model.coef_), intercept / bias])
    joint = getattr(model, "multi_class", "") == "crammer_singer"
    if joint and len(ours) == 1:
        ours = np.vstack([-ours, ours]) / 2
    W = cp.Variable(ours.shape)
    scores = np.column_stack([X, np.full(len(y), bias * model.fit_intercept)]) @ W.T
    if isinstance(model, LinearSVR):
        slack, cost = cp.pos(cp.abs(scores - y[:, None]) - model.epsilon), cost[:, None]
    else:
        own = y[:, None] == model.classes_
        factor = np.array([(model.class_weight or {}).get(label, 1) for label in y])
        if joint:
            slack = cp.max(scores + ~own, axis=1) - cp.sum(cp.multiply(own, scores), axis=1)
            cost = cost * factor
        else:
            own = own[:, -len(ours) :]
            slack = cp.pos(1 - cp.multiply(2 * own - 1, scores))
            cost = cost[:, None] * np.where(own | (len(ours) == 1), factor[:, None], 1)
    loss = cp.square(slack) if "squared" in model.loss and not joint else slack
    sparse = getattr(model, "penalty", "") == "l1"
    total = cp.sum(cp.abs(W) if sparse else cp.square(W) / 2) + cp.sum(cp.multiply(cost, loss))
    best = cp.Problem(cp.Minimize(total)).solve(solver=cp.CLARABEL)
    theirs, W.value = W.value, ours
    return best, theirs, total.value, ours


def assert_certified(model, X, y, weights=None):
    best, _, reached, _ = judge(model, X, y, weights)
    assert model.objective_ == pytest.approx(reached, rel=1e-8)
    assert reached - model.dual_gap_ <= best * (1 + 1e-7)
    assert model.dual_gap_ <= model.tol * reached


@every_model
@pytest.mark.parametrize("n_classes", [2, 4])
def test_weighted_solution_matches_cvxpy(name, n_classes):
    X, y = dataset(name, n_classes=n_classes)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) / 2
    model = make(name, C=2.0, tol=1e-9, intercept_scaling=3.0)
    if isinstance(model, LinearSVC):
        model.set_params(class_weight={0: 3.0, 1: 0.5})
    best, theirs, reached, ours = judge(model.fit(X, y, weights), X, y, weights)
    assert [model.objective_, reached] == pytest.approx([best, best], rel=1e-7)
    assert_allclose(ours, theirs, atol=1e-3)


@every_model
def test_wide_sparse_data_without_an_intercept(name):
    X, y = dataset(name, n_rows=60, n_features=400, density=0.03)
    X[0] = 0
    assert_certified(make(name, fit_intercept=False).fit(sp.csr_array(X), y), X, y)


@every_model
@pytest.mark.parametrize(
    ("scale", "C"), [([1, 1, 3e4, 1e-2, 300, 1], 1.0), (1, 1e6), (1, 1e-4)], ids=str
)
def test_unscaled_columns_and_extreme_c_converge(name, scale, C):
    X, y = dataset(name)
    X = (X + 2) * scale
    assert_certified(make(name, C=C).fit(X, y), X, y)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "l1"])
@pytest.mark.parametrize(
    "method", ["descent", "descent then newton", "cg", "screening", "sample", "float32"]
)
def test_each_l2_method_reaches_the_optimum(name, method, monkeypatch):
    patience = {"descent": 1e9, "descent then newton": 4}.get(method, 0)
    monkeypatch.setattr(l2, "_newton_passes", lambda problem: patience)
    if method == "cg":
        monkeypatch.setattr(systems, "MAX_FACTORED", 0)
    if method == "screening":
        monkeypatch.setattr(screening, "_FREE_CYCLES", 0)
        monkeypatch.setattr(systems, "_SMALL_GRAM", 0)
    if method == "float32":
        monkeypatch.setattr(systems, "_MIN_FLOAT32_WIDTH", 0)
    if method == "sample":
        monkeypatch.setattr(l2, "_MIN_ROWS_TO_THIN", 0)
        monkeypatch.setattr(l2, "_THINNING", 2)
    X, y = dataset(name, n_rows=400, n_features=2) if method == "sample" else dataset(name, 200)
    assert_certified(make(name, C=0.2, max_iter=10**5).fit(X, y), X, y)


@pytest.mark.parametrize("name", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("dtype", "index"), [(np.float32, np.int64), (np.float64, np.int32)])
def test_classes_swept_together_reach_the_optimum(name, dtype, index, monkeypatch):
    monkeypatch.setattr(lanes, "MAX_FACTORED", 0)
    X, y = dataset(name, n_rows=60, n_features=150, n_classes=9, density=0.05)
    X, weights = sp.csr_array(X / 3, dtype=dtype), np.arange(60) % 7 / 3
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    assert_certified(make(name).fit(X, y, weights), X.toarray(), y, weights)
    # The finish would hide a useless head start, so look at that alone too.
    monkeypatch.setattr(l2, "_newton_passes", lambda problem: 1e9)
    monkeypatch.setattr(l2, "descend", stop_at_once)
    model = make(name).fit(X, y, weights)
    assert model.dual_gap_ < 0.01 * model.objective_


def stop_at_once(problem, terms, tracker, patience, seed):
    weights = problem.dual_weights(terms)
    problem.score(terms, weights)
    tracker.certify(weights, *problem.certificate(terms, weights, weights))
    tracker.tol = 1


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_l1_converges_on_wide_correlated_columns(container, monkeypatch):
    X, y = dataset("l1", n_rows=40, n_features=80, n_classes=2)
    X = X + 30
    monkeypatch.setattr(l1, "_PATIENCE", np.inf)
    face_solves = []
    original = l1.solve_on_gram
    monkeypatch.setattr(l1, "solve_on_gram", lambda *args: face_solves.append(original(*args)))
    assert_certified(LinearSVC(penalty="l1", C=10).fit(container(X), y), X, y)
    assert face_solves


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("C", "size"), [(1, 1), (1000, 1), (1, 1000), (1e5, 1e-3)])
def test_l1_interior_point_method_finishes_in_one_go(C, size, container, monkeypatch):
    X, y = dataset("l1", n_rows=60, n_features=200, n_classes=2, density=0.12)
    X, weights = size * X, np.arange(60) % 4
    monkeypatch.setattr(l1, "_PATIENCE", 0)
    model = LinearSVC(penalty="l1", C=C).fit(container(X), y, weights)
    assert_certified(model, X, y, weights)
    assert model.n_iter_ <= 3
    assert 0 < np.count_nonzero(model.coef_) <= np.count_nonzero(weights)


@pytest.mark.parametrize("name", ["hinge", "crammer_singer"])
def test_conjugate_gradients_see_past_a_large_common_offset(name, monkeypatch):
    monkeypatch.setattr(systems, "MAX_FACTORED", 0)
    X, y = dataset(name, n_rows=30, n_features=60, n_classes=5)
    assert_certified(make(name, fit_intercept=False).fit(X + 1000, y), X + 1000, y)


@pytest.mark.parametrize("name", ["hinge", "crammer_singer"])
def test_separable_data_with_large_values_gets_the_hard_margin(name):
    X, _ = dataset(name, n_rows=150, n_features=100 if name == "hinge" else 50)
    y = np.arange(150) % (2 if name == "hinge" else 5)
    large = make(name, fit_intercept=False).fit(3e3 * X, y)
    _, theirs, _, _ = judge(make(name, fit_intercept=False, C=1e3).fit(X, y), X, y)
    assert_allclose(3e3 * large.coef_, theirs[:, :-1], atol=0.02)


@every_model
def test_a_timestamp_column_does_not_stop_convergence(name):
    X, y = dataset(name, n_rows=2000)
    stamped = np.column_stack([X, 1.7e9 + 1e4 * np.arange(len(y))])
    # An extra column can only lower the optimum.
    model, without = make(name, C=10).fit(stamped, y), make(name, C=10).fit(X, y)
    assert model.objective_ <= without.objective_ * (1 + model.tol)


@every_model
def test_the_gap_is_a_true_bound_when_stopped_early(name):
    X, y = dataset(name)
    with pytest.warns(UserWarning, match="max_iter=1"):
        model = make(name, max_iter=1).fit(X, y)
    best, _, reached, _ = judge(model, X, y)
    assert (model.n_iter_, model.fit_status_) == (1, 1)
    assert model.objective_ == pytest.approx(reached)
    assert reached - model.dual_gap_ <= best * (1 + 1e-7) < reached


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{"fit_intercept": False}, {"intercept_scaling": 50.0}])
def test_l1_min_c_is_where_the_first_weight_appears(n_classes, options):
    X, y = dataset("l1", n_classes=n_classes)
    C = l1_min_c(sp.csc_array(X), y, **options)
    for factor, empty in (1.0, True), (1.001, False):
        model = LinearSVC(penalty="l1", C=factor * C, **options).fit(X, y)
        assert (model.coef_.any() or np.any(model.intercept_)) != empty


@every_model
@pytest.mark.parametrize("data", ["tall", "sparse"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-6, 1e-9), (1e5, 1e7)])
def test_a_change_of_units_gives_the_same_model(name, data, x_unit, y_unit):
    X, y = dataset(name) if data == "tall" else dataset(name, 100, 300, density=0.05)
    X, plain = X if data == "tall" else sp.csr_array(X), make(name)
    scaled = make(name, intercept_scaling=x_unit, C=x_unit ** (-1 if name == "l1" else -2))
    if isinstance(plain, LinearSVC):
        y_unit = 1
    else:
        C = scaled.C * (1 if "squared" in name else y_unit)
        scaled.set_params(epsilon=plain.epsilon * y_unit, C=C)
    coef = scaled.fit(x_unit * X, y_unit * y).coef_ * x_unit / y_unit
    assert_allclose(coef, plain.fit(X, y).coef_, atol=3e-3 * np.abs(coef).max())


@pytest.mark.parametrize("name", [name for name in MODELS if name != "l1"])
@pytest.mark.parametrize("data", ["tall", "sparse"])
@pytest.mark.parametrize("unit", [1e-3, 1e-5])
def test_features_that_barely_lower_the_objective_still_get_their_weights(name, data, unit):
    X, y = dataset(name, 300) if data == "tall" else dataset(name, 300, 400, density=0.05)
    X = unit * (X if data == "tall" else sp.csr_array(X))
    expected = make(name, tol=1e-15, max_iter=10**4).fit(X, y).coef_
    error = make(name).fit(X, y).coef_ - expected
    assert np.linalg.norm(error) < 0.03 * np.linalg.norm(expected)


@every_model
def test_empty_columns_cost_no_work_and_get_no_weight(name, monkeypatch):
    X, y = dataset(name, n_rows=60, n_features=40, density=0.2)
    used, widths = 7 + 2000 * np.arange(40), []
    wide = sp.csr_array(X)
    wide = sp.csr_array((wide.data, used[wide.indices], wide.indptr), shape=(60, 10**5))
    run = driver._Batch.run
    monkeypatch.setattr(driver._Batch, "run", lambda b: widths.append(b.rows.width) or run(b))
    model = make(name, warm_start=True).fit(wide, y).set_params(C=2).fit(wide, y)
    assert widths == [41, 41] and not np.delete(model.coef_, used, axis=-1).any()
    model.coef_ = model.coef_[..., used]
    assert_certified(model, X, y)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "l1"])
@pytest.mark.parametrize("kind", ["plain", "repeated rows", "offset", "huge column"])
def test_few_long_rows_are_solved_in_the_basis_that_they_span(name, kind, monkeypatch):
    X, y = dataset(name, n_rows=14, n_features=250)
    if kind == "repeated rows":
        X[7:] = X[:7]
    X = X + 100 * (kind == "offset")
    X[:, 0] *= 1e5 if kind == "huge column" else 1
    solved, run = [], driver._Batch.run
    monkeypatch.setattr(driver._Batch, "run", lambda b: solved.append(run(b)) or solved[-1])
    assert_certified(make(name, C=0.1).fit(X, y, np.arange(14) % 5), X, y, np.arange(14) % 5)
    in_basis, on_rows = solved
    assert in_basis.weights.shape[1] <= 15
    if kind == "plain":
        assert on_rows.n_iter == in_basis.n_iter
