"""What a device and a cluster have in common: rows that stay there, and requests with latency."""

from typing import Any

import numpy as np

from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._kernels.table import Kernel
from fastsvm._runtime.arrays import Floats, Indices, Matrix
from fastsvm._runtime.threads import Monitor


class RemoteRows:
    """Checked rows that are not in this process's memory."""

    shape: tuple[int, int]

    def take(self, index: Indices) -> Matrix:
        """Bring these rows here."""
        raise NotImplementedError

    def matrix(self, kernel: Kernel) -> "RemoteMatrix":
        raise NotImplementedError


class RemoteMatrix(KernelMatrix):
    """A built-in kernel on `RemoteRows`."""

    gamma: float


class Channel:
    """One `RemoteEvaluator`'s way to the rows."""

    latent_from: int  # As in `evaluator.pxd`.

    def __init__(self, single: bool, monitor: Monitor) -> None:
        self.dtype: np.dtype[Any] = np.dtype(np.float32 if single else np.float64)
        self.single, self.monitor = single, monitor

    def block(self, rows: Indices, columns: Indices) -> Any:
        """K[rows][:, columns]."""
        raise NotImplementedError

    def product(self, rows: Indices, weights: Floats, columns: Indices) -> Floats:
        """weights @ K[rows][:, columns]."""
        raise NotImplementedError

    def expect(self, samples: Indices) -> None:
        """The next requests will be among these samples."""
