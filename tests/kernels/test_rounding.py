"""Rows rounded to 16 bits: their error bound, and the fits and labels that rest on them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastsvm
from fastsvm._dual.trainer import Trainer
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.rounding import RoundedRows, find_grid
from fastsvm._kernels.samples import MULTIPLIES_PAIRS
from fastsvm._kernels.table import Kernel
from fastsvm._model import formula
from fastsvm._runtime.threads import Monitor
from judge import assert_optimal, kernel_matrix
from problems import make

needs_pairs = pytest.mark.skipif(
    not MULTIPLIES_PAIRS, reason="This CPU gains nothing from rounding"
)

N, D = 700, 151


def _with_outliers(X, random):
    X[::97] *= 30
    X[5::50, 3] = 60
    return X


def _nearly_pixels(X, random):
    pixels = np.rint(np.clip(X * 40 + 100, 0, 255)) / 255
    pixels[1::130] += random.random((len(X[1::130]), D)) / 255
    return pixels


DATA = {
    "normal": lambda X, random: X,
    "outliers": _with_outliers,
    "repeated": lambda X, random: X[random.integers(len(X) // 6, size=len(X))],
    "nearly repeated": lambda X, random: X[random.integers(60, size=len(X))] + 1e-5 * X,
    "badly scaled": lambda X, random: X * np.geomspace(1, 1e-6, D) + 3,
    # Every feature rounds the same way, and the sums are as large as they can be.
    "two values": lambda X, random: np.where(X > 0, 1.0, -1.0) * (1 + random.random((len(X), 1))),
    "pixels": lambda X, random: np.float32(np.rint(np.clip(X * 40 + 100, 0, 255)) / 255),
    "nearly pixels": _nearly_pixels,
}


def problem(data, n=N):
    random = np.random.default_rng(0)
    X = DATA[data](random.normal(size=(n, D)), random)
    score = X[:, :3].sum(axis=1) + X[:, :3].std() * random.normal(size=n)
    return X, (score - score.mean()) / score.std()


@pytest.mark.parametrize("name", ["linear", "poly", "sigmoid", "rbf"])
@pytest.mark.parametrize("data", DATA)
def test_every_entry_is_within_its_bound(data, name):
    X, _ = problem(data)
    vectors, queries = X[:600], X[600:]
    matrix = FormulaMatrix(Kernel(name, "scale", 4, 0.5), vectors, balanced=False)
    grid = find_grid(matrix.kernel, vectors, matrix.origin)
    rounded = RoundedRows(matrix.kernel, vectors, *grid, 2)
    view = rounded.view(queries, 2)
    evaluator = rounded.evaluator(True, 2, Monitor(), columns=view)
    errors = evaluator.block(np.arange(600), np.arange(100)) - kernel_matrix(
        name, vectors, queries, *matrix.kernel[1:]
    )
    bounds = np.outer(rounded.error_scale, rounded.query_errors(view, 2))
    assert np.all(np.abs(errors) <= bounds)
    assert np.median(bounds / np.outer(rounded.error_scale, rounded.error_scale[:100])) < 1e-2


@pytest.mark.parametrize("reach", [0.01, 1, 8])
@pytest.mark.parametrize("data", DATA)
def test_a_sum_is_within_its_bound_even_if_all_its_errors_have_one_sign(data, reach):
    X, _ = problem(data)
    kernel = Kernel("rbf", reach / X.var(axis=0).sum())
    rounded = RoundedRows(
        kernel, X[:600], *find_grid(kernel, X[:600], X.mean(axis=0, dtype=float)), 1
    )
    queries, K = rounded.view(X[600:], 1), kernel_matrix("rbf", X[:600], X[600:], kernel.gamma)
    evaluator = rounded.evaluator(True, 1, Monitor(), columns=queries)
    errors = evaluator.block(np.arange(600), np.arange(100)) - K
    for query in range(0, 100, 25):
        weights = np.sign(errors[:, query]) * np.linspace(0.1, 2, 600)
        sums, bounds = rounded.estimate(weights, queries, 1, Monitor())
        assert np.all(np.abs(sums - weights @ K) <= bounds)


@pytest.mark.parametrize(
    ("data", "low", "high"), [("pixels", 0, 1), ("normal", 10, 100), ("nearly pixels", 1e9, np.inf)]
)
@needs_pairs
def test_pixels_lose_nothing_and_uneven_rounding_is_noticed(data, low, high):
    matrix = FormulaMatrix(Kernel("rbf", "scale"), problem(data)[0], balanced=True)
    assert low <= matrix.rounded(1).coarseness <= high


@pytest.fixture
def rounded_fits(monkeypatch):
    """For each problem, whether it began on rounded rows."""
    record, choose = [], Trainer.evaluator_for

    def spy(self, problem):
        evaluator = choose(self, problem)
        record.append(evaluator is vars(self).get("rounded"))
        return evaluator

    monkeypatch.setattr(Trainer, "evaluator_for", spy)
    return record


@pytest.mark.parametrize(("C", "tol"), [(10, 1e-3), (1, 1e-6)])
@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
@pytest.mark.parametrize("data", DATA)
@needs_pairs
def test_tol_holds_in_float64(rounded_fits, data, name, C, tol):
    X, y = problem(data)
    y = y > 0 if name == "SVC" else y
    assert_optimal(make(name, C=C, tol=tol, cache_size=1).fit(X, y), X, y)
    if data in ("normal", "repeated", "pixels", "nearly pixels"):
        assert rounded_fits == [data != "nearly pixels"]


@needs_pairs
def test_a_large_c_chooses_finer_entries_at_the_start(rounded_fits):
    X, y = problem("normal")
    assert_optimal(fastsvm.SVC(C=1000, cache_size=1).fit(X, y > 0), X, y > 0)
    assert rounded_fits == [False]


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("n_classes", [2, 12])
@pytest.mark.parametrize("data", DATA)
@needs_pairs
def test_labels_are_those_of_float64_beside_the_boundary(monkeypatch, data, n_classes, kernel):
    X, y = problem(data, 1000)
    y = np.random.default_rng(1).integers(n_classes, size=len(X))
    model = fastsvm.SVC(kernel=kernel).fit(X, y)

    def exact(rows):
        return model.classes_[model._model.vote(model._model.values(rows, 1, Monitor()))]

    # Bisection leaves pairs of rows with different labels, far closer than rounding could tell.
    labels = exact(X)
    left, right = (X[chosen].astype(np.float64) for chosen in (labels == y[0], labels != y[0]))
    left, right = left[:30][: len(right)], right[:30][: len(left)]
    for _ in range(22):
        middle = (left + right) / 2
        is_left = (exact(middle) == y[0])[:, None]
        left, right = np.where(is_left, middle, left), np.where(is_left, right, middle)
    queries = np.vstack([X[:500], left, right, X[:1] * 1e20])
    monkeypatch.setattr(formula, "_MOST_DOUBTFUL", 1)
    assert_array_equal(model.predict(queries), exact(queries))
    assert any(isinstance(source, RoundedRows) for source in model._model.expansion._sizes)


def test_the_thread_count_changes_no_bits():
    X, y = problem("normal")
    one, two = (fastsvm.SVR(cache_size=1, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(one.dual_coef_, two.dual_coef_)
