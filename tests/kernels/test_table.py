"""The manual's recipe for a new kernel, followed to the letter."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import fastsvm
from fastsvm._kernels.dense import ProductEvaluator
from fastsvm._kernels.samples import DenseSamples
from fastsvm._kernels.table import KERNELS, Kernel
from fastsvm._runtime.threads import Monitor
from problems import problem_for

NEW = {
    ("squared_difference", "tanh"): lambda A, B, g: np.tanh(g * cdist(A, B, "sqeuclidean") + 1),
    ("absolute_difference", "power"): lambda A, B, g: (g * cdist(A, B, "cityblock") + 1) ** 3,
}


@pytest.mark.parametrize(("d", "density"), [(5, 1), (120, 1), (400, 0.05)])
@pytest.mark.parametrize("entry", NEW)
def test_one_line_in_the_table_adds_a_kernel(monkeypatch, entry, d, density):
    monkeypatch.setitem(KERNELS, "poly", entry)  # The estimators read the names at import.
    X, y = problem_for("SVR", 300, d, density=density)
    rows, gamma = X if density == 1 else sp.csr_array(X), 0.1 / d
    model = fastsvm.SVR(kernel="poly", gamma=gamma, coef0=1, C=0.01).fit(rows, y)
    K = NEW[entry](X, X, gamma)
    expected = K[:, model.support_] @ sp.csr_array(model.dual_coef_).toarray()[0] + model.intercept_
    for n in (2, 300):
        assert_allclose(model.predict(rows[:n]), expected[:n], atol=1e-10)
    assert_allclose(Kernel("poly", gamma, 3, 1).diagonal((X * X).sum(axis=1)), K.diagonal())


def test_an_evaluator_refuses_a_kernel_that_it_cannot_compute():
    samples = DenseSamples(np.ones((2, 100)), np.zeros(100))
    with pytest.raises(ValueError, match="cannot compute the laplacian"):
        ProductEvaluator(Kernel("laplacian"), samples, samples, False, 1, Monitor())
