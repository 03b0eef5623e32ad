"""A head start for many one-vs-rest problems on wide sparse data.

Descent on such data waits for memory. One cache line holds a feature's float32 weights for a whole
group of problems, so sweeping the group costs little more than sweeping one. Only the alphas are
handed on: each problem is then finished and certified in float64.
"""

import math

import numpy as np

from fastsvm._linear.bases import take_columns
from fastsvm._linear.compiled import loops
from fastsvm._linear.problem import Loss
from fastsvm._linear.systems import MAX_FACTORED
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats

# What the rows have in common, such as the constant column, makes an exact step too short.
_RELAXATION = 1.4
_MIN_PROBLEMS = 8
_MAX_SWEEPS = 40
# What a sweep of the group costs, in sweeps of one problem.
_SWEEP_COST = 1.5
_CACHE_LINE = 64


def lane_groups(rows: loops.DesignMatrix, n_problems: int) -> list[range]:
    """Groups of about equal size, or none if sweeping together would not pay.

    They must not depend on the number of threads, since a group stops as one.
    """
    if not rows.sparse or rows.width <= MAX_FACTORED or n_problems < _MIN_PROBLEMS:
        return []
    n_groups = 2 * math.ceil(n_problems / (2 * loops.N_LANES))
    edges = [n_problems * group // n_groups for group in range(n_groups + 1)]
    return list(map(range, edges, edges[1:]))


def pack_columns(rows: loops.DesignMatrix) -> loops.DesignMatrix:
    """The same values with the common columns first, so that their weights stay in the cache."""
    by_count = np.argsort(~rows.column_counts(), kind="stable")
    return loops.DesignMatrix(take_columns(rows.matrix, by_count), rows.bias, rows.monitor)


def descend_together(
    rows: loops.DesignMatrix,
    loss: Loss,
    target: Floats,
    cost: Floats,
    trackers: list[Tracker],
    seed: int,
) -> Floats:
    """Return alphas. Like `target` and `cost`, they have a column for each tracker's problem."""
    size = rows.width * loops.N_LANES
    memory = np.zeros(size + _CACHE_LINE, dtype=np.float32)
    aligned = memory[-memory.ctypes.data % _CACHE_LINE // memory.itemsize :]
    weights = aligned[:size].reshape(rows.width, loops.N_LANES)
    alpha, order = np.zeros(target.shape), np.flatnonzero(cost.any(axis=1))
    duals = [0.0] * len(trackers)
    for count in range(min(_MAX_SWEEPS, trackers[0].max_iter // 3)):
        loops.shuffle(order, seed + count)
        sweeps = loops.sweep_lanes(rows, loss, order, target, cost, alpha, weights, _RELAXATION)
        n_wanted = 0
        for lane, (tracker, sweep) in enumerate(zip(trackers, sweeps, strict=True)):
            duals[lane] += sweep["gain"]
            tracker.n_iter += 1
            tracker.report(sweep["loss_gap"], duals[lane] + sweep["loss_gap"])
            # A sweep's loss gap is measured before its own steps, so it overstates what is left.
            if sweep["loss_gap"] > 1.5 * tracker.goal * duals[lane] and not tracker.exhausted:
                n_wanted += sweep["n_moved"]
        # Alone, each unfinished problem would visit only the rows that move it.
        if n_wanted < _SWEEP_COST * len(order):
            break
    return alpha if np.isfinite(sum(duals)) else np.zeros(alpha.shape)
