"""The lasso problem  g's + s'Hs / 2 + |w + s|_1,  given the matrix H.

Coordinate descent finds the signs. Where it crawls, an active-set method finds the values (Lee,
Battle, Raina and Ng, 2007).
"""

import math

import numpy as np

from fastsvm._linear.cholesky import Cholesky
from fastsvm._linear.compiled import loops
from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.threads import Monitor

_MAX_FACE_SOLVES = 20
_SWEEPS_PER_SOLVE = 30


def solve_on_gram(
    hessian: Floats, weights: Floats, gradient: Floats, tolerance: float, monitor: Monitor
) -> None:
    """Update the weights and the gradient until no optimality condition is off by `tolerance`."""
    for _ in range(_MAX_FACE_SOLVES):
        if loops.descend_on_gram(hessian, weights, gradient, tolerance, _SWEEPS_PER_SOLVE):
            return
        _minimise_on_face(hessian, weights, gradient, monitor)


def _minimise_on_face(hessian: Floats, weights: Floats, gradient: Floats, monitor: Monitor) -> None:
    """Move to the minimum with the weights' signs fixed, dropping each one that reaches zero."""
    support = np.flatnonzero(weights)
    if not len(support):
        return
    block = hessian.take(support, axis=0).take(support, axis=1)
    # The inflation turns a flat direction into a long step, which ends at a weight's zero.
    factor = Cholesky(block, monitor, inflation=1e-12)
    values = weights[support]
    signs = np.sign(values)
    direction = -factor.solve(gradient[support] + signs)
    constraints = np.empty((len(support), len(support)))
    for n_dropped in range(len(support)):
        monitor.check()
        room = np.where(direction * signs < 0, -values / direction, math.inf)
        first = room.argmin()
        values += min(room[first], 1.0) * direction
        if room[first] >= 1:
            break
        # Holding a weight at zero is a rank-one change of the inverse.
        unit = np.zeros(len(support))
        unit[first] = 1
        column = factor.solve(unit) - constraints[:n_dropped, first] @ constraints[:n_dropped]
        values[first] = signs[first] = 0
        if not column[first] > 0:
            break
        constraints[n_dropped] = column / math.sqrt(column[first])
        direction = (1 - room[first]) * (direction - column * (direction[first] / column[first]))
        direction[signs == 0] = 0
    change = np.zeros(len(weights))
    change[support] = values - weights[support]
    weights[support] = values
    gradient += hessian @ change
