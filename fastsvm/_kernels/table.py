"""What each built-in kernel is: a function of a sum, over the features, of a term in x and z."""

from typing import Any, NamedTuple

import numpy as np

from fastsvm._runtime.arrays import EPS32, Floats

# The term and the function, as `loops.pxd` defines them. Everything else follows from these.
KERNELS = {
    "linear": ("product", "identity"),
    "poly": ("product", "power"),
    "rbf": ("squared_difference", "decay"),
    "sigmoid": ("product", "tanh"),
    "laplacian": ("absolute_difference", "decay"),
    "chi2": ("chi_squared", "decay"),
}


class Kernel(NamedTuple):
    name: str  # A key of KERNELS, or "precomputed".
    gamma: float | str = 1.0  # A `FormulaMatrix` resolves "scale" and "auto".
    degree: int = 3
    coef0: float = 0.0

    @property
    def term(self) -> str:
        return KERNELS[self.name][0]

    @property
    def function(self) -> str:
        return KERNELS[self.name][1]

    @property
    def is_linear(self) -> bool:
        return KERNELS.get(self.name) == ("product", "identity")

    @property
    def ignores_shifts(self) -> bool:
        return self.term in ("squared_difference", "absolute_difference")

    @property
    def is_indefinite(self) -> bool:
        """Whether its matrix can have negative eigenvalues. A precomputed one is trusted."""
        term, function = KERNELS.get(self.name, KERNELS["linear"])
        if term != "product":
            return function != "decay"
        return function in ("tanh", "decay") or (function == "power" and self.coef0 < 0)

    def diagonal(self, norms: Floats) -> Floats:
        """k(x, x) for rows with these squared norms."""
        return self.apply(norms if self.term == "product" else np.zeros(norms.shape))

    def apply(self, sums: Any, xp: Any = np) -> Any:
        """The function of these sums, which are arrays of the namespace `xp`."""
        if self.function == "identity":
            return sums
        if self.function == "decay":
            return xp.exp(-float(self.gamma) * sums)
        argument = float(self.gamma) * sums + self.coef0
        return argument**self.degree if self.function == "power" else xp.tanh(argument)

    def sum_sizes(self, norms: Any) -> Any:
        """About how large the sums of rows with these squared norms get."""
        return norms if self.term in ("product", "squared_difference") else np.sqrt(norms)

    def error_scale(self, norms: Floats, *, subtracts_norms: bool) -> Floats:
        """An entry's rounding error is about eps times the scales of its row and its column."""
        if self.function == "identity":
            return np.sqrt(self.sum_sizes(norms))
        reach = float(self.gamma) * self.sum_sizes(norms)
        if self.function == "power":
            return max(self.degree, 1) ** 0.5 * (reach + abs(self.coef0)) ** (self.degree / 2)
        if self.function == "tanh":
            return np.sqrt(reach + abs(self.coef0))
        is_direct = self.term == "squared_difference" and not subtracts_norms
        return (1 + reach) ** (0.25 if is_direct else 0.5)

    def float32_errors(self, norms: Floats, row_length: float, *, subtracts_norms: bool) -> Floats:
        """For each row, the worst error of its entries, over the `error_scale` of their columns."""
        scale = self.error_scale(norms, subtracts_norms=subtracts_norms)
        return np.where(norms < 1e16, EPS32 * (8 + 2 * row_length**0.5) * scale, np.inf)


def needs_non_negative(name: object) -> bool:
    return isinstance(name, str) and name in KERNELS and KERNELS[name][0] == "chi_squared"
