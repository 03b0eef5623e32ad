import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from fastsvm._kernels.symmetry import symmetric_part
from judge import kernel_matrix
from problems import MACHINES, blobs, make, problem_for


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [2, 70, 700])
def test_one_unsymmetric_entry_is_found_and_a_symmetric_matrix_is_not_copied(n, dtype):
    K = kernel_matrix("rbf", *[blobs(n)[0]] * 2).astype(dtype)
    assert symmetric_part(K) is K
    for place in [(0, n - 1), (n - 1, n - 2), (n // 2, 0)]:
        changed = K.copy()
        changed[place] += 0.01
        assert_array_equal(symmetric_part(changed), (changed + changed.T) / 2)


@pytest.mark.parametrize("name", MACHINES[:5])
def test_an_unsymmetric_matrix_is_solved_as_its_symmetric_part(name):
    X, y = problem_for(name, 250)
    K = kernel_matrix("rbf", X, X) + np.random.default_rng(0).normal(0, 0.05, (250, 250))
    given, mean = (make(name, kernel="precomputed").fit(A, y) for A in (K, (K + K.T) / 2))
    assert_array_equal(given.dual_coef_, mean.dual_coef_)


@pytest.mark.parametrize("n", [200, 1100])
def test_an_unsymmetric_function_is_solved_as_its_symmetric_part(n):
    def skewed(A, B):
        return kernel_matrix("rbf", A, B) + np.outer(A[:, 0], B[:, 1]) - np.outer(A[:, 1], B[:, 0])

    X, y = blobs(n)
    given, mean = fastsvm.SVC(kernel=skewed).fit(X, y), fastsvm.SVC(gamma=1).fit(X, y)
    assert_allclose(given.objective_, mean.objective_, rtol=1e-3)
