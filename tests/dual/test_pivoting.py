"""Pivoting alone: each path starts at a solved C, and SMO is allowed no step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsvm._dual.path import run_path
from fastsvm._dual.problem import Solved
from fastsvm._dual.trainer import Trainer
from fastsvm._kernels.matrices import StoredMatrix
from fastsvm._runtime.threads import Monitor
from fastsvm._train.fit import solver_settings
from fastsvm._train.formulations import c_svc, epsilon_svr
from judge import kernel_matrix
from problems import blobs

N, TOL, CS = 160, 1e-7, 4.0 ** np.arange(5)


def pivot(K, problem):
    trainer = Trainer(StoredMatrix(K), solver_settings(TOL, -1, True, 50, 1), N, Monitor())
    trainer.load(np.arange(N))
    trainer.solve(problem)
    start, solved = trainer.alpha.copy(), Solved.empty(len(CS), N, 1)
    trainer.solver.load(trainer.samples, trainer.exact)
    reached = run_path(trainer, problem, CS, 1, start, solved, tol=TOL, most_noise=1, most_steps=0)
    return reached, solved, trainer


@pytest.mark.parametrize("machine", ["classifier", "regressor"])
@pytest.mark.parametrize(("kernel", "repeats"), [("rbf", 1), ("rbf", 4), ("linear", 1)])
def test_pivots_reach_each_optimum(kernel, repeats, machine):
    X, y = blobs(N, 3)
    X = X[: N // repeats].repeat(repeats, axis=0)  # Repeats, or a low rank, make K singular.
    K, cost = kernel_matrix(kernel, X, X, 0.1), 1.0 + np.arange(N) % 3
    problem = (
        c_svc(y == 1, cost) if machine == "classifier" else epsilon_svr(X[:, 0] + y, cost, 0.1)
    )
    reached, solved, _ = pivot(K, problem)
    assert reached == len(CS)
    assert 0 < solved.outcomes["n_iter"][1:].sum() < 20 * N
    for C, beta, product in list(zip(CS, solved.betas, solved.products, strict=True))[1:]:
        upper, lower = C * problem.bound[0], -C * problem.bound[1]
        assert np.all((lower <= beta) & (beta <= upper))
        assert abs(beta.sum()) < 1e-10 * C
        assert_allclose(product, K @ beta, atol=1e-8)
        slope = K @ beta + problem.linear
        up = (slope + np.where(beta >= 0, 1, -1) * problem.epsilon)[beta < upper]
        down = (slope + np.where(beta > 0, 1, -1) * problem.epsilon)[beta > lower]
        assert down.max() - up.min() <= 1.1 * TOL


def test_an_indefinite_kernel_is_handed_back_at_a_feasible_point():
    X, y = blobs(N, 3)
    K = kernel_matrix("sigmoid", X, X, 0.5)
    reached, _, trainer = pivot(K, c_svc(y == 1, np.full(N, 0.01)))
    assert reached < len(CS)
    assert abs(trainer.beta.sum()) < 1e-10
    assert np.abs(trainer.beta).max() <= 0.01 * CS[reached]
    assert_allclose(trainer.product, K @ trainer.beta, atol=1e-9)
