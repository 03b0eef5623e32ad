"""Time fastsvm.GridSearchCV beside scikit-learn's search, and check that they agree.

Exits with 1 if the best parameters differ, or a mean score is more than 0.005 from the peer's.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from sklearn import model_selection, svm
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm

from . import machine
from .contenders import available_cores
from .preparation import prepare
from .records import Split
from .report import _figure, _table
from .workloads import ROWS, Workload

SCORE_TOLERANCE = 0.005
# A search is run again, and its best time kept, while the runs so far total less than this.
_REPEAT_SECONDS, _MOST_RUNS = 3.0, 3


@dataclass(frozen=True)
class Search:
    data: Workload
    estimator: Callable[[ModuleType], Any]
    grid: dict[str, Any]


def _data(dataset: str, n_train: int, steps: str) -> Workload:
    return Workload(dataset, dataset, n_train, steps, "", {})


def _powers(base: float, first: int, last: int, step: int = 1) -> list[float]:
    return [base**power for power in range(first, last + 1, step)]


SEARCHES = {
    "search": Search(
        ROWS["steel"],
        lambda library: library.SVC(),
        {"C": _powers(2.0, -5, 15, 2), "gamma": _powers(2.0, -15, 3, 2)},
    ),
    "search-large": Search(
        _data("magic", 7000, "std"),
        lambda library: library.SVC(),
        {"C": _powers(10.0, 0, 2), "gamma": [0.01, 0.03, 0.1]},
    ),
    "search-wide": Search(
        _data("mnist10k", 1500, "/255"),
        lambda library: library.SVC(),
        {"C": _powers(4.0, 0, 3), "gamma": [0.003, 0.01, 0.03]},
    ),
    "search-svr": Search(
        _data("california", 2500, "std ystd"),
        lambda library: library.SVR(),
        {"C": _powers(4.0, -1, 3), "gamma": [0.02, 0.08, 0.32]},
    ),
    "search-pipeline": Search(
        _data("usps", 2500, ""),
        lambda library: make_pipeline(
            StandardScaler(), PCA(svd_solver="covariance_eigh"), library.SVC()
        ),
        {
            "pca__n_components": [20, 60],
            "svc__C": _powers(4.0, -1, 3),
            "svc__gamma": [0.001, 0.003, 0.01],
        },
    ),
}


def _run(search: Any, data: Split) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < _MOST_RUNS and sum(times) < _REPEAT_SECONDS:
        start = time.perf_counter()
        search.fit(data.X, data.y)
        times.append(time.perf_counter() - start)
    return min(times), search


def measure(name: str, data_dir: Path, n_jobs: int) -> tuple[list[str], bool]:
    """A row of the table, and whether the answers agree."""
    row = SEARCHES[name]
    data = prepare(row.data, data_dir)
    generic = partial(model_selection.GridSearchCV, param_grid=row.grid, n_jobs=n_jobs)
    seconds, ours = _run(
        fastsvm.GridSearchCV(row.estimator(fastsvm), row.grid, n_jobs=n_jobs), data
    )
    around_seconds, _ = _run(generic(row.estimator(fastsvm)), data)
    peer_seconds, peer = _run(generic(row.estimator(svm)), data)
    scores = [search.cv_results_["mean_test_score"] for search in (ours, peer)]
    gap = float(np.abs(scores[0] - scores[1]).max())
    same_best = ours.best_params_ == peer.best_params_
    cells = [
        name,
        f"{row.data.dataset}, {data.X.shape[0]:,} x {data.X.shape[1]}",
        str(len(scores[0]) * ours.n_splits_),
        *map(_figure, (peer_seconds, around_seconds, seconds)),
        f"{_figure(peer_seconds / seconds)}x",
        f"{_figure(around_seconds / seconds)}x",
        "same" if same_best else f"{ours.best_params_}, not {peer.best_params_}",
        f"{gap:.4f}",
    ]
    return cells, same_best and gap <= SCORE_TOLERANCE


def start_workers(n_jobs: int) -> None:
    """The peers' processes start, and import both libraries, outside the timer."""
    X, y = np.arange(40.0)[:, None], np.arange(40) % 2
    for library in (fastsvm, svm):
        model_selection.GridSearchCV(library.SVC(), {"C": range(1, 50)}, n_jobs=n_jobs).fit(X, y)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.search", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=SEARCHES, default=list(SEARCHES))
    parser.add_argument("--data-dir", type=Path, default=Path(__file__).parent / "out" / "data")
    options = parser.parse_args(arguments)
    n_jobs = available_cores()
    start_workers(n_jobs)
    measured = [measure(name, options.data_dir, n_jobs) for name in options.rows]
    header = [
        "row", "data", "fits", "scikit-learn, s", "its search, our estimator, s", "fastsvm, s",
        "lead", "gain from sharing", "best parameters", "largest score gap",
    ]  # fmt: skip
    print(f"{machine.describe(None)['cpu']}, n_jobs={n_jobs}, 5 folds, with the refit.\n")
    print(_table(header, [cells for cells, _ in measured]))
    return int(not all(agrees for _, agrees in measured))


if __name__ == "__main__":
    sys.exit(main())
