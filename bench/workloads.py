"""The rows of the benchmark."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .records import PHASES, Matrix

_KERNEL_DEFAULTS = {
    "kernel": "rbf", "gamma": "scale", "degree": 3, "coef0": 0.0, "C": 1.0, "nu": 0.5,
    "epsilon": 0.1, "tol": 1e-3, "cache_size": 200, "probability": False, "class_weight": None,
}  # fmt: skip
_LINEAR_DEFAULTS = {
    "penalty": "l2", "multi_class": "ovr", "C": 1.0, "epsilon": 0.0, "tol": 1e-4,
    "probability": False,
}  # fmt: skip
_DEFAULTS: dict[str, dict[str, Any]] = {
    "LinearSVC": _LINEAR_DEFAULTS | {"loss": "squared_hinge"},
    "LinearSVR": _LINEAR_DEFAULTS | {"loss": "epsilon_insensitive"},
}


@dataclass(frozen=True)
class Workload:
    name: str
    dataset: str
    n_train: int
    steps: str  # Preparation steps, separated by spaces; see `prepare`.
    estimator: str
    params: dict[str, Any]
    first: str | None = None  # The peer that is usually fastest, where that is not the default.
    one_row: bool = False  # Time only the prediction of a single row.
    peer_limit: float | None = None  # Seconds, on a row that the peers are not expected to finish.

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, with scikit-learn's defaults filled in."""
        return _DEFAULTS.get(self.estimator, _KERNEL_DEFAULTS) | self.params

    @property
    def is_linear(self) -> bool:
        return self.estimator.startswith("Linear")

    @property
    def is_regression(self) -> bool:
        return self.estimator.endswith("SVR")

    @property
    def is_classification(self) -> bool:
        return self.estimator.endswith("SVC")

    @property
    def phases(self) -> tuple[str, ...]:
        return ("predict",) if self.one_row else PHASES

    def class_weights(self, y: np.ndarray) -> dict[Any, float]:
        """For each label, if the row has class_weight="balanced"."""
        if self.settings["class_weight"] is None:
            return {}
        labels, counts = np.unique(y, return_counts=True)
        return dict(zip(labels.tolist(), (counts.mean() / counts).tolist(), strict=True))

    def gamma(self, X: Matrix) -> float:
        gamma = self.settings["gamma"]
        if gamma != "scale":
            return float(gamma)
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
        return 1.0 / (X.shape[1] * float(variance))


def _row(name: str, dataset: str, n_train: int, steps: str, estimator: str, **kw: Any) -> Workload:
    options = {key: kw.pop(key) for key in ("first", "one_row", "peer_limit") if key in kw}
    return Workload(name, dataset, n_train, steps, estimator, params=kw, **options)


_LONG = {"max_iter": 100_000}
_PLATT = {"C": 10, "probability": True, "random_state": 0}

# fmt: off
GROUPS: dict[str, list[Workload]] = {
    "kernel": [
        _row("iris", "iris", 120, "std", "SVC", first="libsvm"),
        _row("steel", "steel_plates", 1500, "std", "SVC", C=10),
        _row("a9a", "a9a", 32_561, "", "SVC"),
        _row("w8a", "w8a", 39_749, "", "SVC", C=10),
        _row("ijcnn1", "ijcnn1", 100_000, "dense", "SVC", C=32, gamma=2),
        _row("letter", "letter", 16_000, "std", "SVC", C=10, first="libsvm"),
        _row("covtype", "covtype15k", 12_000, "std", "SVC", C=100, first="libsvm"),
        _row("fashion", "fashion", 20_000, "/255", "SVC", C=10),
        _row("fashion-f32", "fashion", 20_000, "/255 float32 parity", "SVC", C=10),
        _row("mnist-poly", "mnist10k", 8000, "/255", "SVC", kernel="poly", C=10,
             first="scikit-learn"),
        _row("news20", "news20", 11_314, "tfidf", "SVC", kernel="linear"),
        _row("magic-linear", "magic", 15_000, "std", "SVC", kernel="linear", C=10),
        _row("magic-nu", "magic", 15_000, "std", "NuSVC", nu=0.35),
        _row("california", "california", 16_000, "std ystd", "SVR", C=10),
        _row("diamonds", "diamonds", 43_940, "std ystd", "SVR", C=10, epsilon=0.05),
        _row("cpusmall-nu", "cpusmall", 6500, "std ystd", "NuSVR", C=10),
        _row("shuttle-one", "shuttle", 48_000, "std", "OneClassSVM", nu=0.05, first="libsvm"),
    ],
    "linear": [
        _row("lin-news20", "news20", 11_314, "tfidf", "LinearSVC"),
        _row("lin-fashion", "fashion", 20_000, "/255", "LinearSVC", C=0.1),
        _row("lin-ijcnn1", "ijcnn1", 100_000, "", "LinearSVC", loss="hinge", **_LONG),
        _row("lin-diamonds", "diamonds", 43_940, "std ystd", "LinearSVR", **_LONG),
    ],
    "shapes": [
        _row("wide-linear", "scans-50k", 150, "", "SVC", kernel="linear"),
        _row("wide-rbf", "scans-20k", 300, "float32", "SVC"),
        _row("tiny", "sonar", 150, "std", "SVC"),
        _row("tiny-svr", "diabetes", 100, "std ystd", "SVR"),
        _row("banking", "banking77", 10_000, "float32", "SVC", C=10),
        _row("banking-linear", "banking77", 10_000, "float32", "SVC", kernel="linear"),
        _row("banking-binary", "banking77", 10_000, "float32 parity", "SVC", C=10),
        _row("classes-500", "identities-128", 5000, "float32", "SVC", C=10, first="scikit-learn"),
        _row("classes-500-linear", "identities-512", 5000, "float32", "SVC", kernel="linear", C=10,
             first="scikit-learn"),
        _row("lin-banking", "banking77", 10_000, "float32", "LinearSVC"),
        _row("lin-wide", "scans-50k", 150, "", "LinearSVC"),
        _row("hashed-svr", "hashed-2", 3000, "", "LinearSVR"),
        _row("hashed-crammer", "hashed-10", 3000, "", "LinearSVC", multi_class="crammer_singer"),
    ],
    "probability": [_row("probability", "letter", 16_000, "std", "SVC", **_PLATT)],
    "one-row": [_row("one-row", "letter", 16_000, "std", "SVC", one_row=True, **_PLATT)],
    # Unusual kernels and settings, to show whether a gain holds away from the others.
    "holdout": [
        _row("ionosphere", "ionosphere", 280, "std", "SVC", kernel="poly", coef0=1, C=100),
        _row("glass-nu", "glass", 170, "std", "NuSVC", nu=0.1),
        _row("poly-500", "friedman", 500, "std ystd", "SVR", kernel="poly", degree=2, coef0=1),
        _row("sigmoid-1k", "clusters", 1000, "std", "SVC", kernel="sigmoid", gamma=0.01, coef0=-1),
        _row("linear-2k", "clusters", 2000, "std", "SVC", kernel="linear", C=3),
        _row("nu-svr", "impedance", 2500, "std ystd", "NuSVR", C=20, nu=0.6),
        _row("narrow-gamma", "shells", 3000, "", "SVC", gamma=3, C=5),
        _row("wide-gamma", "impedance", 5000, "std ystd", "SVR", gamma=0.002, C=300),
        _row("huge-C", "moons", 3000, "std", "SVC", C=10_000),
        _row("tiny-C", "shells", 12_000, "noisy", "SVC", C=0.01),
        _row("forty-classes", "forty", 5000, "std", "SVC", C=10),
        _row("imbalanced", "rare", 12_000, "std fortran", "SVC", class_weight="balanced", C=3),
        _row("noisy-nu", "phishing", 5000, "noisy", "NuSVC", nu=0.6),
        _row("text-rbf", "topics", 2400, "tfidf", "SVC", C=10),
        _row("embeddings", "embeddings", 4000, "float32", "SVC", C=10),
        _row("embeddings-2", "embeddings", 5000, "float32 parity noisy", "SVC"),
        _row("one-class", "rare", 8000, "std float32", "OneClassSVM", nu=0.3),
        _row("checkerboard", "checkerboard", 50_000, "", "SVC", C=50, gamma=20),
    ],
    # Tall rows that were drawn after the last change to the solver.
    "fresh-tall": [
        _row("phishing", "phishing", 9000, "", "SVC", C=20),
        _row("pendigits", "pendigits", 9000, "std", "SVC", C=30, first="libsvm"),
        _row("usps-parity", "usps", 7500, "parity", "SVC", C=5),
        _row("cpu-act", "cpu_act", 7000, "std ystd", "SVR", C=5, epsilon=0.05),
        _row("letter-parity", "letter", 18_000, "std parity", "SVC", C=20, gamma=0.15),
        _row("covtype-nu", "covtype15k", 13_000, "std parity", "NuSVC", nu=0.4),
        _row("a9a-poly", "a9a", 20_000, "", "SVC", kernel="poly", degree=2, coef0=1, C=3),
        _row("diamonds-one", "diamonds", 25_000, "std", "OneClassSVM", nu=0.1, first="libsvm"),
    ],
    # The same shapes at other sizes, with other kernels, machines and types.
    "fresh-shapes": [
        _row("scans-nu", "scans-9k", 600, "", "NuSVC", nu=0.3),
        _row("scans-svr", "scans-30k", 220, "float32", "SVR", kernel="linear"),
        _row("scans-poly", "scans-9k", 90, "", "SVC", kernel="poly", coef0=1),
        _row("tiny-glass", "glass", 110, "std", "SVC", C=5),
        _row("tiny-one", "ionosphere", 130, "std", "OneClassSVM", nu=0.2),
        _row("banking-nu", "banking77", 6000, "", "NuSVC", nu=0.1),
        _row("banking-svr", "banking77", 7000, "float32 parity", "SVR", C=3),
        _row("banking-one", "banking77", 8000, "", "OneClassSVM", nu=0.1),
        _row("classes-150", "identities-256", 4500, "", "SVC", kernel="poly", degree=2, coef0=1,
             C=5),
        _row("hashed-svc", "hashed-5", 7000, "", "LinearSVC"),
    ],
    "small-linear": [
        _row("small-l2", "phishing", 4000, "", "LinearSVC"),
        _row("small-hinge", "magic", 3000, "std", "LinearSVC", loss="hinge", **_LONG),
        _row("small-text", "polarity", 4000, "tfidf", "LinearSVC", loss="hinge", **_LONG),
        _row("small-l1", "pendigits", 3000, "std", "LinearSVC", penalty="l1", C=0.1, **_LONG),
        _row("small-l1-text", "polarity", 4000, "tfidf", "LinearSVC", penalty="l1", **_LONG),
        _row("small-crammer", "pendigits", 3000, "std", "LinearSVC",
             multi_class="crammer_singer", **_LONG),
        _row("small-svr", "abalone", 3000, "std ystd", "LinearSVR", epsilon=0.1, **_LONG),
        _row("small-svr-l2", "cpu_act", 4000, "std ystd", "LinearSVR",
             loss="squared_epsilon_insensitive"),
    ],
    # A large C on texts that repeat under two labels, and fits that suit LIBLINEAR's descent.
    "hard-linear": [
        _row("text-large-C", "news20", 9000, "tfidf parity", "LinearSVC", C=1000),
        _row("counts-large-C", "news20", 7000, "parity", "LinearSVC", C=100),
        _row("svr-small-C", "california", 12_000, "std ystd", "LinearSVR", C=0.01),
        _row("hinge-classes", "pendigits", 1500, "std", "LinearSVC", loss="hinge"),
    ],
    "unscaled": [
        _row("magic-linear-unscaled", "magic", 15_000, "", "SVC", kernel="linear", C=10,
             peer_limit=10),
    ],
    "quick": [
        _row("quick-digits", "digits", 1400, "", "SVC", C=10),
        _row("quick-clusters", "clusters", 4000, "std", "SVC", C=10),
        _row("quick-friedman", "friedman", 2500, "std ystd", "SVR", C=3),
        _row("quick-topics", "topics", 2000, "tfidf", "LinearSVC"),
    ],
}
# fmt: on

ROWS = {row.name: row for rows in GROUPS.values() for row in rows}
GROUP_OF = {row.name: group for group, rows in GROUPS.items() for row in rows}


def select(names: Iterable[str]) -> list[Workload]:
    """Expand row and group names; "all" is every group but the quick one."""
    chosen: dict[str, Workload] = {}
    for name in names:
        if name == "all":
            rows = [row for row in ROWS.values() if GROUP_OF[row.name] != "quick"]
        elif name in GROUPS:
            rows = GROUPS[name]
        elif name in ROWS:
            rows = [ROWS[name]]
        else:
            raise ValueError(f"no row or group is named {name!r}; --list shows them")
        chosen |= {row.name: row for row in rows}
    return list(chosen.values())
