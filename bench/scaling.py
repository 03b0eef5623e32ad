"""The tables of docs/scaling.md: `python -m bench.scaling [--parts ...]`."""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sklearn
import sklearn.cluster
import sklearn.svm
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import fastsvm
from fastsvm.cluster import KMeans

from . import judge, machine
from .contenders import FastSvm
from .preparation import prepare
from .records import OURS, Answer, Result, Split
from .report import _figure, _table
from .worker import _memory_mb, _reset_peak_memory, _timed
from .workloads import ROWS, Workload

# Enough rows to tell accuracies apart to about a twentieth of a per cent.
N_TEST, N_TIMED = 100_000, 10_000
SIZES = (10_000, 30_000, 100_000, 300_000, 1_000_000)
# Rows, features, clusters and type.
BLOBS = (
    (300, 2, 3, np.float64),
    (200_000, 2, 8, np.float64),
    (200_000, 24, 8, np.float64),
    (200_000, 24, 100, np.float32),
    (10_000, 24, 1000, np.float64),
)
REAL_CLUSTERS = {"fashion": 10, "a9a": 20, "news20": 20}


class Fit(NamedTuple):
    seconds: float
    peak_mb: float | None
    predict_seconds: float
    accuracy: float
    model: Any

    def cells(self) -> list[str]:
        memory = "-" if self.peak_mb is None else f"{self.peak_mb:,.0f}"
        times = _figure(self.seconds), _figure(self.predict_seconds)
        return [times[0], memory, times[1], f"{self.accuracy:.2%}"]


FIT_HEADER = ["Fit (s)", "Extra memory (MB)", "Predict 10,000 (s)", "Accuracy"]


@cache
def clusters(n_rows: int, n_features: int) -> Split:
    X, y = make_classification(
        n_rows + N_TEST, n_features, n_informative=12, flip_y=0.05, random_state=0
    )
    X = np.ascontiguousarray(scale(X))
    return Split(X[N_TEST:], y[N_TEST:], X[:N_TEST], y[:N_TEST])


def _fit(model: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> Fit:
    clone(model).fit(X[:1100], y[:1100])  # Imports and first calls are not the fit's cost.
    baseline = _reset_peak_memory()
    seconds = _timed(lambda: model.fit(X, y))[1]
    peak = None if baseline is None else _memory_mb("VmHWM") - baseline
    if getattr(model, "fit_status_", 0):
        raise RuntimeError(f"{model} did not converge")
    predict_seconds = _best_time(lambda: model.predict(X_test[:N_TIMED]))
    return Fit(seconds, peak, predict_seconds, model.score(X_test, y_test), model)


def fit_alone(model: Any, split: Split, n_rows: int | None = None) -> Fit:
    """In a new process, so that no earlier fit's memory hides this one's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        data = split.X[:n_rows], split.y[:n_rows], split.X_test, split.y_test
        return pool.submit(_fit, model, *data).result()


def pipeline_table(options: argparse.Namespace) -> str:
    models = {
        "scikit-learn's `Nystroem`, then `LinearSVC`": make_pipeline(
            Nystroem(n_components=1000, random_state=0), sklearn.svm.LinearSVC()
        ),
        "`NystroemSVC()`": fastsvm.NystroemSVC(),
        '`NystroemSVC(landmarks="random")`': fastsvm.NystroemSVC(landmarks="random"),
    }
    split = clusters(200_000 // options.shrink, 24)
    fits = {name: fit_alone(model, split) for name, model in models.items()}
    peer = next(iter(fits.values()))
    rows = [
        [name, *fit.cells(), f"{peer.seconds / fit.seconds:.1f}x"] for name, fit in fits.items()
    ]
    return _table(["Model", *FIT_HEADER, "Fit lead"], rows)


def _exact_row(workload: Workload, split: Split) -> list[str]:
    """A pass is the time to predict the training rows, which an exact solver cannot avoid."""
    n = workload.n_train
    fit = fit_alone(fastsvm.SVC(**workload.params), split, n)
    split = replace(split, X=split.X[:n], y=split.y[:n])
    answer = Answer(FastSvm(workload, None, split.X, split.y).solution(fit.model))
    score = judge.score(workload, split, answer)
    result = Result(OURS, answer=answer, score=score)
    verdict = "wrong" if judge.verdict(workload, result, None).found_wrong else "right"
    passes = fit.seconds / (fit.predict_seconds * n / len(split.X_test[:N_TIMED]))
    figures = f"{len(fit.model.support_):,}", f"{passes:.1f}", f"{score.kkt:.5f}, {verdict}"
    return [f"{workload.name}, {n:,} x {split.X.shape[1]}", *fit.cells(), *figures]


def exact_table(options: argparse.Namespace) -> str:
    split, rows = clusters(SIZES[-1] // options.shrink, 20), []
    if options.data_dir:
        fashion = replace(ROWS["fashion"], n_train=60_000 // options.shrink)
        rows.append(_exact_row(fashion, prepare(fashion, options.data_dir)))
    for size in (size // options.shrink for size in SIZES):
        rows.append(_exact_row(Workload("clusters", "", size, "", "SVC", {}), split))
    return _table(["Data", *FIT_HEADER, "Support vectors", "Passes", "KKT violation"], rows)


def nystroem_table(options: argparse.Namespace) -> str:
    split, rows = clusters(SIZES[-1] // options.shrink, 20), []
    for size in (size // options.shrink for size in SIZES):
        fit = fit_alone(fastsvm.NystroemSVC(), split, size)
        rows.append([f"{size:,}", *fit.cells(), _figure(1e6 * fit.seconds / size)])
    return _table(["Rows", *FIT_HEADER, "Fit per million rows (s)"], rows)


def _best_time(call: Callable[[], Any]) -> float:
    times, deadline = [], time.perf_counter() + 1
    while len(times) < 2 or (len(times) < 20 and time.perf_counter() < deadline):
        times.append(_timed(call)[1])
    return min(times)


def _kmeans_row(name: str, X: Any, k: int) -> list[str]:
    start = KMeans(k, max_iter=1).fit(X).cluster_centers_
    models = [kind(k, init=start, max_iter=30) for kind in (sklearn.cluster.KMeans, KMeans)]
    theirs, ours = (_best_time(partial(model.fit, X)) for model in models)
    same = np.mean(models[0].labels_ == models[1].labels_)
    kind = "CSR" if sparse.issparse(X) else X.dtype.name
    shape = f"{name}, {X.shape[0]:,} x {X.shape[1]:,}, {kind}"
    return [shape, f"{k:,}", _figure(theirs), _figure(ours), f"{theirs / ours:.1f}x", f"{same:.2%}"]


def kmeans_table(options: argparse.Namespace) -> str:
    rows = []
    for n, d, k, dtype in BLOBS:
        X = make_blobs(max(n // options.shrink, k), d, centers=30, cluster_std=6, random_state=0)[0]
        rows.append(_kmeans_row("blobs", X.astype(dtype), k))
    for name, k in REAL_CLUSTERS.items() if options.data_dir else ():
        rows.append(_kmeans_row(name, prepare(ROWS[name], options.data_dir).X, k))
    return _table(
        ["Data", "Clusters", "scikit-learn (s)", "fastsvm (s)", "Lead", "Same labels"], rows
    )


PARTS = {
    "exact": exact_table,
    "nystroem": nystroem_table,
    "pipeline": pipeline_table,
    "kmeans": kmeans_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--data-dir", type=Path, help="adds real data sets to exact and kmeans")
    parser.add_argument("--shrink", type=int, default=1, help="divides the generated row counts")
    options = parser.parse_args()
    described = machine.describe(None)
    print(f"{described['cpu']} (cores: {described['cores']}), scikit-learn {sklearn.__version__}.")
    for name in options.parts:
        print(f"\n<!-- {name} -->\n{PARTS[name](options)}", flush=True)


if __name__ == "__main__":
    main()
