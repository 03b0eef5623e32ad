"""Fit a tuner's random draws on up to 1,000 rows, and report the slowest.

Exits with 1 if a fit takes longer than its limit, or if one that stalled is worse than a constant.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets as bundled
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

import fastsvm

from . import datasets
from .records import Dataset

MOST_ROWS = 1000
SECONDS, SECONDS_FOR_SEVERAL_CLASSES = 5, 15
CLASSES = ["breast_cancer", "wine", "digits", "steel_plates", "magic", "letter", "moons"]
TARGETS = ["diabetes", "california", "cpusmall", "abalone", "friedman"]
MACHINES = ["SVC", "SVC", "NuSVC", "SVR", "SVR", "NuSVR", "OneClassSVM", "SVDD"]
KERNELS = ["rbf", "poly", "poly", "sigmoid", "linear"]


class Fit(NamedTuple):
    seconds: float
    limit: float
    ending: str
    beats_constant: bool
    label: str


def load(name: str, data_dir: Path) -> Dataset:
    if name == "diabetes":
        return bundled.load_diabetes(return_X_y=True, scaled=False)
    if name in ("breast_cancer", "wine"):
        return getattr(bundled, f"load_{name}")(return_X_y=True)
    return datasets.load(name, data_dir)


def draw(seed: int, data_dir: Path) -> tuple[Any, np.ndarray, np.ndarray, str]:
    random = np.random.default_rng(seed)
    model = getattr(fastsvm, random.choice(MACHINES))()
    name = random.choice(TARGETS if type(model).__name__.endswith("SVR") else CLASSES)
    X, y = load(str(name), data_dir)
    rows = random.permutation(len(y))[:MOST_ROWS]
    scaled = random.random() < 0.4
    X, y = StandardScaler().fit_transform(X[rows]) if scaled else X[rows], y[rows]
    settings = {
        "kernel": str(random.choice(KERNELS)),
        "C": 2 ** random.uniform(-5, 15),
        "gamma": 2 ** random.uniform(-15, 3),
        "degree": int(random.integers(2, 6)),
        "coef0": random.uniform(-1, 1),
        "nu": random.uniform(0.01, 1),
    }
    if isinstance(model, fastsvm.NuSVC):  # Keep nu within reach.
        counts = np.unique(y, return_counts=True)[1]
        settings["nu"] *= float(2 * counts.min() / (counts.min() + counts.max()))
    model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
    return model, X, y, f"seed {seed}, {'scaled' if scaled else 'raw'} {name}"


def beats_constant(model: Any, X: np.ndarray, y: np.ndarray) -> bool:
    """By the machine's own loss, to within 1%."""
    if hasattr(model, "classes_"):
        counts = np.unique(y, return_counts=True)[1]
        return bool(
            model.slack(X, y).sum() <= 1.01 * np.minimum.outer(counts, counts).sum() - len(y)
        )
    if isinstance(model, fastsvm.NuSVR):  # Its tube's width has a price.
        low, high = np.quantile(y, [model.nu / 2, 1 - model.nu / 2])
        constant = model.nu * (high - low) / 2 + np.abs(y - np.clip(y, low, high)).mean()
        return bool(model.nu * model.epsilon_ + model.slack(X, y).mean() <= 1.01 * constant)
    if isinstance(model, fastsvm.SVR):
        return bool(np.abs(model.predict(X) - y).mean() <= 1.01 * np.abs(y - np.median(y)).mean())
    return True


def measure(seed: int, data_dir: Path) -> Fit:
    model, X, y, label = draw(seed, data_dir)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
    ending = "converged"
    if model.fit_status_:
        ending = "near" if "stalled near" in str(caught[-1].message) else "far"
    limit = SECONDS_FOR_SEVERAL_CLASSES if len(getattr(model, "classes_", ())) > 2 else SECONDS
    is_fair = ending != "far" or beats_constant(model, X, y)
    return Fit(seconds, limit, ending, is_fair, f"{label}: {' '.join(repr(model).split())}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.tuner", description=__doc__)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--data-dir", type=Path, default=Path(__file__).parent / "out" / "data")
    options = parser.parse_args()
    fits = []
    for seed in range(options.first_seed, options.first_seed + options.draws):
        fits.append(fit := measure(seed, options.data_dir))
        if fit.ending != "converged" or fit.seconds > 1:
            worse = "" if fit.beats_constant else " WORSE THAN A CONSTANT"
            print(f"{fit.seconds:5.2f} s  {fit.ending}{worse}  {fit.label}", flush=True)
    for ending in ("converged", "near", "far"):
        print(f"{ending}: {sum(fit.ending == ending for fit in fits)} of {len(fits)}")
    for limit in sorted({fit.limit for fit in fits}):
        slowest = max(fit for fit in fits if fit.limit == limit)
        print(f"Slowest with a limit of {limit} s: {slowest.seconds:.2f} s, {slowest.label}")
    return int(any(fit.seconds > fit.limit or not fit.beats_constant for fit in fits))


if __name__ == "__main__":
    sys.exit(main())
