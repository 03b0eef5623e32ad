"""The way in to training, for every kernel machine and for estimators, searches and commands."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from fastsvm._dual.problem import Outcomes
from fastsvm._dual.solver import Stop
from fastsvm._dual.trainer import SMALL, Settings, UnboundedError
from fastsvm._kernels.matrices import FormulaMatrix, KernelMatrix, StoredMatrix
from fastsvm._model.model import KernelModel
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor
from fastsvm._train.classification import fit_classifiers
from fastsvm._train.huge_columns import centred, refit, worst_stop
from fastsvm._train.novelty import fit_detectors
from fastsvm._train.outputs import fit_outputs
from fastsvm._train.repeats import find_repeats
from fastsvm._train.task import Task

# With rows this long, nearly all the time of a small fit is in K.
_LONG_ROW = 1024
_WEIGHT_REACH = 1e140
_FIT = {
    "classifier": fit_classifiers,
    "regressor": fit_outputs,
    "multilabel": fit_outputs,
    "one_class": fit_detectors,
    "ball": fit_detectors,
}
_UNBOUNDED = {
    "classifier": "C=inf asks for a hard margin, but the classes are not separable with this "
    "kernel (to float64 precision). Use a finite C, or scale the features.",
    "regressor": "C=inf asks for every target to be fitted to within epsilon, but this kernel "
    "cannot do that (to float64 precision). Use a finite C.",
}
_SCALE_ADVICE = "Consider pre-processing your data with StandardScaler or MinMaxScaler."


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


def fit(
    matrix: KernelMatrix, task: Task, settings: Settings, monitor: Monitor
) -> list[KernelModel]:
    """A model for each C, as if `matrix` were precomputed. All have the same `support`, and no
    `vectors`, unless they are of a linear kernel whose columns had to be scaled."""

    def fit_on(matrix: KernelMatrix) -> list[KernelModel]:
        n = len(matrix.diagonal)
        if n <= SMALL and matrix.row_length >= _LONG_ROW:
            # A small problem keeps no kernel values from one attempt or fold to the next.
            rows, evaluator = np.arange(n), matrix.evaluator(False, settings.n_threads, monitor)
            matrix = StoredMatrix(evaluator.block(rows, rows, symmetric=True), rows, matrix)
        if repeats := find_repeats(matrix, task):
            return repeats.spread(_FIT[task.machine](matrix, repeats.merged(), settings, monitor))
        return _FIT[task.machine](matrix, task, settings, monitor)

    _check_weight_scale(task)
    models = None
    linear = matrix if isinstance(matrix, FormulaMatrix) and matrix.kernel.is_linear else None
    if linear and task.machine == "ball":  # It moves with the rows, but for its intercept and norm.
        return fit_on(FormulaMatrix(linear.kernel, centred(linear.X)[0], balanced=False))
    with suppress(UnboundedError):
        models = fit_on(matrix)
    if (
        linear
        and task.machine != "one_class"
        and (models is None or max(map(worst_stop, models)) >= Stop.STALLED)
    ):
        models = refit(linear, task, settings.tol, models, fit_on)
    if models is None:
        raise ValueError(_UNBOUNDED.get(task.machine, _UNBOUNDED["classifier"]))
    return models


def _check_weight_scale(task: Task) -> None:
    """Where the coefficients sum to a share of the weights, the objective goes as their square."""
    if task.nu is None or task.machine == "regressor":
        return
    if not 1 / _WEIGHT_REACH <= (largest := task.weights.max()) <= _WEIGHT_REACH:
        raise ValueError(
            f"The largest weight is {largest:g}, and with nu it must be from {1 / _WEIGHT_REACH:g} "
            f"to {_WEIGHT_REACH:g}. Divide all the weights by it, which changes no prediction."
        )


def pruned(model: KernelModel) -> KernelModel:
    """Without the support vectors that only other models of its path have."""
    used = model.dual_coef.any(axis=0)
    classes = np.arange(len(model.n_support)).repeat(model.n_support)
    return model._replace(
        support=model.support[used],
        n_support=np.bincount(classes[used], minlength=len(model.n_support)),
        dual_coef=model.dual_coef.compress(used, axis=1),
        vectors=None if model.vectors is None else model.vectors[used],
    )


def with_vectors(
    model: KernelModel, matrix: KernelMatrix, kernel: Any, vectors: Any, n_threads: int = 1
) -> KernelModel:
    """The compiled model that takes new rows. `vectors` are the training rows in its `support`."""
    if model.vectors is not None:
        return model._replace(kernel=kernel).compiled()
    model = model._replace(kernel=kernel, vectors=vectors, centre=matrix.centre).compiled(n_threads)
    if model.centre is None:
        return model
    shift = model.expansion.values(model.centre[None], 1, Monitor())[:, 0]
    return model._replace(intercept=model.intercept - shift)


def why_unconverged(
    outcomes: Outcomes, tol: float, max_iter: int, advice: str = _SCALE_ADVICE
) -> str | None:
    if not np.count_nonzero(outcomes["stop"]):
        return None
    stalled = outcomes[outcomes["stop"] >= Stop.STALLED.value]
    if len(stalled):
        return _stall_message(stalled, len(outcomes), tol) + advice
    if Stop.HALTED in outcomes["stop"]:
        return "Solver terminated early, as a callback asked."
    return f"Solver terminated early (max_iter={max_iter}).  {advice}"


def _stall_message(stalled: Outcomes, n_problems: int, tol: float) -> str:
    failed = stalled[stalled["stop"] == Stop.FAILED.value]
    worst = failed if len(failed) else stalled
    with np.errstate(all="ignore"):
        excess = np.nan_to_num(worst["kkt_violation"] / worst["tolerance"])
    where = f" in {len(worst)} of {n_problems} problems" if n_problems > 1 else ""
    state = (
        f"the optimum{where}, with a KKT violation of {worst['kkt_violation'][excess.argmax()]:.2g}"
        f", which is {excess.max():.2g} times what tol={tol} allows."
    )
    if len(failed):
        return (
            f"Solver stalled far from {state} The fit has failed: the model is only the best one "
            "seen, and may be a constant. The likely cause is unscaled features, a very large C, "
            "gamma or degree, a very small nu, or an indefinite kernel. "
        )
    return (
        f"Solver stalled near {state} That is small beside the decision values, so the model is "
        "usable. The likely cause is a very small tol, unscaled features or a very large C. "
    )
