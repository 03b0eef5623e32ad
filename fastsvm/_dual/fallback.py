"""What to return from a solve that has stalled far from its optimum."""

from typing import TYPE_CHECKING

import numpy as np

from fastsvm._dual import primal
from fastsvm._dual.factor import pivoted_cholesky
from fastsvm._dual.interior import interior_point
from fastsvm._dual.problem import Outcomes
from fastsvm._dual.solver import Stop
from fastsvm._runtime.blas import single_blas_thread

if TYPE_CHECKING:
    from fastsvm._dual.trainer import Trainer

# A stalled fit is near the optimum if its violation is under this share of the problem's scale, or
# if its objective is within this share of the optimum.
NEAR = 0.01
# A product's rounding errors mostly cancel, and leave under this share of their sum.
_TYPICAL_NOISE = 0.25
# Smaller Cs are those at which the terms of a product add up to these multiples of the targets.
# Float64 resolves the largest, and an indefinite kernel may need the least. A problem on under
# one part in `_MANY_PARTS` of the rows is one of many, and tries only one.
_REACHES, _MANY_PARTS = (1e11, 1e5, 1e8, 1e14), 8
_ROUGH_RANK, _ROUGH_STEPS = 200, 40


class Fallback:
    """Keeps the best model that a trainer has passed on its way. The first is w = 0."""

    def __init__(self, trainer: "Trainer") -> None:
        self.trainer = trainer
        self.best: primal.Primal | None = None

    def consider(self) -> primal.Primal:
        """Judge the trainer's point, allowing for the rounding that its predictions will have."""
        trainer = self.trainer
        sizes = trainer.matrix.error_scale[trainer.samples]
        with np.errstate(all="ignore"):
            errors = _TYPICAL_NOISE * trainer.solver.noise() * sizes / (sizes.max() or 1.0)
            found = primal.best_multiple(trainer.problem, trainer.alpha, trainer.product, errors)
        best = self.best or primal.constant_model(trainer.problem)
        self.best = found if found.objective < best.objective else best
        return self.best

    def settle(self, outcome: Outcomes) -> None:
        """Unless `outcome` is near the optimum, move to the best model and describe that."""
        trainer = self.trainer
        with single_blas_thread(), np.errstate(all="ignore"):
            if outcome["kkt_violation"] + outcome["noise"] <= NEAR * outcome["scale"]:
                # An indefinite kernel's optimum can be a terrible model.
                constant = primal.constant_model(trainer.problem)
                if self._as_it_stands().objective <= constant.objective:
                    return
            self.consider()
            if trainer.problem.bound[1].any():  # A novelty detector has no C.
                self._try_smaller_costs()
            trainer.move_exactly(self.consider().alpha)
            best = self._as_it_stands()
        outcome["intercept"], outcome["width"] = best.intercept, best.width
        outcome["squared_norm"] = np.sum(trainer.beta * trainer.product)
        outcome["duality_gap"] = best.objective + outcome["dual_objective"]
        outcome["noise"] = trainer.solver.noise()
        if not abs(outcome["duality_gap"]) <= NEAR * abs(best.objective):
            outcome["stop"] = Stop.FAILED

    def _as_it_stands(self) -> primal.Primal:
        problem, product = self.trainer.problem, self.trainer.product
        return primal.judged(problem, self.trainer.alpha, product, np.zeros_like(product))

    def _try_smaller_costs(self) -> None:
        """A C that float64 can handle often gives a far better model than any point of SMO's."""
        trainer, problem = self.trainer, primal.with_plain_loss(self.trainer.problem)
        diagonal = trainer.matrix.diagonal[trainer.samples]
        F = pivoted_cholesky(trainer.exact, trainer.samples, diagonal, _ROUGH_RANK, rough=True)
        if F is None:
            return
        size = problem.bound.sum() * np.abs(diagonal).mean() / problem.linear.std()
        is_large = _MANY_PARTS * len(diagonal) > len(trainer.matrix.diagonal)
        for share in np.unique(np.minimum(np.array(_REACHES[: None if is_large else 1]) / size, 1)):
            smaller = problem._replace(bound=share * problem.bound)
            alpha, _ = interior_point(
                F, smaller, abs(diagonal), _ROUGH_STEPS, trainer.settings.n_threads, trainer.monitor
            )
            trainer.move_exactly(alpha)
            self.consider()
