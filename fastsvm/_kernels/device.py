"""Tiles of K on the device of an array API library. Only `to_host` brings values back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, is_cupy_array, is_torch_array

from fastsvm._kernels.channel import Channel, RemoteMatrix, RemoteRows
from fastsvm._kernels.evaluator import Evaluator
from fastsvm._kernels.gamma import OVERFLOW, resolve_gamma
from fastsvm._kernels.matrices import FormulaMatrix, cancels, suits_float32
from fastsvm._kernels.remote import RemoteEvaluator
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.arrays import EPS32, Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor

# A tile starts with up to this many entries, and is halved for as long as the device lacks room.
TILE_ENTRIES, _LEAST_ENTRIES, _TILE_HEIGHT = 1 << 26, 1 << 16, 2048
# With fewer columns, a product costs little beside the round that it belongs to.
LATENT_FROM = 16_384
TERMS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "squared_difference": lambda xp, x, z: (x - z) ** 2,
    "absolute_difference": lambda xp, x, z: xp.abs(x - z),
    "chi_squared": lambda xp, x, z: (x - z) ** 2 / xp.where(x + z > 0, x + z, xp.ones_like(x)),
}


def to_host(values: Any) -> Any:
    if is_torch_array(values):
        values = values.detach().cpu()
        is_narrow = values.is_floating_point() and values.element_size() < 4  # As bfloat16 is.
        return (values.float() if is_narrow else values).numpy()
    return values.get() if is_cupy_array(values) else np.from_dlpack(values, device="cpu")


def _is_out_of_memory(error: Exception) -> bool:
    """PyTorch and JAX raise a RuntimeError."""
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


class Device:
    """Where an array is."""

    def __init__(self, array: Any) -> None:
        self.xp, self.name = array_namespace(array), device(array)
        self.tile_entries = TILE_ENTRIES

    @property
    def is_host(self) -> bool:
        return "cpu" in str(self.name).lower()

    @cached_property
    def dtypes(self) -> dict[str, Any]:
        return dict(self.xp.__array_namespace_info__().dtypes(device=self.name))

    @property
    def widest(self) -> Any:
        return self.dtypes.get("float64", self.xp.float32)

    def put(self, values: Any, dtype: Any = None) -> Any:
        """In the widest type of its kind that the device has, unless a `dtype` is given."""
        values = np.asarray(values)
        if values.dtype.name not in self.dtypes:
            values = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
        placed = self.xp.asarray(np.require(values, requirements=("C", "W")), device=self.name)
        return placed if dtype is None else self.xp.astype(placed, dtype, copy=False)

    def has_true_float32(self) -> bool:
        """Libraries can be set to multiply with fewer bits, as in TF32. Each has its own switches,
        so this tries a product instead."""
        probe = np.random.default_rng(0).uniform(1, 2, (512, 512)).astype(np.float32)
        found = to_host(self.put(probe) @ self.put(np.eye(512, dtype=np.float32)))
        return bool(np.abs(found - probe).max() <= 8 * EPS32)

    def within_memory(self, compute: Callable[[], Any]) -> Any:
        """No library tells how much is free in a standard way, so tiles shrink until they fit."""
        with self.clear_memory_error():
            while True:
                try:
                    return compute()
                except (MemoryError, RuntimeError) as error:
                    if not _is_out_of_memory(error) or self.tile_entries <= _LEAST_ENTRIES:
                        raise
                self.tile_entries //= 2

    @contextmanager
    def clear_memory_error(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
            raise MemoryError(
                f"Device {self.name} has no room for even a small tile of the kernel matrix. Free "
                "some of its memory, or pass X as a NumPy array."
            ) from error

    def spans(self, n: int, entries_each: int) -> list[slice]:
        step = max(self.tile_entries // entries_each, 1)
        return [slice(first, min(first + step, n)) for first in range(0, n, step)]


class DeviceRows(RemoteRows):
    def __init__(self, X: Any, where: Device, monitor: Monitor) -> None:
        self.X = X.detach() if is_torch_array(X) else X
        self.device, self.monitor, self.shape = where, monitor, (X.shape[0], X.shape[1])

    def pieces(self) -> Iterator[Any]:
        """All the rows, in the device's widest type."""
        for span in self.device.spans(self.shape[0], 4 * self.shape[1]):
            self.monitor.check()
            yield self.device.xp.astype(self.X[span, :], self.device.widest, copy=False)

    def reduce(self, function: Callable[[Any], Any]) -> list[Any]:
        return list(
            self.device.within_memory(lambda: [to_host(function(p)) for p in self.pieces()])
        )

    def take(self, index: Indices) -> Matrix:
        xp, put = self.device.xp, self.device.put
        with self.device.clear_memory_error():
            rows = to_host(xp.take(self.X, put(index), axis=0))
        return np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)

    def matrix(self, kernel: Kernel) -> "DeviceMatrix":
        return DeviceMatrix(self, kernel)


class DeviceMatrix(RemoteMatrix):
    """Rows are centred and converted tile by tile, so X is never copied whole."""

    allows_threads = False  # Libraries keep the current device and stream for each thread.
    host: FormulaMatrix | None = None

    def __init__(self, rows: DeviceRows, kernel: Kernel) -> None:
        self.rows, self.device, (n, d) = rows, rows.device, rows.shape
        xp, self.row_length = self.device.xp, d
        means = np.sum(rows.reduce(lambda X: xp.sum(X, axis=0)), axis=0, dtype=np.float64) / n
        self.origin = self.device.put(means * kernel.ignores_shifts, self.device.widest)
        norms = np.concatenate(rows.reduce(lambda X: xp.sum((X - self.origin) ** 2, axis=1)))

        def moments() -> tuple[float, float]:
            mean = float(means.mean())
            squares = rows.reduce(lambda X: xp.sum((X - mean) ** 2))
            return mean, np.sum(squares, dtype=np.float64) / (n * d)

        with np.errstate(over="ignore", invalid="ignore"):
            if "float64" not in self.device.dtypes:  # The exact problem is then the host's.
                self.host = FormulaMatrix(kernel, rows.take(np.arange(n)), balanced=False)
                kernel = self.host.kernel
            self.gamma = resolve_gamma(kernel.gamma, n, d, moments)
            self.kernel = kernel = kernel._replace(gamma=self.gamma)
            norms, longest = norms.astype(np.float64), float(norms.max())
            self.diagonal = self.host.diagonal if self.host else kernel.diagonal(norms)
            self.multiplies = kernel.term == "product" or (
                kernel.term == "squared_difference" and not cancels(kernel, longest)
            )
            self.error_scale = kernel.error_scale(norms, subtracts_norms=self.multiplies)
        if not np.isfinite(self.error_scale).all():
            raise ValueError(OVERFLOW)
        self.allows_float32 = suits_float32(kernel, self.error_scale.max(), longest) and (
            not self.multiplies or self.device.has_true_float32()
        )

    def evaluator(self, single: bool, n_threads: int, monitor: Monitor) -> Evaluator:
        if self.host and not single:
            return self.host.evaluator(single, n_threads, monitor)
        return RemoteEvaluator(DeviceChannel(self, single, monitor), self.row_length)

    def tiles(
        self, left: Any, rows: Any, right: Any, columns: Any, dtype: Any, monitor: Monitor
    ) -> Iterator[Iterator[tuple[slice, Any]]]:
        """K between left[rows] and right[columns]: for each strip of columns, its tiles from the
        top down, each with its span of `rows`."""
        xp, d, m = self.device.xp, int(self.row_length), rows.shape[0]
        depth = 1 if self.multiplies else d
        height = min(m, _TILE_HEIGHT, max(self.device.tile_entries // (4 * d), 1))

        def centred(X: Any, index: Any) -> Any:
            wide = xp.astype(xp.take(X, index, axis=0), self.device.widest, copy=False)
            return xp.astype(wide - self.origin, dtype, copy=False)

        def strip(z: Any) -> Iterator[tuple[slice, Any]]:
            for first in range(0, m, height):
                monitor.check()
                span = slice(first, min(first + height, m))
                yield span, self.kernel.apply(self._sums(centred(left, rows[span]), z), xp)

        for span in self.device.spans(columns.shape[0], max(height * depth, 4 * d)):
            yield strip(centred(right, columns[span]))

    def _sums(self, x: Any, z: Any) -> Any:
        xp, term = self.device.xp, self.kernel.term
        if not self.multiplies:
            return xp.sum(TERMS[term](xp, x[:, None, :], z[None, :, :]), axis=2)
        if term == "product":
            return x @ z.T
        sums = (-2 * x) @ z.T
        sums += xp.sum(x * x, axis=1)[:, None]
        sums += xp.sum(z * z, axis=1)
        return xp.abs(sums)  # Rounding can leave a distance of zero just below it.

    def product(
        self, rows: Indices, weights: Floats, X: Any, columns: Indices, dtype: Any, monitor: Monitor
    ) -> Any:
        """weights @ K, between these `rows` and X[columns]."""
        xp, put, widest = self.device.xp, self.device.put, self.device.widest

        def compute() -> Any:
            w, left = put(weights, dtype), self.rows.X
            totals = [
                sum(xp.astype(w[..., span] @ tile, widest, copy=False) for span, tile in strip)
                for strip in self.tiles(left, put(rows), X, put(columns), dtype, monitor)
            ]
            return to_host(xp.concat(totals, axis=-1))

        return self.device.within_memory(compute)


class DeviceChannel(Channel):
    def __init__(self, matrix: DeviceMatrix, single: bool, monitor: Monitor) -> None:
        super().__init__(single, monitor)
        self.matrix, self.device, self.latent_from = matrix, matrix.device, LATENT_FROM
        self.type = self.device.dtypes[self.dtype.name]

    def block(self, rows: Indices, columns: Indices) -> Any:
        X, put = self.matrix.rows.X, self.device.put

        def compute() -> Any:
            strips = self.matrix.tiles(X, put(rows), X, put(columns), self.type, self.monitor)
            return np.block([[np.block([[to_host(t)] for _, t in strip]) for strip in strips]])

        return self.device.within_memory(compute)

    def product(self, rows: Indices, weights: Floats, columns: Indices) -> Floats:
        X = self.matrix.rows.X
        return self.matrix.product(rows, weights, X, columns, self.type, self.monitor)
