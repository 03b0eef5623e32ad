"""From checked data and parameters to a solution of plain arrays, for every kernel machine.

The estimators and the command line both train through this module.
"""

import math
import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsvm._dual.solver import Stop
from fastsvm._dual.trainer import Outcome, Settings, UnboundedError
from fastsvm._kernels.matrices import FormulaMatrix, Kernel, KernelMatrix, StoredMatrix
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor
from fastsvm._train.machines import fit_novelty, fit_regression
from fastsvm._train.pairs import fit_pairs, largest_nu

# Five million pairs, whose records alone take gigabytes.
MAX_CLASSES = 3200

_ONE_CLASS = "all samples with positive weights belong to the same class"
_SCALE_ADVICE = "Consider pre-processing your data with StandardScaler or MinMaxScaler."


class Solution(NamedTuple):
    """The fields of `pairs.Classifier`, for any machine. A pair's first class is positive."""

    support: Indices
    n_support: Indices
    dual_coef: Floats
    outcomes: Outcome
    factors: Floats = np.ones(1)
    sigmoids: Floats = np.zeros((2, 0))


def solver_settings(
    tol: float, max_iter: int, shrinking: bool, cache_size: float, n_jobs: int | None
) -> Settings:
    """`cache_size` is in MiB, and a `max_iter` of -1 is no limit."""
    return Settings(
        tol=float(tol),
        max_iter=sys.maxsize if max_iter == -1 else min(int(max_iter), sys.maxsize),
        shrinking=bool(shrinking),
        cache_bytes=int(min(float(cache_size) * 2**20, sys.maxsize // 2)),
        n_threads=thread_count(n_jobs),
    )


def kernel_matrix(kernel: Kernel, X: Matrix, *, balanced: bool) -> KernelMatrix:
    """`balanced` says whether each problem's dual coefficients sum to zero."""
    if kernel.name == "precomputed":
        return StoredMatrix(X)
    return FormulaMatrix(kernel, X, balanced=balanced)


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes} classes, and one machine for each pair of more than "
            f"{MAX_CLASSES} would not fit in memory. If y is a quantity, use SVR; "
            "if these are classes, use LinearSVC."
        )


def check_class_weights(
    labels: Indices,
    weights: Floats,
    row_weights: Floats,
    nu: float | None,
    advice: str = "Lower nu, or use class_weight='balanced'.",
) -> None:
    """`weights` are `row_weights` times the weights of the classes."""
    if np.count_nonzero(np.bincount(labels, weights)) < 2:
        problem = "Invalid input -" if nu is None else "The specified nu is infeasible:"
        raise ValueError(f"{problem} {_ONE_CLASS}.")
    if nu is None:
        return
    limit = max(largest_nu(labels, weights), largest_nu(labels, row_weights))
    if nu > limit:
        digits = 3 - math.floor(math.log10(limit))  # Round down, so that the advice works.
        raise ValueError(
            f"The specified nu is infeasible: got {nu}, but with classes of these "
            f"weights it can be at most {math.floor(limit * 10**digits) / 10**digits}. " + advice
        )


def train_classifier(
    matrix: KernelMatrix,
    labels: Indices,
    n_classes: int,
    weights: Floats,
    row_weights: Floats,
    C: float,
    nu: float | None,
    settings: Settings,
    monitor: Monitor,
    folds: Indices | None = None,
    start: Floats | None = None,
) -> Solution:
    """C-SVC, or nu-SVC if `nu` is given and C is 1. `folds` asks for Platt's sigmoids."""
    train = partial(fit_pairs, matrix, labels, n_classes, settings, monitor)
    cost: float | Floats = C
    if nu is not None and nu > largest_nu(labels, weights):
        # Class weights alone put nu out of reach. Without them, nu gives a C for them to multiply.
        cost, nu = np.abs(train(row_weights, 1.0, nu).factors), None
    try:
        return Solution(*train(weights, cost, nu, folds, start))
    except UnboundedError:
        raise ValueError(
            "C=inf asks for a hard margin, but the classes are not separable with this "
            "kernel (to float64 precision). Use a finite C, or scale the features."
        ) from None


def train_regressor(
    matrix: KernelMatrix,
    targets: Floats,
    weights: Floats,
    C: float,
    epsilon: float,
    nu: float | None,
    settings: Settings,
    monitor: Monitor,
    starts: Floats | None = None,
) -> Solution:
    """epsilon-SVR, or nu-SVR if `nu` is given, for each row of `targets`."""
    try:
        beta, outcomes = fit_regression(
            matrix, targets, weights, C, epsilon, nu, starts, settings, monitor
        )
    except UnboundedError:
        raise ValueError(
            "C=inf asks for every target to be fitted to within epsilon, but this kernel "
            "cannot do that (to float64 precision). Use a finite C."
        ) from None
    support = np.flatnonzero(beta.any(axis=0))
    return Solution(support, np.array([len(support)]), beta.take(support, 1), outcomes)


def train_detector(
    matrix: KernelMatrix,
    weights: Floats,
    nu: float,
    ball: bool,
    settings: Settings,
    monitor: Monitor,
    start: Floats | None = None,
) -> Solution:
    """The one-class machine, or with `ball` SVDD in the one-class machine's scale."""
    beta, outcome = fit_novelty(matrix, weights, nu, ball, start, settings, monitor)
    support = beta.nonzero()[0]
    outcomes = Outcome(*np.array([outcome]).T)
    return Solution(support, np.array([len(support)]), beta[None, support], outcomes)


def why_unconverged(
    outcomes: Outcome, tol: float, max_iter: int, advice: str = _SCALE_ADVICE
) -> str | None:
    if not outcomes.stop.any():
        return None
    if Stop.STALLED in outcomes.stop:
        return (
            f"Solver stalled with a KKT violation of {outcomes.kkt_violation.max():.2g} "
            f"(tol={tol}): float64 cannot resolve this problem any further. The likely cause is "
            "unscaled features, a very large C, gamma or degree, or a very small tol. " + advice
        )
    if Stop.HALTED in outcomes.stop:
        return "Solver terminated early, as a callback asked."
    return f"Solver terminated early (max_iter={max_iter}).  {advice}"
