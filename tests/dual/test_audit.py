import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsvm._dual.trainer import Trainer
from fastsvm._kernels.matrices import FormulaMatrix
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.threads import Monitor
from fastsvm._train.fit import solver_settings
from fastsvm._train.formulations import c_svc
from judge import kernel_matrix
from problems import blobs

N, TOL = 1500, 1e-3
X, y = blobs(N)
K = kernel_matrix("rbf", X, X, 0.3)


@pytest.fixture
def trainer():
    matrix = FormulaMatrix(Kernel("rbf", 0.3), X, balanced=True)
    trainer = Trainer(matrix, solver_settings(TOL, -1, True, 50, 1), N, Monitor())
    trainer.load(np.arange(N))
    trainer.solve(c_svc(y == 1, np.ones(N)))
    return trainer


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("size", [1e-4, 3e-3])
def test_every_product_that_an_error_could_make_violate_is_replaced(trainer, size, backwards):
    exact = K @ trainer.beta
    trainer.product[:] = exact + np.random.default_rng(0).uniform(-size, size, N)
    trainer.solver.survey()
    trainer.auditor.correct(trainer.solver.variables, TOL, backwards, False)
    is_exact = np.abs(trainer.product - exact) < 1e-11
    distances = np.abs(exact + trainer.problem.linear + trainer.outcome()["intercept"])
    assert is_exact[distances < size].all()
    assert is_exact[distances > 0.5].mean() < 0.1, "the others are only sampled"
    assert np.all(trainer.auditor.rate * trainer.matrix.error_scale >= size)
    assert trainer.solver.survey() <= TOL


def test_a_violation_that_rounding_hides_comes_to_light(trainer):
    free = np.flatnonzero((trainer.alpha[0] > 0.2) & (trainer.alpha[0] < 0.8))
    alpha, stale = trainer.alpha.copy(), trainer.product.copy()
    alpha[0, free[:2]] += [0.1, -0.1]
    trainer.pose(trainer.problem, alpha)
    trainer.product[:] = stale
    assert trainer.solver.survey() <= TOL
    trainer.auditor.correct(trainer.solver.variables, TOL, False, False)
    assert trainer.solver.survey() > 10 * TOL
    assert_allclose(trainer.product[free], (K @ trainer.beta)[free], atol=1e-11)


@pytest.mark.parametrize("drift", [1e-9, 3e-3])
def test_corrected_products_are_computed_again_only_if_they_have_drifted(trainer, drift):
    exact, random = K @ trainer.beta, np.random.default_rng(0)
    for size, resumes in ((0.05, False), (drift, True)):
        trainer.product[:] += random.uniform(-size, size, N)
        trainer.solver.survey()
        before = trainer.exact.costs["n_entries"]
        trainer.auditor.correct(trainer.solver.variables, TOL, False, resumes)
    n_checked = (trainer.exact.costs["n_entries"] - before) / np.count_nonzero(trainer.beta)
    distances = np.abs(exact + trainer.problem.linear + trainer.outcome()["intercept"])
    assert np.abs(trainer.product - exact)[distances < TOL].max() < 2e-9
    assert drift > TOL or n_checked < 100 < np.count_nonzero(distances < 0.2)


def test_float32_suits_a_moderate_C_but_not_a_huge_one(trainer):
    linear, bound = trainer.problem.linear, trainer.problem.bound
    assert trainer.auditor.coarsest(linear, 100 * bound) > 1
    assert trainer.auditor.coarsest(linear, 1e5 * bound) < 1
