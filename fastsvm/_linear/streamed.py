"""Newton's method on features that are not stored, so that every product is a pass over the data.

A row's features are `raw @ whitener`. To whiten each row would cost far more than to compute it,
so the whitener is applied to the weights and the sums instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastsvm._linear.compiled import loops
from fastsvm._linear.l2 import first_mu, thinned
from fastsvm._linear.lockstep import Ask
from fastsvm._linear.newton import Newton
from fastsvm._linear.problem import Problem
from fastsvm._linear.systems import NewtonSystem, ZoneGram, factorise
from fastsvm._linear.tiled import TiledAlgebra, by_rows, zeros
from fastsvm._linear.tracker import Tracker
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor

# The constant feature behind the intercept.
BIAS = 1.0
# A sample is fitted first, if there are this many times more rows than the start has seen.
_THIN_RATIO, _MIN_ROWS_TO_THIN = 24, 10_000
# The rounding error of an entry of G, as a share of it, with room to spare.
_GRAM_ROUNDING = 2e-15


class Kind(Enum):
    """With R the raw rows in `index`, and a last column of `BIAS`:"""

    FEATURES = auto()  # The whitened rows, without that column.
    SCORES = auto()  # R @ values.T
    SUM = auto()  # values @ R
    GRAM = auto()  # The upper triangle of R.T @ diag(values) @ R.
    WHITENED_GRAM = auto()  # The same, of the whitened rows.

    @property
    def is_gram(self) -> bool:
        return self in (Kind.GRAM, Kind.WHITENED_GRAM)

    @property
    def is_sum(self) -> bool:
        return self not in (Kind.FEATURES, Kind.SCORES)


class Request(NamedTuple):
    kind: Kind
    index: Indices  # type: ignore[assignment]  # Rising.
    values: Floats

    def between(self, first: int, stop: int) -> "Request":
        part = slice(*np.searchsorted(self.index, [first, stop]))
        values = self.values[part] if self.kind.is_sum else self.values
        return Request(self.kind, self.index[part], values)

    def zeros(self, n_raw: int, monitor: Monitor) -> Floats:
        """An answer to add to."""
        if self.kind.is_sum:
            return zeros((n_raw + 1 if self.kind.is_gram else 1, n_raw + 1), monitor)
        return np.zeros((len(self.index), n_raw if self.kind is Kind.FEATURES else 1))


class Stream:
    """Stands in for a feature matrix. `factor` is the inverse of the whitener's transpose."""

    def __init__(
        self,
        n_rows: int,
        algebra: TiledAlgebra,
        *,
        factor: Floats,
        whitener: Floats,
        mean_square: float,
    ) -> None:
        """`mean_square` is that of a raw value."""
        self.shape, self.algebra = (n_rows, len(factor)), algebra
        self.factor, self.whitener = (
            _with_constant(each, algebra.monitor) for each in (factor, whitener)
        )
        # What rounding a raw G does to the whitened one, for each unit of cost.
        self.gram_error = _GRAM_ROUNDING * mean_square * float(np.vdot(whitener.T, whitener.T))

    def answer(self, requests: Sequence[Request]) -> list[Floats]:
        """Make one pass over the rows that any of the requests lists."""
        raise NotImplementedError

    def sample(self, seed: int) -> tuple[Indices, Floats]:
        """Rows drawn at random, few enough to store, and their features."""
        raise NotImplementedError

    def scores(self, weights: Floats) -> Floats:
        """Every row's, for each row of weights, from one pass."""
        index = np.arange(self.shape[0])
        requests = [Request(Kind.SCORES, index, row[None]) for row in weights @ self.whitener.T]
        return np.hstack(self.answer(requests)).T

    @cached_property
    def metric(self) -> Floats:
        """The penalty's Hessian, in the weights of the raw features."""
        return self.algebra.symmetric_product(self.factor, self.factor)


def _with_constant(matrix: Floats, monitor: Monitor) -> Floats:
    padded = zeros((len(matrix) + 1,) * 2, monitor)
    padded[:-1, :-1], padded[-1, -1] = matrix, 1
    return padded


class StreamedDesign:
    """What Newton's method uses of `loops.DesignMatrix`, for one output."""

    def __init__(self, stream: Stream, ask: Ask) -> None:
        self.stream, self._ask, self.whitener = stream, ask, stream.whitener
        self.monitor, self.n_threads = stream.algebra.monitor, stream.algebra.n_threads
        self.n_rows, self.width = stream.shape[0], stream.shape[1] + 1
        self.mean_entries = 4.0 * self.width  # An entry is slower to compute than to read.

    def ask(self, kind: Kind, index: Indices, values: Floats) -> Floats:
        request = Request(kind, index, values)
        return self._ask(request) if len(index) else request.zeros(self.width - 1, self.monitor)

    def multiply(self, index: Indices, weights: Floats) -> Floats:
        return self.ask(Kind.SCORES, index, weights @ self.whitener.T)

    def combine(self, index: Indices, scales: Floats) -> Floats:
        used = np.flatnonzero(scales)
        return self.ask(Kind.SUM, index[used], scales[used, 0]) @ self.whitener


@dataclass(frozen=True)
class StreamedProblem(Problem):
    rows: Any  # StreamedDesign, which cannot inherit from the compiled class.

    def accept(self, terms: loops.Terms, alpha: Floats, dual_weights: Floats) -> None:
        dual_weights += self.rows.combine(terms.index, terms.cost[:, None] * (alpha - terms.alpha))
        terms.alpha[:] = alpha

    def scorer(self, index: Indices) -> Callable[[Floats], Floats]:
        features = self.rows.ask(Kind.FEATURES, index, np.zeros(0))
        return lambda weights: features @ weights[:, :-1].T + BIAS * weights[:, -1]


class _StreamedGram(ZoneGram):
    rows: Any

    def __init__(self, problem: Problem, kind: Kind) -> None:
        super().__init__(problem)
        self.kind, self.matrix = kind, zeros(self.matrix.shape, self.rows.monitor)

    def _change(self, entering: Indices, leaving: Indices) -> None:
        index = np.concatenate([entering, leaving])
        cost = np.concatenate([self.cost[entering], -self.cost[leaving]])
        order = np.argsort(index, kind="stable")
        self.matrix += self.rows.ask(self.kind, index[order], cost[order])


class _StreamedSystem(NewtonSystem):
    """Always factorises, since each step of conjugate gradients would be another pass."""

    rows: Any
    gram: _StreamedGram | None

    def direction(
        self, terms: loops.Terms, alpha: Floats, gradient: Floats, softness: float
    ) -> Floats:
        stream, zone = self.rows.stream, self.problem.loss.zone(terms.target, alpha)
        is_accurate = stream.gram_error * terms.cost[zone].sum() < softness
        if self.gram is None or (self.gram.kind is Kind.GRAM and not is_accurate):
            kind = Kind.GRAM if is_accurate else Kind.WHITENED_GRAM
            self.gram = _StreamedGram(self.problem, kind)
        matrix = self.gram.over(terms.index[zone])
        self.step_work = self.rows.width**3 / 48
        if self.gram.kind is Kind.WHITENED_GRAM:
            return factorise(self.rows, matrix, softness).solve(-softness * gradient)
        metric, monitor = stream.metric, self.rows.monitor
        hessian = by_rows(matrix.shape, lambda i: matrix[i] + softness * metric[i], monitor)
        cholesky = factorise(self.rows, hessian)
        return cholesky.solve(-softness * gradient @ stream.factor.T) @ stream.factor


class _StreamedNewton(Newton):
    system_type = _StreamedSystem


def solve_streamed(
    problem: Problem, weights: Floats, tracker: Tracker, *, n_seen: int, seed: int
) -> None:
    """Improve the weights, which were fitted to `n_seen` rows. The tracker gets the solution."""
    if len(problem.index) > max(_THIN_RATIO * max(n_seen, weights.size), _MIN_ROWS_TO_THIN):
        solve_streamed(thinned(problem, seed), weights, tracker.rough(), n_seen=n_seen, seed=seed)
    terms, mu = problem.terms(), first_mu(problem)
    if weights.any():
        problem.score(terms, weights)
        if mu:
            # Enough rows to determine the weights should start in the smoothed zone.
            distances = np.abs(problem.loss.kink_distance(terms))
            count = min(max(8 * weights.size, len(distances) // 10), len(distances) - 1)
            mu = max(float(np.partition(distances, count)[count]), 1e-6 * mu)
        problem.set_best_alphas(terms, mu)
        terms.centre[:] = terms.alpha
    _StreamedNewton(problem, terms, weights, mu, tracker).run()
