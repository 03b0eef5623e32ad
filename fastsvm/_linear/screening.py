"""Setting aside the rows whose alpha is unlikely to change during the next Newton steps.

This is a guess from how fast the scores move. The certificate always uses every row.
"""

import math

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Problem, inner
from fastsvm._runtime.arrays import Floats, Indices

# Rows stay if they are within this many typical moves of a score from a kink.
_SAFETY = 12.0
# This many cycles spent on rows cost no more than the rest of a step.
_FREE_CYCLES = 5e4
_N_PROBES = 64


class Screen:
    def __init__(self, problem: Problem, terms: loops.Terms) -> None:
        self.problem = problem
        self.everything = self.active = terms
        self.positions: Indices | slice = slice(None)
        self.row_work = problem.rows.mean_entries * terms.alpha.shape[1]
        self.worthwhile = len(terms.index) * self.row_work > 2 * _FREE_CYCLES
        if self.worthwhile:
            self.probe = problem.scorer(
                problem.index[:: 1 + len(problem.index) // _N_PROBES].copy()
            )
        self.safety = _SAFETY
        self.band = self.last_band = self.room = math.inf

    @property
    def stale(self) -> bool:
        return self.room < 0

    def reset(self) -> bool:
        """Take every row back. Return whether any had been set aside."""
        screened = self.active is not self.everything
        if screened:
            self.everything.centre[self.positions] = self.active.centre
            self.everything.alpha[self.positions] = self.active.alpha
        self.active, self.positions = self.everything, slice(None)
        self.last_band = self.room = math.inf
        return screened

    def widen(self) -> None:
        self.safety *= 2
        self.band *= 2

    def record(self, direction: Floats, step: float) -> None:
        """Note how far a step moved the scores of a few rows."""
        if self.worthwhile:
            move = self.probe(direction)
            typical = math.sqrt(inner(move, move) / move.size)
            # A step that was cut short will be followed by more in the same direction.
            self.band = self.safety * typical * max(step, min(10 * step, 1.0))
            self.room -= 3 * step * typical

    def narrow(self, step_work: float) -> loops.Terms:
        """The rows for the next step, which costs `step_work` however few they are."""
        terms, n_free = self.active, int(max(_FREE_CYCLES, step_work / 4) / self.row_work)
        if self.band >= self.last_band / 2 or len(terms.index) < 2 * n_free:
            return terms
        self.last_band = band = self.band
        distances = self.problem.loss.kink_distance(terms)
        if np.count_nonzero(distances <= band) <= n_free:
            band = np.partition(distances, n_free)[n_free]
        keep = np.flatnonzero(distances <= band)
        if len(keep) < 0.6 * len(terms.index):
            # Copy first, so that the kept rows keep their centres if `terms` is `everything`.
            self.active, self.room = terms.take(keep), min(self.room, band)
            # Centred on its alpha, a row away from its kinks keeps that alpha under any mu.
            self.everything.centre[self.positions] = terms.alpha
            self.everything.alpha[self.positions] = terms.alpha
            self.positions = keep if isinstance(self.positions, slice) else self.positions[keep]
        return self.active
