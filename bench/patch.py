"""scikit-learn's classes under the patch, beside fastsvm's: `python -m bench.patch`."""

import timeit
from functools import partial
from typing import Any

import sklearn.svm
from sklearn.datasets import make_classification

import fastsvm

CASES = [
    ("SVC", 150, 4, 3),
    ("SVC", 3000, 20, 2),
    ("SVR", 2000, 100, 2),
    ("LinearSVC", 5000, 50, 3),
]


def _milliseconds(call: Any) -> float:
    """The least of as many runs as fit in a fifth of a second, and at least two."""
    first = timeit.timeit(call, number=1)
    return 1e3 * min(timeit.repeat(call, number=1, repeat=2 + int(0.2 / first)))


def _times(model: Any, X: Any, y: Any) -> list[float]:
    calls = [partial(model.fit, X, y), lambda: model.fit(X, y).predict(X)]
    return [_milliseconds(call) for call in (*calls, partial(model.predict, X[:1]))]


def main() -> None:
    print(f"{'ms':<40}{'fit':>10}{'fit, predict':>14}{'one row':>10}")
    for name, n, d, k in CASES:
        X, y = make_classification(
            n, d, n_informative=4, n_redundant=0, n_classes=k, random_state=0
        )
        found = {"scikit-learn": _times(getattr(sklearn.svm, name)(), X, y)}
        fastsvm.patch_sklearn()
        found["patched"] = _times(getattr(sklearn.svm, name)(), X, y)
        fastsvm.unpatch_sklearn()
        found["fastsvm"] = _times(getattr(fastsvm, name)(), X, y)
        for library, (fit, both, row) in found.items():
            print(f"{f'{name}, {n} x {d}':<26}{library:<14}{fit:>10.2f}{both:>14.2f}{row:>10.3f}")


if __name__ == "__main__":
    main()
