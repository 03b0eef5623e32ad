"""Training a machine for several values of C, which share kernel values and warm starts."""

from typing import NamedTuple

import numpy as np

from fastsvm._dual.path import grow, pivoting_work, run_path
from fastsvm._dual.solver import Stop
from fastsvm._dual.trainer import (
    SMALL,
    SMALL_TARGET,
    TRUSTED_ROUNDING,
    Outcome,
    Settings,
    Trainer,
)
from fastsvm._dual.variables import feasible_point
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._model.pairwise import fit_sigmoids
from fastsvm._model.probability import N_FOLDS
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor
from fastsvm._train import formulations
from fastsvm._train.formulations import DualProblem
from fastsvm._train.pairs import Pairs
from fastsvm._train.schedule import train_all
from fastsvm._train.training import Solution

# Up to this size, checking each float32 solution costs more than float32 saves along a path.
_EXACT_ROWS = 1024
# With more free variables, pivoting on a large problem measures slower than SMO in float32.
_MOST_FREE = 300
_CYCLES_PER_SMO_STEP = 700


class Trace(NamedTuple):
    """One problem's solutions, a row for each C. `outcomes` has a column for each."""

    betas: Floats
    products: Floats
    outcomes: Floats


class Solutions(NamedTuple):
    """A `Solution` for each C along the first axis, over the support vectors of any of them."""

    support: Indices
    n_support: Indices
    dual_coef: Floats
    outcomes: Floats  # Shape (values of C, fields of `Outcome`, problems).
    sigmoids: Floats

    def at(self, step: int) -> Solution:
        used = self.dual_coef[step].any(axis=0)
        classes = np.arange(len(self.n_support)).repeat(self.n_support)
        return Solution(
            self.support[used],
            np.bincount(classes[used], minlength=len(self.n_support)),
            self.dual_coef[step].compress(used, axis=1),
            Outcome(*self.outcomes[step]),
            sigmoids=self.sigmoids[step],
        )


def follow(trainer: Trainer, rows: Indices, problem: DualProblem, Cs: Floats) -> Trace:
    """Solve for each C, in increasing order. `problem` is the one for C = 1.

    Small problems go to `run_path` at once. Large ones start with the trainer, which can use
    float32, and change over when pivoting promises to be quicker. Whatever `run_path` cannot
    finish goes back to the trainer, which has other methods.
    """
    n, tol, solver = len(rows), trainer.settings.tol, trainer.solver
    betas, products = np.empty((2, len(Cs), n))
    trace = Trace(betas, products, np.empty((len(Outcome._fields), len(Cs))))
    may_pivot, step = problem.n_groups == 1, 0
    while step < len(Cs):
        start = None
        if may_pivot and (
            n <= _EXACT_ROWS if step == 0 else _should_pivot(trainer, trace, Cs, step)
        ):
            alpha = trainer.alpha if step else np.zeros((2, n))
            solver.load(rows, trainer.exact)
            step = run_path(
                solver,
                trainer.matrix.error_scale,
                problem,
                Cs,
                step,
                alpha,
                *trace,
                tol * (0.8 if n > SMALL else SMALL_TARGET),
                tol * TRUSTED_ROUNDING,
                50 * n if n <= _EXACT_ROWS else 0,
            )
            if step == len(Cs):
                break
            may_pivot, start = False, trainer.alpha
        scaled = problem._replace(
            bound=Cs[step] * problem.bound,
            totals=None if problem.totals is None else Cs[step] * problem.totals,
        )
        if step and start is None and Outcome(*trace.outcomes).stop[step - 1] == Stop.CONVERGED:
            outcome = _advance(
                trainer, scaled, Cs[step] / Cs[step - 1], trace.outcomes[:, step - 1]
            )
        else:
            trainer.load(rows)
            trainer.pose(scaled, feasible_point(scaled, start))
            outcome = trainer.finish(tol)
        trace.betas[step], trace.products[step] = np.subtract(*trainer.alpha), trainer.product
        trace.outcomes[:, step] = outcome
        step += 1
    return trace


def _advance(trainer: Trainer, problem: DualProblem, ratio: float, last: Floats) -> Outcome:
    """Go on from the trainer's last solution to that of a problem with wider bounds."""
    before, solver = Outcome(*last), trainer.solver
    if not grow(solver.variables, problem.bound, ratio, True):
        trainer.pose(problem, trainer.alpha)
        solver.survey()
        return before._replace(n_iter=0, duality_gap=solver.variables.summary()["duality_gap"])
    if trainer.evaluator is not trainer.exact and not trainer.auditor.suits_float32(
        problem.linear, problem.bound
    ):
        trainer.load(trainer.samples)
    trainer.pose(problem, trainer.alpha)
    return trainer.finish(trainer.settings.tol)


def _should_pivot(trainer: Trainer, trace: Trace, Cs: Floats, step: int) -> bool:
    alpha, n, ratio = trainer.alpha, len(trainer.samples), Cs[step] / Cs[step - 1]
    n_free = int(np.count_nonzero((alpha > 0) & (alpha < trainer.problem.bound)))
    last = Outcome(*trace.outcomes[:, step - 1])
    if last.stop or n_free > _MOST_FREE or n_free == np.count_nonzero(alpha):
        return False
    smo = _CYCLES_PER_SMO_STEP * last.n_iter * ratio**0.5
    # The change of precision computes every product anew, and empties the cache.
    rows = 0.0 if trainer.evaluator is trainer.exact else trainer.matrix.row_length / 10 - 2
    return bool(pivoting_work(n, n_free, ratio) + rows * n * np.count_nonzero(alpha) < smo)


def classifier_path(
    matrix: KernelMatrix,
    labels: Indices,
    n_classes: int,
    weights: Floats,
    Cs: Floats,
    folds: Indices | None,
    settings: Settings,
    monitor: Monitor,
) -> Solutions:
    """C-SVC for each pair of classes. `folds` asks for Platt's sigmoids."""
    pairs = Pairs(labels, n_classes, weights)
    matrix.layout = pairs.by_class
    order = pairs.live[np.argsort(-pairs.sizes, kind="stable")]
    outcomes = np.repeat(pairs.default_outcomes()[None], len(Cs), axis=0)
    sigmoids = np.zeros((len(Cs), 2, 0 if folds is None else len(pairs.classes)))

    all_rows, starts, positive, places = pairs.members(order)
    problems = formulations.c_svc(positive, weights[all_rows])
    betas = np.empty((len(Cs), len(all_rows)))

    def train(trainer: Trainer, task: int) -> None:
        pair, span = order[task], slice(starts[task], starts[task + 1])
        rows = all_rows[span]
        full = follow(trainer, rows, problems.part(task, span), Cs)
        betas[:, span], outcomes[:, :, pair] = full.betas, full.outcomes.T
        if folds is None:
            return
        # Held-out rows stay in the problem with bounds of zero, and so get decision values.
        values, stops = _decision_values(full), Outcome(*outcomes[:, :, pair].T).stop
        for held_out in (folds[rows] == fold for fold in range(N_FOLDS)):
            problem = formulations.c_svc(positive[span], weights[rows] * ~held_out)
            partial = follow(trainer, rows, problem, Cs)
            np.copyto(values, _decision_values(partial), where=held_out)
            np.maximum(stops, Outcome(*partial.outcomes).stop, out=stops)
        edges = np.arange(len(Cs) + 1) * len(rows)
        sigmoids[:, :, pair] = fit_sigmoids(
            values.ravel(), np.tile(positive[span], len(Cs)), edges
        ).T

    largest = int(pairs.sizes.max())
    with single_blas_thread():
        train_all(train, len(order), largest, matrix, settings, monitor, for_paths=True)
    used = betas.any(axis=0)
    model = pairs.assemble([(all_rows[used], places[used], betas[:, used])])
    return Solutions(*model, outcomes, sigmoids)


def _decision_values(trace: Trace) -> Floats:
    return trace.products + Outcome(*trace.outcomes).intercept[:, None]


def regressor_path(
    matrix: KernelMatrix,
    targets: Floats,
    weights: Floats,
    Cs: Floats,
    epsilon: float,
    nu: float | None,
    settings: Settings,
    monitor: Monitor,
) -> Solutions:
    """epsilon-SVR, or nu-SVR if `nu` is given, for each row of `targets`."""
    matrix.layout = rows = weights.nonzero()[0]

    def train(trainer: Trainer, task: int) -> tuple[Floats, Floats]:
        problem, offset = formulations.regression(targets[task, rows], weights[rows], epsilon, nu)
        trace = follow(trainer, rows, problem, Cs)
        Outcome(*trace.outcomes).intercept[:] += offset
        return trace.betas, trace.outcomes.T

    with single_blas_thread():
        results = train_all(
            train, len(targets), len(rows), matrix, settings, monitor, for_paths=True
        )
    betas = np.stack([betas for betas, _ in results], axis=1)
    outcomes = np.stack([outcomes for _, outcomes in results], axis=2)
    used = betas.any(axis=(0, 1))
    n_support, no_sigmoids = np.array([np.count_nonzero(used)]), np.zeros((len(Cs), 2, 0))
    return Solutions(rows[used], n_support, betas[:, :, used], outcomes, no_sigmoids)
