"""Products and factors of large square matrices, in pieces. Threads share the pieces, and Ctrl-C
does not have to wait for one long call to LAPACK. The pieces do not depend on the threads.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.threads import Monitor, run_tasks

_TILE, _BAND_ENTRIES = 256, 1 << 21
# Pivots are found one at a time, so a panel of them should stay in the cache.
_PIVOTS_PER_PANEL = 128
# LAPACK finds this many eigenvectors in under a second.
_MOST_EIGENVECTORS = 1500


def _tiles(n: int) -> list[slice]:
    return [slice(first, min(first + _TILE, n)) for first in range(0, n, _TILE)]


def by_rows(shape: tuple[int, ...], rows_of: Callable[[slice], Any], monitor: Monitor) -> Floats:
    """A new matrix, filled a few rows at a time. Just to map a large one's pages takes seconds."""
    matrix, height = np.empty(shape), _BAND_ENTRIES // max(shape[1], 1) + 1
    for first in range(0, shape[0], height):
        monitor.check()
        rows = slice(first, min(first + height, shape[0]))
        matrix[rows] = rows_of(rows)
    return matrix


def zeros(shape: tuple[int, ...], monitor: Monitor) -> Floats:
    return by_rows(shape, lambda _: 0, monitor)


@dataclass(frozen=True)
class TiledAlgebra:
    n_threads: int
    monitor: Monitor

    def symmetric_product(self, left: Floats, right: Floats) -> Floats:
        """left @ right.T, which must be symmetric."""
        return self._symmetric(len(left), lambda rows, columns: left[rows] @ right[columns].T)

    def pivoted_cholesky(self, matrix: Floats, least: float) -> tuple[Indices, Floats, float]:
        """Take pivots from a symmetric matrix while the largest one left exceeds `least`.

        Return them, the lower triangular factor of their rows and columns, and the largest entry
        left unexplained. That is at most `least` if the matrix is semidefinite.
        """
        transposed, left = np.zeros(matrix.shape), np.arange(len(matrix))
        pivots: list[int] = []
        while len(left):
            chosen, panel = _pivot_panel(matrix, least)
            if not chosen:
                break
            transposed[len(pivots) : len(pivots) + len(chosen), left] = panel
            pivots += left[chosen].tolist()
            others = np.delete(np.arange(len(left)), chosen)
            matrix, left = self._schur_complement(matrix, panel, others), left[others]
        rank, kept = len(pivots), np.array(pivots, dtype=np.intp)
        factor = by_rows(
            (rank, rank),
            lambda rows: np.tril(transposed[:rank].take(kept[rows], axis=1).T, rows.start),
            self.monitor,
        )
        return kept, factor, max(matrix.max(initial=0), -matrix.min(initial=0))

    def triangular_inverse(self, lower: Floats) -> Floats:
        tiles, inverse = _tiles(len(lower)), zeros(lower.shape, self.monitor)
        for tile in tiles:
            inverse[tile, tile] = scipy.linalg.lapack.dtrtri(lower[tile, tile], lower=True)[0]

        def fill_below(task: int, worker: int) -> None:
            columns = tiles[task]
            for rows in tiles[task + 1 :]:
                self.monitor.check()
                known = slice(columns.start, rows.start)
                total = lower[rows, known] @ inverse[known, columns]
                inverse[rows, columns] = -scipy.linalg.solve_triangular(
                    lower[rows, rows], total, lower=True, check_finite=False
                )

        run_tasks(fill_below, len(tiles), self.n_threads, self.monitor)
        return inverse

    def absolute(self, matrix: Floats, least: float) -> Floats:
        """A symmetric matrix with the signs of its eigenvalues dropped, to within `least`.

        A large one is multiplied by its sign, which the scaled Newton-Schulz iteration finds from
        products alone (Chen and Chow, 2014).
        """
        if len(matrix) <= _MOST_EIGENVECTORS:
            values, vectors = scipy.linalg.eigh(matrix, driver="evd")
            return self.symmetric_product(vectors * np.abs(values), vectors)
        norm = float(np.linalg.norm(matrix))
        sign = by_rows(matrix.shape, lambda rows: matrix[rows] / norm, self.monitor)
        smallest = least / norm
        while smallest < 1 - 1e-15:
            # The best scale is up to the root of 3, which would send the largest value to zero.
            scale = min(math.sqrt(3 / (1 + smallest + smallest**2)), 1.7)
            step = self.symmetric_product(sign, sign)
            step *= -(scale**3) / 2
            step[np.diag_indices_from(step)] += 1.5 * scale
            sign = self.symmetric_product(sign, step)
            smallest *= scale * (1.5 - (scale * smallest) ** 2 / 2)
        return self.symmetric_product(sign, matrix)

    def _schur_complement(self, matrix: Floats, panel: Floats, others: Indices) -> Floats:
        part = panel.T[others]
        return self._symmetric(
            len(others),
            lambda rows, columns: (
                matrix[np.ix_(others[rows], others[columns])] - part[rows] @ part[columns].T
            ),
        )

    def _symmetric(self, n: int, block: Callable[[slice, slice], Floats]) -> Floats:
        result = zeros((n, n), self.monitor)
        pairs = list(itertools.combinations_with_replacement(_tiles(n), 2))

        def fill(task: int, worker: int) -> None:
            rows, columns = pairs[task]
            values = block(rows, columns)
            if rows == columns:
                values = (values + values.T) / 2
            result[rows, columns], result[columns, rows] = values, values.T

        run_tasks(fill, len(pairs), self.n_threads, self.monitor)
        return result


def _pivot_panel(matrix: Floats, least: float) -> tuple[list[int], Floats]:
    """The next few pivots, and their columns of the factor as rows."""
    panel, diagonal = np.empty((_PIVOTS_PER_PANEL, len(matrix))), matrix.diagonal().copy()
    chosen: list[int] = []
    for count, column in enumerate(panel):
        pivot = int(diagonal.argmax())
        if not diagonal[pivot] > least:
            break
        np.subtract(matrix[pivot], panel[:count, pivot] @ panel[:count], out=column)
        column /= math.sqrt(diagonal[pivot])
        diagonal -= column * column
        diagonal[pivot] = -math.inf
        chosen.append(pivot)
    return chosen, panel[: len(chosen)]
