"""Exact fits past one CPU, beside the local fit: `python -m bench.remote {dask,gpu}`."""

import argparse
import os
import time
from functools import partial
from typing import Any

os.environ.setdefault(
    "SCIPY_ARRAY_API", "1"
)  # scikit-learn's dispatch needs it before SciPy loads.

import numpy as np
import sklearn
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale

from fastsvm import SVC

from .report import _figure, _table

SHAPES = {"dask": [(160_000, 60)], "gpu": [(1_000_000, 20), (400_000, 2_000)]}


def generate(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = make_classification(n, d, n_informative=12, flip_y=0.05, random_state=0)
    return scale(X, copy=False), y


def violation(model: SVC, X: np.ndarray, y: np.ndarray) -> float:
    """The KKT violation, from float64 decision values that are computed on this CPU."""
    sign, beta = 2.0 * y - 1, np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    slope, bound = model.decision_function(X) - sign, model.C * sign
    return float(
        slope[beta > np.minimum(bound, 0)].max() - slope[beta < np.maximum(bound, 0)].min()
    )


def timed(model: SVC, X: Any, y: np.ndarray) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def on_dask(X: np.ndarray, y: np.ndarray, n_workers: int) -> tuple[SVC, float, dict[str, str]]:
    import dask.array as da
    import distributed
    from dask.sizeof import sizeof

    from fastsvm._kernels.cluster import ClusterRows

    run, sizes = ClusterRows.run, []

    def counting(rows: ClusterRows, function: Any, inputs: Any, *sent: Any) -> list[Any]:
        answers = run(rows, function, inputs, *sent)
        sizes.append(sum(map(sizeof, [*answers, *sent[:1], *(sent[1] if sent[1:] else ())])))
        return answers

    def cpu_seconds() -> np.ndarray:
        """The scheduler runs on this process's event loop, as does the client's messaging."""
        loop, workers = client.run_on_scheduler(time.thread_time), client.run(time.process_time)
        return np.array([time.process_time(), loop, sum(workers.values())])

    options: Any = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=n_workers, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        pieces = np.array_split(X, 4 * n_workers)
        blocks = zip(client.scatter(pieces), pieces, strict=True)
        rows = da.concatenate([da.from_delayed(block, p.shape, p.dtype) for block, p in blocks])
        for module in ("fastsvm._estimators.placement", "fastsvm._kernels.cluster"):
            client.run(partial(exec, f"import {module}", {}))
        ClusterRows.run = counting
        before = cpu_seconds()
        seconds = timed(model := SVC(n_jobs=n_workers), rows, y)
        here, loop, there = cpu_seconds() - before
        ClusterRows.run = run
    figures = {
        "Client CPU (s)": _figure(here - loop),
        "Scheduler CPU (s)": _figure(loop),
        "Workers' CPU (s)": _figure(there),
        "Round trips": str(len(sizes)),
        "Moved (MB)": _figure(sum(sizes) / 1e6),
    }
    return model, seconds, figures


def on_device(X: np.ndarray, y: np.ndarray, name: str) -> tuple[SVC, float, dict[str, str]]:
    import torch

    rows = torch.asarray(X, device=name)
    with sklearn.config_context(array_api_dispatch=True):
        SVC().fit(rows[:2000], y[:2000])  # The library loads its kernels on first use.
        return (model := SVC()), timed(model, rows, y), {"Device": str(rows.device)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", choices=SHAPES)
    parser.add_argument("--shape", nargs=2, type=int, action="append", metavar=("ROWS", "FEATURES"))
    parser.add_argument("--workers", type=int, default=2, help="of one thread each")
    parser.add_argument("--device", default="cuda", help="PyTorch's name for it")
    options = parser.parse_args()
    lines = []
    for n, d in options.shape or SHAPES[options.where]:
        X, y = generate(n, d)
        if options.where == "dask":
            model, seconds, figures = on_dask(X, y, options.workers)
        else:
            model, seconds, figures = on_device(X := X.astype(np.float32), y, options.device)
        local = timed(SVC(n_jobs=model.n_jobs), X, y)
        times = {"Local (s)": _figure(local), "Fit (s)": _figure(seconds)}
        checked = {"KKT violation": f"{violation(model, X, y):.2g}"}
        lines.append({"Data": f"{n:,} x {d:,}"} | times | figures | checked)
    print(_table(list(lines[0]), [list(line.values()) for line in lines]))


if __name__ == "__main__":
    main()
