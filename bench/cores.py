"""What more cores gain, and what they cost on a busy machine: `python -m bench.cores`.

The data are generated. The serial share is Karp and Flatt's (1990): the part of the one-thread time
that would explain the gain by Amdahl's law. It counts waiting for memory as serial too.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.base import clone, is_regressor
from sklearn.preprocessing import scale

import fastsvm

from . import machine
from .contenders import available_cores
from .report import _figure, _table


class Case(NamedTuple):
    model: Any
    n_rows: int
    make: Callable[..., tuple[np.ndarray, np.ndarray]]
    n_queries: int = 0  # If any, their prediction is timed and not the fit.

    def prepare(self, shrink: int) -> tuple[Any, Callable[[], object]]:
        X, y = self.make(n_samples=max(self.n_rows // shrink, 100), random_state=0)
        X, y, model = scale(X), scale(y) if is_regressor(self.model) else y, clone(self.model)
        if self.n_queries:
            return model, partial(model.fit(X, y).predict, X[: self.n_queries])
        return model, partial(model.fit, X, y)


def _classes(n_features: int, n_classes: int = 2) -> Callable[..., Any]:
    sizes = {"n_features": n_features, "n_informative": n_features // 2, "n_classes": n_classes}
    return partial(datasets.make_classification, **sizes, flip_y=0.1)


_FRIEDMAN = partial(datasets.make_friedman1, noise=1.0)
IDLE = {
    "SVC, 100,000 x 20": Case(fastsvm.SVC(), 100_000, _classes(20)),
    "SVC, 20,000 x 300": Case(fastsvm.SVC(), 20_000, _classes(300)),
    "SVC, 30,000 x 40, 10 classes": Case(fastsvm.SVC(), 30_000, _classes(40, 10)),
    "SVC(C=100), 15,000 x 10": Case(fastsvm.SVC(C=100), 15_000, _classes(10)),
    "SVR, 50,000 x 10": Case(fastsvm.SVR(), 50_000, _FRIEDMAN),
    "SVR(C=30), 10,000 x 10": Case(fastsvm.SVR(C=30), 10_000, _FRIEDMAN),
    "LinearSVC, 40,000 x 500": Case(fastsvm.LinearSVC(), 40_000, _classes(500)),
    "SVC.predict, 30,000 x 20": Case(fastsvm.SVC(), 30_000, _classes(20), 30_000),
}
# Brief work has the most to lose by waiting for a thread.
BUSY = {
    "SVC, 6,000 x 20": Case(fastsvm.SVC(), 6000, _classes(20)),
    "SVC, 2,000 x 40, 10 classes": Case(fastsvm.SVC(), 2000, _classes(40, 10)),
    "SVC.predict, 200 x 20": Case(fastsvm.SVC(), 6000, _classes(20), 200),
}


def _seconds_each(call: Callable[[], object], least_seconds: float = 0) -> float:
    start, n_calls = time.perf_counter(), 0
    while n_calls == 0 or time.perf_counter() - start < least_seconds:
        call()
        n_calls += 1
    return (time.perf_counter() - start) / n_calls


def idle_table(options: argparse.Namespace) -> str:
    counts, rows = sorted({1, *options.threads}), []
    for name, case in IDLE.items():
        model, call = case.prepare(options.shrink)
        best = dict.fromkeys(counts, np.inf)
        for n in options.repeats * counts:
            model.set_params(n_jobs=n)
            best[n] = min(best[n], _seconds_each(call))
        gains, most = [best[1] / best[n] for n in counts[1:]], counts[-1]
        share = f"{(most / gains[-1] - 1) / (most - 1):.0%}" if gains else "-"
        rows.append([name, _figure(best[1]), *(f"{gain:.2f}x" for gain in gains), share])
    return _table(
        ["Work", "One thread (s)", *(f"{n} threads" for n in counts[1:]), "Serial share"], rows
    )


def _slowdowns(barrier: Any, options: argparse.Namespace) -> list[float]:
    """The default's time over one thread's. The two take turns, in step with the other workers."""
    slowdowns = []
    for case in BUSY.values():
        model, call = case.prepare(options.shrink)
        call()
        rates = {1: 0.0, None: 0.0}
        for n_jobs in 2 * options.repeats * [*rates]:
            model.set_params(n_jobs=n_jobs)
            barrier.wait()
            rates[n_jobs] += 1 / _seconds_each(call, 0.15 / options.shrink)
        slowdowns.append(rates[1] / rates[None])
    return slowdowns


def _spin() -> None:
    while True:
        pass


def _under_load(n_workers: int, n_loops: int, options: argparse.Namespace) -> np.ndarray:
    context = multiprocessing.get_context("spawn")
    loops = [context.Process(target=_spin, daemon=True) for _ in range(n_loops)]
    for loop in loops:
        loop.start()
    try:
        with context.Manager() as manager, ProcessPoolExecutor(n_workers, context) as pool:
            barriers = n_workers * [manager.Barrier(n_workers)]
            return np.mean(list(pool.map(_slowdowns, barriers, n_workers * [options])), axis=0)
    finally:
        for loop in loops:
            loop.kill()


def busy_table(options: argparse.Namespace) -> str:
    n_cores = available_cores()
    loads = {
        "The same work on each core": _under_load(n_cores, 0, options),
        "A busy loop on each core": _under_load(1, n_cores, options),
    }
    rows = [[name, *(f"{load[k]:.2f}x" for load in loads.values())] for k, name in enumerate(BUSY)]
    return _table(["The default's time over one thread's", *loads], rows)


PARTS = {"idle": idle_table, "busy": busy_table}


def main() -> None:
    n_cores = available_cores()
    doubling = [*(2**power for power in range(n_cores.bit_length())), n_cores]
    parser = argparse.ArgumentParser(prog="python -m bench.cores", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--threads", nargs="+", type=int, default=doubling)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--shrink", type=int, default=1, help="divides the row counts")
    options = parser.parse_args()
    print(f"{machine.describe(None)['cpu']} (cores: {n_cores}), fastsvm {fastsvm.__version__}.")
    for name in options.parts:
        print(f"\n<!-- {name} -->\n{PARTS[name](options)}", flush=True)


if __name__ == "__main__":
    main()
