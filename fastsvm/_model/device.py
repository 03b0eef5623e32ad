"""Decision values whose kernel tiles are computed on a device."""

from typing import Any

import numpy as np

from fastsvm._kernels.device import Device, DeviceMatrix, DeviceRows
from fastsvm._model.expansion import Expansion
from fastsvm._model.model import KernelModel
from fastsvm._model.pairs import pair_index
from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.threads import Monitor


class DeviceExpansion(Expansion):
    """For a model of a built-in kernel with dense vectors, on a device that has float64."""

    def __init__(self, model: KernelModel, device: Device) -> None:
        super().__init__(model.dual_coef, model.n_support)
        self.device, self.self_similarity = device, model.expansion.self_similarity
        with device.clear_memory_error():
            vectors = DeviceRows(device.put(model.vectors), device, Monitor())
        self.matrix = DeviceMatrix(vectors, model.kernel)

    def values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        queries, columns, k = self.device.put(X), np.arange(len(X)), len(self.n_support)
        values, others = np.zeros((self.n_outputs, len(X))), np.arange(k - 1)
        by_class = np.split(np.arange(self.dual_coef.shape[1]), self.n_support.cumsum()[:-1])
        for own, rows in enumerate(by_class):
            if len(rows):
                sums = self.matrix.product(
                    rows, self.dual_coef[:, rows], queries, columns, self.device.widest, monitor
                )
                outputs = pair_index(np.array(own), others + (others >= own), k) if k > 1 else ...
                values[outputs] += sums
        return values

    def _temporary_width(self, X: Any) -> int:
        return int(X.shape[1])
