"""The `@kernel` decorator."""

import inspect
from collections.abc import Callable
from typing import Any, Self


class TunableKernel:
    """A kernel function with parameters that scikit-learn can get, set and clone.

    `kernel` makes one. Call it with two sets of rows for their kernel matrix, or with keywords
    alone for a copy with other values.
    """

    __module__ = "fastsvm"

    def __init__(self, function: Callable[..., Any], parameters: dict[str, Any]) -> None:
        self.function, self.parameters = function, parameters

    def __call__(self, *rows: Any, **parameters: Any) -> Any:
        """With two sets of rows, their kernel matrix. With none, a copy with other parameters."""
        changed = TunableKernel(self.function, dict(self.parameters)).set_params(**parameters)
        return self.function(*rows, **changed.parameters) if rows else changed

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The function's keyword parameters, with their current values."""
        return dict(self.parameters)

    def set_params(self, **parameters: Any) -> Self:
        """Change those values in place."""
        if unknown := parameters.keys() - self.parameters.keys():
            raise ValueError(f"The kernel {self!r} has no parameter {min(unknown)!r}.")
        self.parameters.update(parameters)
        return self

    def __sklearn_clone__(self) -> "TunableKernel":
        return self()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"{getattr(self.function, '__name__', self.function)}({settings})"


def kernel(function: Callable[..., Any]) -> TunableKernel:
    """Turn a function into a kernel that can be pickled and tuned by a search.

    Parameters
    ----------
    function : callable
        Takes two sets of rows and returns their kernel matrix. Its other parameters, which need
        defaults, become the estimator's ``kernel__<name>``.

    Returns
    -------
    kernel : TunableKernel
        Call it with keywords alone to get a copy with other values.

    Examples
    --------
    >>> import fastsvm
    >>> from scipy.spatial.distance import cdist
    >>> @fastsvm.kernel
    ... def cauchy(A, B, length=1.0):
    ...     return 1 / (1 + cdist(A, B, "sqeuclidean") / length**2)
    >>> fastsvm.SVC(kernel=cauchy).set_params(kernel__length=2.0)
    SVC(kernel=cauchy(length=2.0))
    """
    defaults = {}
    for parameter in list(inspect.signature(function).parameters.values())[2:]:
        if parameter.default is parameter.empty:
            raise TypeError(f"The kernel parameter {parameter.name!r} needs a default value.")
        defaults[parameter.name] = parameter.default
    if inspect.isfunction(function):
        # Pickle finds a function by name, and a decorator gives that name to the kernel.
        # `name.function` leads to it whichever of the two holds the name.
        vars(function)["function"] = function
        function.__qualname__ += ".function"
    return TunableKernel(function, defaults)
