"""Time each feature through the estimator, the patch and a validation loop, beside scikit-learn.

Cells are leads on a small / a large generated input. No answer is judged.
"""

import argparse
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn.model_selection
import sklearn.svm
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import fastsvm

from .report import _table

SIZES = (250, 4000)
CALLS = ("fit", "predict", "one row", "patched fit", "patched predict", "cross_val_score")


class Feature(NamedTuple):
    estimator: str = "SVC"
    params: dict[str, Any] | None = None
    n_classes: int = 2
    arrange: Callable[[Any], Any] = np.asarray
    method: str = "predict"
    weighted: bool = False


def _as_sparse(X: Any) -> Any:
    return sparse.csr_matrix(np.where(X > 0.8, X, 0))


def _as_frame(X: Any) -> Any:
    return pd.DataFrame(X).add_prefix("column ")


def _as_bytes(X: Any) -> Any:
    return np.clip(128 + 30 * X, 0, 255).astype(np.uint8)


FEATURES = {
    "SVC": Feature(),
    "Six classes, decision values": Feature(n_classes=6, method="decision_function"),
    "Probabilities": Feature(params={"probability": True}, n_classes=3, method="predict_proba"),
    "Sample and class weights": Feature(params={"class_weight": "balanced"}, weighted=True),
    "Linear kernel": Feature(params={"kernel": "linear"}),
    "Polynomial kernel": Feature(params={"kernel": "poly", "coef0": 1}),
    "Sigmoid kernel": Feature(params={"kernel": "sigmoid"}),
    "Precomputed kernel": Feature(params={"kernel": "precomputed"}, arrange=rbf_kernel),
    "Kernel function": Feature(params={"kernel": laplacian_kernel}),
    "Sparse rows": Feature(arrange=_as_sparse),
    "Data frame": Feature(arrange=_as_frame),
    "Bytes": Feature(arrange=_as_bytes),
    "NuSVC": Feature("NuSVC"),
    "SVR": Feature("SVR"),
    "NuSVR": Feature("NuSVR"),
    "OneClassSVM": Feature("OneClassSVM", method="decision_function"),
    "LinearSVC": Feature("LinearSVC", n_classes=3),
    "LinearSVC, l1": Feature("LinearSVC", {"penalty": "l1"}),
    "LinearSVR": Feature("LinearSVR"),
}


def _seconds(call: Callable[[], Any]) -> float:
    """The least of as many runs as fit in a tenth of a second, and at least two."""
    first = timeit.timeit(call, number=1)
    return min(first, *timeit.repeat(call, number=1, repeat=1 + int(0.1 / first)))


def leads(feature: Feature, n_rows: int) -> list[float]:
    """In the order of `CALLS`."""
    X, y = make_classification(
        n_rows, 35, n_informative=9, n_classes=feature.n_classes, flip_y=0.03, random_state=19
    )
    X = X / X.std(axis=0)
    y = y + np.sin(X[:, 0]) if feature.estimator.endswith("SVR") else y
    X, weights = feature.arrange(X), np.random.default_rng(0).uniform(0.5, 2, n_rows)
    extra = {"sample_weight": weights} if feature.weighted else {}
    scoring = "accuracy" if feature.estimator == "OneClassSVM" else None

    def times(library: Any, loops: Any = None) -> list[float]:
        model = getattr(library, feature.estimator)(**feature.params or {})
        method = getattr(model, feature.method)
        calls = [partial(model.fit, X, y, **extra), partial(method, X)]
        if loops:
            validate = partial(loops.cross_val_score, scoring=scoring, params=extra, n_jobs=-1)
            calls += [partial(method, X[:1]), partial(validate, model, X, y)]
        return [_seconds(call) for call in calls]

    peer, ours = times(sklearn.svm, sklearn.model_selection), times(fastsvm, fastsvm)
    fastsvm.patch_sklearn()
    patched = times(sklearn.svm)
    fastsvm.unpatch_sklearn()
    direct = np.divide(peer, ours)
    return [*direct[:3], *np.divide(peer[:2], patched), direct[3]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.features", description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, metavar="ROWS")
    sizes, rows = parser.parse_args().sizes, []
    warnings.simplefilter("ignore")  # LIBLINEAR often stops at its limit.
    for name, feature in FEATURES.items():
        cells = zip(*(leads(feature, n_rows) for n_rows in sizes), strict=True)
        rows.append([name, *(" / ".join(f"{x:.{int(x < 10)}f}" for x in cell) for cell in cells)])
    print(_table(["Feature", *CALLS], rows))


if __name__ == "__main__":
    main()
