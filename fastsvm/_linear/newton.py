"""Newton's method on the primal, with a line search (Keerthi and DeCoste, 2005).

A loss with kinks is smoothed by the term mu |alpha - centre|^2 / 2 in its dual. Moving the centre
to alpha after each rough solve, as mu falls, converges to the unsmoothed optimum: this is the
augmented Lagrangian method with semismooth Newton steps (Li, Sun and Toh, 2018).
"""

import math

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.line_search import find_step
from fastsvm._linear.problem import Problem, inner
from fastsvm._linear.screening import Screen
from fastsvm._linear.systems import NewtonSystem
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats

# The centre moves once Newton's method has less than this share of the loss gap left to gain.
_SOLVED = 0.1
_MU_FACTOR = 0.3
# Short steps for this long mean that mu has fallen too far.
_STEPS_BEFORE_EASING = 10
_MAX_ROUND_STEPS = 20
_MAX_IDLE_ROUNDS = 3
# A relative decrease that is lost in rounding.
_NOTHING = 1e-15


class Newton:
    """Improves `weights` and `terms` in place. The residuals must be those of the weights."""

    system_type = NewtonSystem

    def __init__(
        self, problem: Problem, terms: loops.Terms, weights: Floats, mu: float, tracker: Tracker
    ) -> None:
        self.problem, self.loss, self.rows = problem, problem.loss, problem.rows
        self.weights, self.tracker = weights, tracker
        self.system, self.screen = self.system_type(problem), Screen(problem, terms)
        self.mu, self.least_mu = mu, 1e-12 * min(mu, problem.target_size)
        self.recentred_at, self.loss_gap_then = -math.inf, 0.0
        self.eased_at = math.inf
        self.dual_weights: Floats

    def run(self) -> None:
        """Alternate between a check of every row and steps on the rows near their kinks."""
        n_idle = self.tracker.n_idle = 0
        while True:
            terms, was_screened = self.screen.everything, self.screen.reset()
            # The alphas come from the last step: new ones would magnify the residuals' rounding.
            self.dual_weights = self.problem.dual_weights(terms)
            finished = self.problem.certify(terms, self.weights, self.dual_weights, self.tracker)
            if finished or self.tracker.stalled or n_idle == _MAX_IDLE_ROUNDS:
                return
            self._update_alphas(terms)
            if was_screened and self.tracker.last_objective > self.tracker.objective:
                # Rows that were set aside mattered, so go part of the way back.
                self.screen.widen()
                self._search(terms, self.tracker.weights - self.weights)
            n_idle = 0 if self._round(self.tracker.objective) else n_idle + 1
            self.problem.score(terms, self.weights)

    def _round(self, objective: float) -> bool:
        """Step until done, or until the rows set aside may matter. Return whether it helped."""
        tracker, goal, helped = self.tracker, self.tracker.goal * objective, False
        for _ in range(_MAX_ROUND_STEPS):
            terms = self.screen.narrow(self.system.step_work)
            direction = self.system.direction(
                terms,
                self._zone_alpha(terms),
                self.weights - self.dual_weights,
                self.loss.curvature + self.mu,
            )
            step, decrease = self._search(terms, direction)
            self.screen.record(direction, step)
            tracker.n_iter += 1
            # The objective itself can be far above its minimum, and is no measure of rounding.
            size = max(tracker.lower_bound, inner(self.weights, self.weights) / 2)
            stuck = not decrease > _NOTHING * size
            helped |= not stuck
            gradient = self.weights - self.dual_weights
            steepness, loss_gap = inner(gradient, gradient) / 2, self.loss.measure(terms)[1]
            tracker.report(steepness + loss_gap, objective)
            if steepness + loss_gap <= goal or tracker.exhausted:
                break
            # The last decrease bounds the next one only if the quadratic model was right.
            to_gain = steepness if 0 < step < 0.7 else min(steepness, decrease)
            if (
                self.mu
                and loss_gap > goal / 2
                and (stuck or self._solved(terms, to_gain, loss_gap))
            ):
                self._recentre(terms, loss_gap)
            elif stuck:
                break
            elif step < 0.01 and tracker.n_iter >= self.eased_at + _STEPS_BEFORE_EASING:
                self._ease(terms)
            if self.screen.stale:
                break
        return helped

    def _solved(self, terms: loops.Terms, to_gain: float, loss_gap: float) -> bool:
        """Whether alpha is accurate enough to become the centre.

        The second test is for tiny alphas, whose error must be small beside their own change.
        """
        if to_gain > _SOLVED * loss_gap:
            return False
        change = terms.alpha - terms.centre
        return to_gain <= self.mu * inner(terms.cost[:, None] * change, change)

    def _zone_alpha(self, terms: loops.Terms) -> Floats:
        """Moving the centre throws rows out of the zone, but most return. The midpoint has both."""
        just_moved = self.recentred_at == self.tracker.n_iter
        return (terms.alpha + terms.centre) / 2 if just_moved else terms.alpha

    def _recentre(self, terms: loops.Terms, loss_gap: float) -> None:
        # A lower mu cuts the loss gap faster but makes Newton's task harder.
        easy = self.tracker.n_iter - self.recentred_at <= 2 and self.system.n_cg_steps < 30
        if loss_gap >= (0.03 if easy else 0.6) * self.loss_gap_then:
            self.mu = max(_MU_FACTOR * self.mu, self.least_mu)
        self.recentred_at, self.loss_gap_then = self.tracker.n_iter, loss_gap
        self.eased_at = self.recentred_at
        self.screen.band *= 2
        terms.centre[:] = terms.alpha
        self._update_alphas(terms)

    def _ease(self, terms: loops.Terms) -> None:
        """Undo some of the fall in mu, which has left the steps too short."""
        self.mu, self.eased_at = self.mu / _MU_FACTOR**2, self.tracker.n_iter
        self._update_alphas(terms)

    def _update_alphas(self, terms: loops.Terms) -> None:
        alpha = np.empty(terms.alpha.shape)
        self.loss.best_alphas(terms, self.mu, terms.residual, 0.0, alpha)
        self.problem.accept(terms, alpha, self.dual_weights)

    def _search(self, terms: loops.Terms, direction: Floats) -> tuple[float, float]:
        """Move along the direction. Return the step, and the decrease that the model predicted."""
        descent = inner(self.dual_weights - self.weights, direction)
        if not descent > 0:
            return 0.0, 0.0
        move = self.rows.multiply(terms.index, direction)
        alpha, length = np.empty(move.shape), inner(direction, direction)

        def rise(step: float) -> float:
            self.tracker.monitor.check()
            return step * length + self.loss.best_alphas(terms, self.mu, move, step, alpha)

        step = find_step(rise, descent)
        self.weights += step * direction
        terms.advance(move, step)
        self.problem.accept(terms, alpha, self.dual_weights)
        return step, max(step, 1) * descent / 2
