"""Time fastsvm's validation loops beside scikit-learn's, and check that they agree.

Both get every core. Exits with 1 if a result is more than 0.01 from the peer's.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from scipy.stats import loguniform
from sklearn import model_selection, svm
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm

from . import machine
from .contenders import available_cores
from .report import _figure, _table
from .search import start_workers

SCORE_TOLERANCE = 0.01
# A loop is run again, and its best time kept, while the runs so far total less than this.
_REPEAT_SECONDS, _MOST_RUNS = 1.0, 5

# From the module that has the function, an estimator, X, y and n_jobs, to the mean scores.
_Run = Callable[[ModuleType, Any, Any, Any, int], Any]


def _permutations(count: int, scoring: str | None = None) -> _Run:
    return lambda module, model, X, y, n_jobs: np.mean(
        module.permutation_test_score(
            model, X, y, n_permutations=count, scoring=scoring, n_jobs=n_jobs
        )[1]
    )


def _folds(cv: Any) -> _Run:
    return lambda module, model, X, y, n_jobs: np.mean(
        module.cross_val_score(model, X, y, cv=cv, n_jobs=n_jobs)
    )


def _random_search(module: ModuleType, model: Any, X: Any, y: Any, n_jobs: int) -> Any:
    width = X.shape[1]
    space = {"C": loguniform(0.1, 100), "gamma": loguniform(0.03 / width, 3 / width)}
    search = module.RandomizedSearchCV(model, space, n_iter=20, random_state=0, n_jobs=n_jobs)
    return search.fit(X, y).cv_results_["mean_test_score"]


@dataclass(frozen=True)
class Loop:
    run: _Run
    n_rows: int
    n_features: int
    n_classes: int = 2
    estimator: Callable[[ModuleType], Any] = lambda library: library.SVC()


def _linear(library: ModuleType) -> Any:
    return library.SVC(kernel="linear")


def _scaled(library: ModuleType) -> Any:
    return make_pipeline(StandardScaler(), library.SVC())


_EACH_ROW = _folds(model_selection.LeaveOneOut())
LOOPS = {
    "permutations": Loop(_permutations(200), 100, 30),
    "permutations-auc": Loop(_permutations(200, "roc_auc"), 100, 30),
    "permutations-classes": Loop(_permutations(100), 200, 30, 4),
    "permutations-wide": Loop(_permutations(100), 100, 5000, estimator=_linear),
    "permutations-large": Loop(_permutations(30), 1000, 30),
    "permutations-scaled": Loop(_permutations(100), 100, 30, estimator=_scaled),
    "one-out-wide": Loop(_EACH_ROW, 150, 50_000, estimator=_linear),
    "one-out-wide-rbf": Loop(_EACH_ROW, 100, 10_000),
    "one-out": Loop(_EACH_ROW, 1000, 20),
    "one-out-classes": Loop(_EACH_ROW, 600, 20, 6, lambda library: library.SVC(gamma=0.05)),
    "ten-folds": Loop(_folds(10), 3000, 20),
    "random": Loop(_random_search, 3000, 20),
    "random-wide": Loop(_random_search, 2000, 200),
    "random-small": Loop(_random_search, 300, 20),
}


def _time(loop: Loop, *arguments: Any) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < _MOST_RUNS and sum(times) < _REPEAT_SECONDS:
        start = time.perf_counter()
        scores = loop.run(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), scores


def data_of(loop: Loop) -> tuple[Any, Any]:
    X, y = make_classification(
        loop.n_rows, loop.n_features, n_informative=10, n_classes=loop.n_classes, random_state=0
    )
    return StandardScaler().fit_transform(X), y


def measure(name: str, n_jobs: int) -> tuple[list[str], bool]:
    """A row of the table, and whether the answers agree."""
    loop = LOOPS[name]
    X, y = data_of(loop)
    seconds, ours = _time(loop, fastsvm, loop.estimator(fastsvm), X, y, n_jobs)
    peer_seconds, peer = _time(loop, model_selection, loop.estimator(svm), X, y, n_jobs)
    gap = float(np.max(np.abs(ours - peer)))
    cells = [
        name,
        f"{loop.n_rows:,} x {loop.n_features:,}, {loop.n_classes} classes",
        *map(_figure, (peer_seconds, seconds)),
        f"{_figure(peer_seconds / seconds)}x",
        f"{gap:.4f}",
    ]
    return cells, gap <= SCORE_TOLERANCE


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.validation", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=LOOPS, default=list(LOOPS))
    parser.add_argument("--n-jobs", type=int, default=available_cores())
    options = parser.parse_args(arguments)
    start_workers(options.n_jobs)
    measured = [measure(name, options.n_jobs) for name in options.rows]
    header = ["row", "data", "scikit-learn, s", "fastsvm, s", "lead", "largest score gap"]
    print(f"{machine.describe(None)['cpu']}, n_jobs={options.n_jobs}.\n")
    print(_table(header, [cells for cells, _ in measured]))
    return int(not all(agrees for _, agrees in measured))


if __name__ == "__main__":
    sys.exit(main())
