"""Every solution along a path must be optimal, by a check that shares no code with the solver."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from fastsvm._dual.continuation import follow
from fastsvm._dual.trainer import Trainer
from fastsvm._kernels.matrices import kernel_matrix
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.fit import solver_settings

TOL = 1e-3


def solve(kernel, X, problem, Cs, cache_size=50):
    matrix = kernel_matrix(kernel, X, balanced=True)
    rows = np.arange(len(X))
    trainer = Trainer(matrix, solver_settings(TOL, -1, True, cache_size, 1), len(X), Monitor())
    with single_blas_thread():
        return follow(trainer, rows, problem, Cs)


def assert_optimal(K, problem, Cs, trace):
    outcomes = trace.outcomes[:, 0]
    assert not outcomes["stop"].any()
    for C, beta, intercept in zip(Cs, trace.betas, outcomes["intercept"], strict=True):
        upper, lower = C * problem.bound[0], -C * problem.bound[1]
        assert np.all((lower <= beta) & (beta <= upper))
        assert abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
        slope = K @ beta + problem.linear + intercept
        up = (slope + np.where(beta >= 0, 1, -1) * problem.epsilon)[beta < upper]
        down = (slope + np.where(beta > 0, 1, -1) * problem.epsilon)[beta > lower]
        assert down.max() - up.min() <= TOL
        assert max(down.max(), -up.min()) <= TOL


@pytest.mark.parametrize("seed", range(24))
def test_every_step_is_optimal(seed):
    rng = np.random.default_rng(seed)
    n = [12, 150, 400, 1100][seed % 4]
    X = rng.normal(size=(n, rng.integers(1, 9)))
    X = X.round() if seed % 5 == 0 else X  # Repeated rows make K singular.
    X -= X.mean(axis=0)  # The intercept of a linear kernel is for centred rows.
    name = ["rbf", "linear", "poly"][seed % 3]
    kernel = Kernel(name, 10 ** rng.uniform(-3, -0.3), 2, 1.0)
    weights = rng.choice([0, 0.3, 1, 2], n) if seed % 2 else np.ones(n)
    signal = np.sin(X[:, 0]) + rng.normal(0, 0.4, n)
    problem = formulations.c_svc(signal > np.median(signal), weights)
    if seed % 8 >= 4:
        problem = formulations.epsilon_svr(signal, weights, rng.choice([0.0, 0.2]))
    Cs = np.sort(rng.choice(np.logspace(-3, 3, 13), 7))
    K = pairwise_kernels(X, metric=name, filter_params=True, gamma=kernel.gamma, degree=2, coef0=1)
    assert_optimal(K, problem, Cs, solve(kernel, X, problem, Cs, rng.choice([0.3, 50])))


def test_an_indefinite_kernel_is_left_to_smo():
    X = np.random.default_rng(0).normal(size=(100, 3))
    K = np.tanh(X @ X.T + 1)
    problem, Cs = formulations.c_svc(X[:, 0] * X[:, 1] > 0, np.ones(100)), np.logspace(-2, 2, 5)
    assert_optimal(K, problem, Cs, solve(Kernel("precomputed"), K, problem, Cs))


@pytest.mark.parametrize("n", [100, 1100])
def test_a_solution_with_no_variable_at_its_bound_is_kept(n):
    X = np.random.default_rng(0).normal(size=(n, 2))
    X[:, 0] += np.sign(X[:, 0])
    problem, Cs = formulations.c_svc(X[:, 0] > 0, np.ones(n)), np.array([1e3, 1e4, 1e9])
    trace = solve(Kernel("rbf", 0.5), X, problem, Cs)
    assert np.all(trace.betas == trace.betas[0])
    assert not trace.outcomes["n_iter"][1:].any()


def test_an_ill_conditioned_path_takes_few_steps():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6))
    problem = formulations.c_svc(X[:, 0] + rng.normal(size=400) > 0, np.ones(400))
    trace = solve(Kernel("rbf", 0.01), X, problem, 4.0 ** np.arange(8))
    assert trace.outcomes["n_iter"][1:].max() < 2 * len(X)


@pytest.mark.parametrize("Cs", [[0.1, 1e13], [0.1, 1e30], [1e-300, 1e-10, 1, 1e300]])
@pytest.mark.parametrize("n", [100, 1100])
def test_a_leap_in_C_leaves_no_rounding_errors_behind(n, Cs):
    X = np.random.default_rng(0).normal(size=(n, 2))
    X[:, 0] += 0.2 * np.sign(X[:, 0])
    problem, Cs = formulations.c_svc(X[:, 0] > 0, np.ones(n)), np.array(Cs)
    K = pairwise_kernels(X, metric="rbf", gamma=0.5)
    assert_optimal(K, problem, Cs, solve(Kernel("rbf", 0.5), X, problem, Cs))
