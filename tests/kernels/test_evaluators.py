"""Each way of computing kernel tiles, against NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastsvm._kernels.dense import DirectEvaluator, ProductEvaluator
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.samples import DenseSamples, SparseSamples
from fastsvm._kernels.sparse import IndexedEvaluator, MergedEvaluator
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.threads import Monitor
from judge import kernel_matrix

CASES = [
    (method, name)
    for method in (DirectEvaluator, ProductEvaluator, IndexedEvaluator, MergedEvaluator)
    for name in ("linear", "poly", "sigmoid", "rbf", "laplacian", "chi2")
    if not (method is ProductEvaluator and name in ("laplacian", "chi2"))
]


def make_gram(method, kernel, A, B, single):
    sides = [
        SparseSamples(sp.csr_array(X))
        if method in (IndexedEvaluator, MergedEvaluator)
        else DenseSamples(X, np.zeros(X.shape[1]))
        for X in (A, B)
    ]
    return method(kernel, *sides, single, 2, Monitor())


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(
    ("m", "n", "d"), [(1, 1, 1), (37, 300, 9), (70, 131, 400), (27, 19, 4100), (3, 9, 4100)]
)
@pytest.mark.parametrize(("method", "name"), CASES)
def test_blocks_and_products_match_numpy(method, name, m, n, d, single):
    random = np.random.default_rng(0)
    # Columns range from full to rare, so that sparse tiles have both lines and lists.
    X = random.random((m + n, d)) * (random.random((m + n, d)) < np.geomspace(1, 0.003, d))
    A, B = X[:m], X[m:].astype(np.float32)
    kernel = Kernel(name, 1 / d**0.5, 5, -0.25)
    evaluator = make_gram(method, kernel, A, B, single)
    rows, columns = random.permutation(m), random.permutation(n)
    expected = kernel_matrix(name, A, B, *kernel[1:])[np.ix_(rows, columns)]
    tolerance = (3e-6 if single else 1e-14) * max(1, d / 200) ** 0.5 * np.abs(expected).max()
    assert_allclose(evaluator.block(rows, columns), expected, rtol=0, atol=tolerance)

    weights = random.normal(size=(m, 3)) * (random.random((m, 3)) < 0.6)
    for given, dense in ((weights[:, 0].copy(), weights[:, 0]), (sp.csr_array(weights), weights)):
        totals = evaluator.product(rows, columns, given)
        assert_allclose(totals, dense.T @ expected, rtol=0, atol=m * tolerance)


@pytest.mark.parametrize(("single", "eps", "far"), [(True, 2.0**-23, 40), (False, 2.0**-52, 340)])
def test_exp_and_tanh_are_right_to_a_few_rounding_errors(single, eps, far):
    x = np.geomspace(1e-9, far, 20_000).astype(np.float32).astype(np.float64)
    one, columns = np.zeros(1, dtype=np.intp), np.arange(len(x))
    decay = make_gram(DirectEvaluator, Kernel("laplacian"), np.zeros((1, 1)), x[:, None], single)
    # Scaling the argument to base two rounds it, and exp magnifies that by x.
    assert np.all(np.abs(decay.block(one, columns)[0] / np.exp(-x) - 1) < eps * (2 + x))
    for sign in (1.0, -1.0):
        tanh = make_gram(
            DirectEvaluator, Kernel("sigmoid"), np.full((1, 1), sign), x[:, None], single
        )
        assert_allclose(tanh.block(one, columns)[0], np.tanh(sign * x), rtol=4 * eps)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(("n", "d"), [(1, 3), (129, 3), (700, 1600), (90, 4500)])
@pytest.mark.parametrize("method", [DirectEvaluator, ProductEvaluator, IndexedEvaluator])
def test_a_symmetric_block_equals_the_one_computed_in_full(method, n, d, single):
    random = np.random.default_rng(0)
    X = random.random((n, d)) * (random.random((n, d)) < 0.1)
    evaluator, rows = make_gram(method, Kernel("rbf", 10 / d), X, X, single), random.permutation(n)
    assert_allclose(
        evaluator.block(rows, rows, symmetric=True), evaluator.block(rows, rows), atol=1e-6
    )


@pytest.mark.parametrize("method", [DirectEvaluator, ProductEvaluator])
def test_columns_stay_packed_only_while_they_are_the_same(method):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 40))
    evaluator = make_gram(method, Kernel("rbf", 0.02), X, X, False)
    K, columns = kernel_matrix("rbf", X, X, 0.02), np.arange(900)
    for step in range(12):
        if step % 4 == 3:  # The solver changes its list in place.
            columns[700] = 1000 + step
        elif step == 6:
            columns = random.permutation(1500)
        rows, weights = random.permutation(1500)[: 1 + step], random.normal(size=1 + step)
        expected = K[np.ix_(rows, columns)]
        assert_allclose(evaluator.product(rows, columns, weights), weights @ expected, atol=1e-13)
        assert_allclose(evaluator.block(rows, columns[::-1].copy()), expected[:, ::-1], atol=1e-14)


@pytest.mark.parametrize("single", [False, True])
def test_threads_that_share_the_features_change_no_bits(single):
    samples = DenseSamples(np.random.default_rng(0).normal(size=(70, 20_001)), np.zeros(20_001))
    rows, kernel = np.arange(70), Kernel("rbf", 1e-4)
    one, several = (
        ProductEvaluator(kernel, samples, samples, single, n, Monitor()).block(rows, rows, True)
        for n in (1, 3)
    )
    assert_array_equal(one, several)
    assert_array_equal(one, one.T)


@pytest.mark.parametrize("name", ["rbf", "poly"])
@pytest.mark.parametrize("shape", [(3, 1), (100, 10), (5000, 70), (40, 9000)])
def test_gamma_and_norms_from_one_pass_survive_an_offset_and_sorted_rows(name, shape):
    X = np.sort(np.random.default_rng(0).lognormal(size=shape), axis=0) + 1e9
    matrix = FormulaMatrix(Kernel(name, "scale", 1), X, balanced=True, n_threads=2)
    assert_allclose(matrix.gamma, 1 / (shape[1] * (X - 1e9).var()), rtol=1e-12)
    assert_allclose(matrix.norms, np.square(X - matrix.origin).sum(axis=1), rtol=1e-13)
