"""Rows rounded to 16-bit integers, of which a vector holds twice as many as of float32."""

import numpy as np
import scipy.sparse as sp

from fastsvm._kernels.dense import ProductEvaluator
from fastsvm._kernels.samples import RoundedSamples, Samples
from fastsvm._kernels.table import Kernel
from fastsvm._kernels.tiles import FormulaEvaluator
from fastsvm._runtime.arrays import EPS32, Floats, Matrix
from fastsvm._runtime.threads import Monitor

_SAMPLED_ROWS, _MOST_STEPS = 32, 4096
# Rounding is even if no row moves this many times as far, for its length, as a typical one.
_UNEVEN = 8


def find_grid(kernel: Kernel, X: Matrix, origin: Floats) -> tuple[Floats, float]:
    """A point near `origin`, and a step of which some rows less that point are small multiples, as
    pixels and counts are. Without one, `origin` and zero."""
    few = X[:: len(X) // _SAMPLED_ROWS + 1].astype(np.float64)
    anchor = few[0] if kernel.ignores_shifts else origin
    sizes = np.abs(few - anchor)[few != anchor]
    if not len(sizes) or sizes.max() > _MOST_STEPS * sizes.min():
        return origin, 0.0
    step = float(sizes.max() / np.rint(sizes.max() / sizes.min()))
    if np.abs(sizes / step - np.rint(sizes / step)).max() > 0.01:
        return origin, 0.0
    return anchor + step * np.rint((origin - anchor) / step), step


class RoundedRows:
    """Stands in for a dense `FormulaMatrix` in float32."""

    def __init__(
        self, kernel: Kernel, X: Matrix, origin: Floats, step: float, n_threads: int
    ) -> None:
        self.kernel, self.origin, self.step = kernel, origin, step
        self.samples = self.view(X, n_threads)
        self.error_scale = kernel.error_scale(self.samples.norms, subtracts_norms=True)
        shares = _shares(self.samples)
        # An entry's typical error, in those of float32: the features' errors mostly cancel. If
        # rounding is uneven, the errors of some rows say nothing of the others'.
        is_even = shares.max() <= _UNEVEN * (np.median(shares) + EPS32)
        self.coarseness = shares.max() / X.shape[1] ** 0.5 / EPS32 if is_even else np.inf

    def view(self, X: Matrix, n_threads: int) -> RoundedSamples:
        return RoundedSamples(X, self.origin, self.step, n_threads)

    def query_errors(self, queries: Samples, n_threads: int) -> Floats:
        """An entry errs by at most this, for its query, times its row's `error_scale`.

        Rounding can move every feature the same way, as it does with binary ones. So its share of
        the bound counts on no cancellation.
        """
        assert isinstance(queries, RoundedSamples)
        own, kernel, scale = self.samples, self.kernel, self.error_scale
        errors = self._float32_errors(queries)
        if kernel.term == "product" and kernel.function != "decay":
            # By the Cauchy-Schwarz inequality.
            degree = max(kernel.degree, 1) if kernel.function == "power" else 1
            growth = ((1 + _shares(queries)) * (1 + _shares(own).max())) ** degree - 1
            return errors + growth / degree * kernel.error_scale(
                queries.norms, subtracts_norms=True
            )
        if kernel.term == "squared_difference" and kernel.function == "decay":
            steepest = (2 * float(kernel.gamma) / np.e) ** 0.5  # Of exp(-gamma r^2) against r.
            return errors + steepest * (queries.moves / scale.min() + (own.moves / scale).max())
        return np.full_like(errors, np.inf)

    def estimate(
        self, weights: Floats, queries: Samples, n_threads: int, monitor: Monitor
    ) -> tuple[Floats, Floats]:
        """weights @ K[:, queries] and bounds on its errors, for an RBF kernel.

        Moving two rows by a / sqrt(gamma) changes their entry k by about 2 a k sqrt(-log k) at
        most. That is concave in k, so by Jensen's inequality the mean entry bounds the sum.
        """
        assert isinstance(queries, RoundedSamples)
        sizes, rows = np.abs(weights), np.arange(len(weights))
        by_sign = sp.csr_array((sizes, 1 * (weights < 0), np.r_[rows, len(rows)]), (len(rows), 2))
        evaluator = self.evaluator(True, n_threads, monitor, columns=queries)
        plus, minus = evaluator.product(rows, np.arange(queries.n_samples), by_sign)
        arithmetic = (sizes * self.error_scale).sum() * self._float32_errors(queries)
        mean = np.clip((plus + minus + arithmetic) / sizes.sum(), 1e-300, np.exp(-0.5))
        a = float(self.kernel.gamma) ** 0.5 * (queries.moves + self.samples.moves.max())
        # The last factor covers the higher orders, for entries down to the least of 2**-60.
        rounding = sizes.sum() * (2 * a * mean * np.sqrt(-np.log(mean)) + a**2) * np.exp(13 * a)
        return plus - minus, arithmetic + rounding

    def _float32_errors(self, queries: RoundedSamples) -> Floats:
        return self.kernel.float32_errors(queries.norms, queries.mean_length, subtracts_norms=True)

    def evaluator(
        self,
        single: bool,
        n_threads: int,
        monitor: Monitor,
        *,
        rows: Samples | None = None,
        columns: Samples | None = None,
    ) -> FormulaEvaluator:
        sides = rows or self.samples, columns or self.samples
        return ProductEvaluator(self.kernel, *sides, single, n_threads, monitor)


def _shares(samples: RoundedSamples) -> Floats:
    """How far rounding moves each row, over its length."""
    return samples.moves / np.maximum(np.sqrt(samples.norms), 1e-30)
