"""The minimum of a convex function along a line, from its derivative alone."""

from collections.abc import Callable

_MAX_TRIALS = 100


def find_step(rise: Callable[[float], float], descent: float) -> float:
    """Return a step where the derivative, rise(step) - descent, is in [-descent / 30, 0].

    `rise` never decreases and starts at zero. Its last call is with the step returned. The search
    is regula falsi in its Illinois form, starting from Newton's step of 1.
    """
    low, low_slope = 0.0, -descent
    high = high_slope = slope = 0.0
    trial = 1.0
    for _ in range(_MAX_TRIALS):
        step, previous = trial, slope
        slope = rise(step) - descent
        # A small positive slope proves nothing: it may lie far up the other side.
        if not (slope < -descent / 30 or slope > 1e-6 * descent):
            break
        if slope < 0:
            low, low_slope = step, slope
            high_slope /= 2 if previous < 0 else 1
        else:
            high, high_slope = step, slope
            low_slope /= 2 if previous > 0 else 1
        if not high:
            trial = step * descent / max(slope + descent, descent / 10)
        elif high - low <= 1e-9 * high:
            break
        else:
            trial = low + (high - low) * low_slope / (low_slope - high_slope)
    return step
