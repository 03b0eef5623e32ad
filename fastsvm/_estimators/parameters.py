"""The values that each estimator parameter accepts."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastsvm._kernels.table import KERNELS


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. It is both errors, as scikit-learn's is."""


class Rule(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def number(description: str, in_range: Callable[[Any], bool]) -> Rule:
    return Rule(description, lambda value: isinstance(value, float | Real) and in_range(value))


def integer(minimum: int) -> Rule:
    return Rule(
        f"an int >= {minimum}",
        lambda value: isinstance(value, int | Integral) and int(value) >= minimum,
    )


def one_of(*options: str) -> Rule:
    return Rule(
        f"one of {', '.join(map(repr, options))}",
        lambda value: isinstance(value, str) and value in options,
    )


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("a bool", lambda value: isinstance(value, bool | np.bool_))
FINITE = number("a finite number", math.isfinite)
POSITIVE = number("a finite number > 0", lambda value: 0 < value < math.inf)
NON_NEGATIVE = number("a finite number >= 0", lambda value: 0 <= value < math.inf)

# Parameters that mean the same in every estimator that has them.
COMMON_RULES: Mapping[str, Rule] = {
    "tol": POSITIVE,
    "verbose": BOOLEAN | integer(0),
    "warm_start": BOOLEAN,
    "n_jobs": NONE | Rule("a non-zero int", lambda n: isinstance(n, Integral) and n != 0),
    "class_weight": NONE | one_of("balanced") | Rule("a dict", lambda w: isinstance(w, dict)),
    "random_state": NONE
    | integer(0)
    | Rule("a RandomState", lambda state: isinstance(state, np.random.RandomState)),
}

KERNEL_RULES = {
    **COMMON_RULES,
    "kernel": one_of(*KERNELS, "precomputed") | Rule("a callable", callable),
    "degree": integer(0),
    "gamma": one_of("scale", "auto") | NON_NEGATIVE,
    "coef0": FINITE,
    "C": number("a number > 0", lambda C: C > 0),
    "nu": number("a number in (0, 1]", lambda nu: 0 < nu <= 1),
    "epsilon": NON_NEGATIVE,
    "shrinking": BOOLEAN,
    "cache_size": number("a number > 0", lambda size: size > 0),
    "max_iter": integer(-1),
}


def check_parameters(owner: str, values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, value in values.items():
        if (rule := rules.get(name)) and not rule.accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rule.description}. "
                f"Got {value!r} instead."
            )
