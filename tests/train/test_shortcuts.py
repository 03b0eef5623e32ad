"""The methods that save work reach the same answers, and do save it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from judge import assert_optimal, kernel_matrix
from problems import MACHINES, make, outputs, problem_for


@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
def test_momentum_takes_far_fewer_steps_than_plain_smo(name):
    X, y = problem_for(name, 500, 3)
    ours, plain = (make(name, library, C=300).fit(X, y) for library in (fastsvm, sklearn.svm))
    assert_optimal(ours, X, y)
    assert np.sum(ours.n_iter_) < 0.7 * np.sum(plain.n_iter_)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    ("n", "k", "d", "density"),
    [
        (300, 5, 90, 1),
        (900, 5, 90, 1),
        (900, 2, 120, 1),
        (600, 2, 9000, 0.015),
        (500, 4, 9000, 0.015),
    ],
)
def test_optimal_when_half_of_the_matrix_is_computed_at_once(n, k, d, density, kernel):
    X, y = problem_for("SVC", n, d, k, density)
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 1, 1, 1, 2, 2], size=n)
    X = X if density == 1 else sp.csr_array(X)
    one, two = (fastsvm.SVC(kernel=kernel, n_jobs=j).fit(X, y, weights) for j in (1, 2))
    assert_optimal(one, X, y, weights)
    assert_array_equal(one.intercept_, two.intercept_)


@pytest.mark.parametrize("k", [2, 12])
def test_a_kernel_function_is_asked_for_less_than_the_whole_matrix(k):
    X, y = problem_for("SVC", 3000, 12, k)
    sizes = []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return (A @ B.T / 12 + 1) ** 2

    ours = fastsvm.SVC(kernel=kernel).fit(X, y)
    assert sum(sizes) < 0.8 * len(X) ** 2
    built_in = fastsvm.SVC(kernel="poly", degree=2, gamma=1 / 12, coef0=1).fit(X, y)
    assert_allclose(ours.objective_, built_in.objective_, rtol=1e-3)


@pytest.mark.parametrize(("d", "density"), [(5, 1), (100, 1), (400, 0.05)])
@pytest.mark.parametrize("name", MACHINES)
def test_a_few_rows_get_the_values_they_get_in_a_batch_on_any_thread(name, d, density):
    X, y = problem_for(name, 200, d, 3, density)
    X = X if density == 1 else sp.csr_array(X)
    model = make(name).fit(X, y)
    edges = [0, 1, 2, 9, 41, 42, 74, 100]
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda a, b: outputs(model, X[a:b]), edges, edges[1:])
    assert_allclose(np.concatenate(list(parts)), outputs(model, X[:100]), rtol=0, atol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_precomputed_kernel_gives_the_sum_that_defines_it(dtype):
    X, y = problem_for("SVR", 600)
    K = kernel_matrix("rbf", X, X, 0.3).astype(dtype)
    model = fastsvm.SVR(kernel="precomputed").fit(K, y)
    expected = K[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.predict(K), expected, rtol=0, atol=1e-12)
