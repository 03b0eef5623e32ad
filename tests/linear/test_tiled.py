"""The factors that are computed in pieces, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsvm._linear import tiled
from fastsvm._linear.cholesky import Cholesky
from fastsvm._linear.tiled import TiledAlgebra
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor


@pytest.fixture(autouse=True)
def _as_in_a_fit():
    with single_blas_thread():
        yield


def symmetric(values):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values), len(values))))[0]
    matrix = (vectors * values) @ vectors.T
    return (matrix + matrix.T) / 2


@pytest.mark.parametrize("n", [1, 128, 129, 400])
def test_cholesky_solves_from_the_upper_triangle_on_any_threads(n):
    matrix, right_side = symmetric(np.linspace(0, 5, n)), np.arange(n) + 1.0
    one, three = (Cholesky(np.triu(matrix), Monitor(), k, shift=0.5) for k in (1, 3))
    expected = np.linalg.solve(matrix + 0.5 * np.eye(n), right_side)
    assert_allclose(one.solve(right_side), expected, atol=1e-10)
    assert_array_equal(three.solve(right_side), one.solve(right_side))


@pytest.mark.parametrize(("n", "rank"), [(5, 5), (300, 128), (600, 530)])
def test_pivots_find_the_rank_and_a_factor_with_an_inverse(n, rank):
    matrix = symmetric(np.append(np.geomspace(1, 1e-4, rank), np.zeros(n - rank)))
    algebra = TiledAlgebra(2, Monitor())
    kept, factor, unexplained = algebra.pivoted_cholesky(matrix, 1e-10)
    assert len(kept) == rank and unexplained < 1e-10
    assert np.all(np.diff(factor.diagonal()) <= 0)
    assert_allclose(factor, np.linalg.cholesky(matrix[np.ix_(kept, kept)]), atol=1e-10)
    assert_allclose(algebra.triangular_inverse(factor) @ factor, np.eye(rank), atol=1e-9)


def test_pivots_leave_an_indefinite_matrix_unexplained():
    matrix = symmetric(np.append(np.ones(20), -1e-3))
    assert TiledAlgebra(1, Monitor()).pivoted_cholesky(matrix, 1e-10)[2] > 1e-4


@pytest.mark.parametrize("most_eigenvectors", [0, 1000])
def test_absolute_drops_the_signs_of_the_eigenvalues(most_eigenvectors, monkeypatch):
    monkeypatch.setattr(tiled, "_MOST_EIGENVECTORS", most_eigenvectors)
    values = np.geomspace(100, 1e-14, 270) * (-1) ** np.arange(270)
    result = TiledAlgebra(2, Monitor()).absolute(symmetric(values), 1e-10)
    assert_allclose(result, symmetric(np.abs(values)), atol=1e-10)


@pytest.mark.parametrize(
    "call",
    [
        lambda algebra, matrix: Cholesky(matrix, algebra.monitor),
        lambda algebra, matrix: algebra.pivoted_cholesky(matrix, 0),
        lambda algebra, matrix: algebra.triangular_inverse(matrix),
        lambda algebra, matrix: algebra.absolute(matrix, 1e-10),
    ],
)
def test_an_interrupt_ends_each(call):
    monitor = Monitor()
    monitor.abort(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        call(TiledAlgebra(1, monitor), np.eye(2000))
