"""Where a kernel machine's products run: here, on a Dask cluster, or on an array's device."""

import copy
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastsvm._estimators.blockwise import is_dask_array, is_foreign_array, on_host, whole_rows
from fastsvm._estimators.validation import check_samples, check_sign, without_wide_floats
from fastsvm._kernels.table import KERNELS, Kernel
from fastsvm._runtime.threads import Monitor

# Below both of these a cluster only costs time, and the rows are brought here.
FEWEST_ROWS, _FEWEST_BYTES = 50_000, 1 << 30


def _is_formula(kernel: Any) -> bool:
    """A linear kernel's products are one pass over X, and its solver needs the features at hand."""
    return isinstance(kernel, str) and kernel in KERNELS and not Kernel(kernel).is_linear


@contextmanager
def placed(estimator: Any, X: Any, monitor: Monitor) -> Iterator[Any]:
    """X as `RemoteRows`, with its width recorded, if the fit should run where it is. Otherwise as
    something that this process can read."""
    if not is_dask_array(X):
        yield _on_device(estimator, X, monitor)
        return
    from dask.base import get_scheduler

    client: Any = getattr(get_scheduler(collections=[X]), "__self__", None)
    if not (hasattr(client, "who_has") and _is_formula(estimator.kernel)):
        yield X if callable(estimator.kernel) else X.compute()
        return
    from fastsvm._kernels.cluster import ClusterRows

    check = partial(_check_block, estimator.kernel)
    with closing(ClusterRows(whole_rows(X), check, client, monitor)) as rows:
        rows.survey()
        if rows.shape[0] < FEWEST_ROWS and rows.n_bytes < _FEWEST_BYTES:
            yield rows.gather()
        else:
            check_samples(estimator, np.ones((1, X.shape[1])), reset=True)
            yield rows


def _check_block(kernel: str, block: Any) -> Any:
    if block.shape[0] == 0:
        return (sp.csr_array if sp.issparse(block) else np.zeros)(block.shape, dtype=np.float32)
    block = check_samples(BaseEstimator(), without_wide_floats(block), reset=True)
    check_sign(kernel, block)
    return block


def _on_device(estimator: Any, X: Any, monitor: Monitor) -> Any:
    from fastsvm._kernels.device import Device, DeviceRows

    device = Device(X)
    xp, is_table = device.xp, X.ndim == 2 and 0 not in X.shape
    is_real = xp.isdtype(X.dtype, ("bool", "integral", "real floating"))
    if device.is_host or not (_is_formula(estimator.kernel) and is_table and is_real):
        return on_host(X)
    rows = DeviceRows(X, device, monitor)
    # Each column's extremes are NaN, infinite or negative if any of its values is.
    extremes = rows.reduce(lambda X: xp.stack([xp.min(X, axis=0), xp.max(X, axis=0)]))
    check_sign(estimator.kernel, check_samples(estimator, np.concatenate(extremes), reset=True))
    return rows


def answer_on_device(estimator: Any, name: str, X: Any) -> Any:
    """A prediction method's result on X's device, unless it is of labels that are not numbers.

    Rows are checked, and votes counted, on the host. That is little beside the kernel's tiles.
    """
    from fastsvm._kernels.device import Device
    from fastsvm._model.device import DeviceExpansion

    check_is_fitted(estimator)
    device, model, estimator = Device(X), estimator._model, copy.copy(estimator)
    if (
        not device.is_host
        and "float64" in device.dtypes
        and _is_formula(estimator._kernel)
        and isinstance(model.vectors, np.ndarray)
        and model.dual_coef.size
        and not model.any_width
    ):
        estimator._model = model._replace(expansion=DeviceExpansion(model, device))
    result = getattr(estimator, name)(on_host(X))
    return device.put(result) if result.dtype.kind in "biuf" else result


def may_be_remote(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_dask_array(X) or is_foreign_array(X))
