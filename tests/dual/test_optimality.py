"""Every fit meets tol when an independent judge recomputes it in float64."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from judge import (
    assert_optimal,
    dense,
    kernel_matrix,
    kkt_violation,
    pair_problems,
    training_kernel,
)
from problems import MACHINES, blobs, make, outputs, problem_for

KERNELS = ["linear", "poly", "rbf", "sigmoid", "laplacian", "chi2"]
# Each of these takes another way of computing tiles: features, density, conversion.
STORAGE = {
    "narrow": (6, 1.0, np.asarray),
    "wide": (100, 1.0, np.asarray),
    "float32": (90, 1.0, np.float32),
    "mostly zero": (120, 0.12, np.float32),
    "sparse": (150, 0.08, sp.csr_array),
}


@pytest.mark.parametrize("shrinking", [False, True])
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", MACHINES)
def test_optimal_with_unequal_weights_and_a_tiny_cache(name, kernel, storage, shrinking):
    d, density, convert = STORAGE[storage]
    X, y = problem_for(name, 330, d, density=density)
    X = convert(np.abs(X) if kernel == "chi2" else X)
    weights = np.random.default_rng(2).choice([0, 0.3, 1, 4], size=len(y))
    model = make(name, kernel=kernel, C=3, nu=0.3, coef0=0.5, shrinking=shrinking, cache_size=0.01)
    assert_optimal(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("name", MACHINES[:5])
def test_optimal_with_a_precomputed_kernel(name):
    X, y = problem_for(name, 400, k=3)
    K, weights = kernel_matrix("rbf", X, X, 0.3), np.arange(400) % 4
    model = make(name, kernel="precomputed", cache_size=0.01, C=5).fit(K, y, weights)
    assert_optimal(model, K, y, weights)


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(("C", "tol"), [(1000, 1e-3), (1, 1e-7), (1000, 1e-7), (1e6, 1e-3)])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_optimal_where_float32_alone_would_not_be(name, C, tol, storage):
    d, density, convert = STORAGE[storage]
    X, y = problem_for(name, 700, d, density=density)
    X = convert(X)
    assert_optimal(make(name, C=C, tol=tol, gamma=0.1 / (d * density)).fit(X, y), X, y)


@pytest.mark.parametrize("name", MACHINES)
def test_optimal_past_one_working_set(name):
    X, y = problem_for(name, 3500, 5)
    assert_optimal(make(name, C=20, nu=0.4).fit(X, y), X, y)


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_optimal_when_repeated_rows_make_rounding_errors_add_up(name):
    random = np.random.default_rng(0)
    X = random.normal(size=(12, 3))[random.integers(12, size=3000)]
    y = (X[:, 0] + random.normal(size=3000) > 0) * 1
    assert_optimal(make(name, C=300, gamma=0.01, tol=1e-4).fit(X, y), X, y)


@pytest.mark.parametrize("seed", range(150))
def test_random_problems_are_solved(seed):
    random = np.random.default_rng(seed)
    name, kernel = random.choice(MACHINES), random.choice(KERNELS)
    n, d = random.choice([9, 40, 250, 600]), random.choice([2, 7, 85])
    X, y = problem_for(name, n, d, random.integers(2, 4), random.choice([0.2, 1]), seed)
    X = (np.abs(X) if kernel == "chi2" else X) * 10 ** random.uniform(-1, 1, size=d)
    X[random.integers(n, size=n // 4)] = X[random.integers(n, size=n // 4)]
    X = sp.csr_array(X) if random.random() < 0.4 else X
    weights = random.uniform(0.5, 2, size=n) if random.random() < 0.5 else None
    model = make(
        name,
        kernel=str(kernel),
        C=10 ** random.uniform(-2, 2.5),
        nu=random.uniform(0.02, 0.35),
        epsilon=random.choice([0, 0.1, 5]),
        degree=random.integers(4),
        coef0=random.choice([0, 1]),
        tol=10 ** random.uniform(-6, -2),
        cache_size=random.choice([0.01, 200]),
        shrinking=random.random() < 0.7,
    )
    assert_optimal(model.fit(X, y, weights), X, y, weights)


def test_the_judge_rejects_a_loose_solution_and_a_wrong_intercept():
    X, y = blobs(200)
    assert kkt_violation(fastsvm.SVC(tol=0.5).fit(X, y), X, y) > 0.01
    model = fastsvm.SVC().fit(X, y)
    model.intercept_ += 0.1
    assert kkt_violation(model, X, y) > 0.09


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(
    ("name", "k"), [*((name, 2) for name in MACHINES[:5]), ("SVC", 4), ("NuSVC", 4)]
)
def test_agrees_with_scikit_learn(name, k, kernel, convert):
    X, y = problem_for(name, 300, 5, k, density=0.8)
    X, new = convert(X[:240] + (name == "OneClassSVM")), convert(X[240:])
    # With this nu, some row lies on each margin, which makes the intercept unique.
    settings = {"kernel": kernel, "tol": 1e-8, "nu": 0.693, "decision_function_shape": "ovo"}
    if kernel == "sigmoid":  # Nearly linear, so that there is one local optimum.
        settings["gamma"] = 0.002
    ours = make(name, **settings).fit(X, y[:240])
    theirs = make(name, sklearn.svm, **settings).fit(X, y[:240])
    expected = outputs(theirs, new)
    assert_allclose(outputs(ours, new), expected, atol=1e-3 * np.abs(expected).max())
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-3)
    assert_array_equal(ours.support_, theirs.support_)
    for attribute in ("dual_coef_", "intercept_", "support_vectors_", "n_support_", "support_"):
        mine, reference = getattr(ours, attribute), getattr(theirs, attribute)
        assert (type(mine), mine.shape, mine.dtype) == (
            type(reference),
            reference.shape,
            reference.dtype,
        )
    if kernel == "linear":
        assert_allclose(dense(ours.coef_), dense(theirs.coef_), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("k", [2, 3])
def test_certificate_of_a_classifier(k):
    X, y = blobs(600, k=k)
    model = fastsvm.SVC(C=5, tol=1e-2).fit(X, y)
    reference = sklearn.svm.SVC(C=5, tol=1e-7).fit(X, y)
    K, slacks = training_kernel(model, X), model.slack(X, y)
    pairs = zip(pair_problems(model, y), pair_problems(reference, y), strict=True)
    total_slack = 0
    for index, ((rows, sign, beta, intercept), (_, _, best, _)) in enumerate(pairs):
        block = K[np.ix_(rows, rows)]
        slack = np.maximum(1 - sign * (block @ beta + intercept), 0)
        primal, dual = (
            beta @ block @ beta / 2 + 5 * slack.sum(),
            sign @ beta - beta @ block @ beta / 2,
        )
        assert model.objective_[index] == pytest.approx(primal, rel=1e-5)
        assert model.dual_gap_[index] == pytest.approx(primal - dual, abs=1e-5 * primal)
        assert dual - 1e-4 <= sign @ best - best @ block @ best / 2 <= primal
        assert model.margin_[index] == pytest.approx(2 / np.sqrt(beta @ block @ beta), rel=1e-4)
        total_slack += slack.sum()
    assert slacks.shape == ((600,) if k == 2 else (600, k))
    assert slacks.sum() == pytest.approx(total_slack)
    assert model.kkt_violation_.max() == pytest.approx(kkt_violation(model, X, y), abs=1e-3)


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_certificate_of_a_regressor(name):
    X, y = problem_for(name, 300)
    model = make(name, C=2, nu=0.4).fit(X, y + 10)
    primal = 2 / model.margin_**2 + 2 * model.slack(X, y + 10).sum()
    if name == "NuSVR":
        primal += 2 * 0.4 * 300 * model.epsilon_
    assert model.objective_ == pytest.approx(primal, rel=1e-5)
    assert 0 < model.dual_gap_ < 1e-3 * primal


@pytest.mark.parametrize("name", MACHINES)
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("k", [2, 4])
def test_every_thread_count_gives_the_same_bits(name, storage, k):
    if k > 2 and not name.endswith("SVC"):
        pytest.skip("no classes")
    d, density, convert = STORAGE[storage]
    X, y = problem_for(name, 2600, d, k, density)
    X = convert(X)
    models = [make(name, n_jobs=n, cache_size=20, nu=0.6).fit(X, y) for n in (1, 2, 3)]
    for model in models[1:]:
        assert_array_equal(dense(model.dual_coef_), dense(models[0].dual_coef_))
        assert_array_equal(model.intercept_, models[0].intercept_)
        assert_array_equal(outputs(model, X[:700]), outputs(models[0], X[:700]))


@pytest.mark.parametrize("n", [101, 151, 707])
@pytest.mark.parametrize("C", [1e-4, 3e-4, 1e-3])
def test_with_no_free_variable_the_intercept_is_the_middle_of_its_range(C, n):
    X, y = blobs(2 * n)
    kept = (y == 1) | (np.arange(2 * n) < 0.6 * n)
    X, y = X[kept], y[kept]
    values = fastsvm.SVC(C=C, class_weight="balanced").fit(X, y).decision_function(X)
    # Every row is inside the margin, and the range ends where one of either class would leave it.
    assert values[y == 1].max() == pytest.approx(-values[y == 0].min(), abs=1e-3)
