"""The permutation test of Ojala and Garriga (2010), with scikit-learn's draws and folds."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import check_random_state

from fastsvm._estimators.callable_kernel import count_rows, take_rows
from fastsvm._estimators.parameters import Rule, integer
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._search.engine import Request
from fastsvm._search.folds import Split, splits_of
from fastsvm._search.loop import ONE_METRIC, Loop, replaces_scikit_learns
from fastsvm._search.results import report_trouble
from fastsvm._search.scoring import Scoring

# With more classes, an order of their first rows would seldom come twice.
_MOST_CLASSES = 5
_TARGETS = Rule("the targets to shuffle", lambda y: y is not None)


@replaces_scikit_learns(y=_TARGETS, scoring=ONE_METRIC, n_permutations=integer(1))
def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, Floats, float]:
    """Test whether a cross-validated score is better than chance, by shuffling y.

    Parameters
    ----------
    estimator, X, y, cv, n_jobs, verbose, scoring, params
        As for `cross_val_score`.
    groups : array-like of shape (n_samples,), default=None
        y is shuffled within each group. They also go to the splitter.
    n_permutations : int, default=100
        How often y is shuffled.
    random_state : int, RandomState or None, default=0
        The same seed gives the same permutations as in scikit-learn.

    Returns
    -------
    score : float
        The mean score over the folds, with y as it is.
    permutation_scores : ndarray of shape (n_permutations,)
        The same for each permutation.
    pvalue : float
        The share of all these scores, `score` included, that are at least `score`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import SVC, permutation_test_score
    >>> float(permutation_test_score(SVC(), *load_iris(return_X_y=True), n_permutations=99)[2])
    0.01
    """
    scorer = Scoring(estimator, scoring, "raise")
    request = Request("permutation_test_score", estimator, scorer, n_jobs, verbose)
    loop, sizes = Loop(request, X, y, groups, cv, params), []
    splitter = _Splitter(loop)

    def splits() -> Iterator[Split]:
        for order in _orders(loop, n_permutations, check_random_state(random_state)):
            sizes.append(0)
            for split in splitter.splits(order):
                sizes[-1] += 1
                yield split

    results = loop.run(splits())
    report_trouble(results, "raise")
    scores, ends = np.array([result.scores[0] for result in results]), np.cumsum(sizes).tolist()
    means = np.array([scores[end - n : end].sum() / n for n, end in zip(sizes, ends, strict=True)])
    return (
        means[0],
        means[1:],
        (np.count_nonzero(means[1:] >= means[0]) + 1) / np.float64(len(means)),
    )


def _orders(loop: Loop, n_permutations: int, random: Any) -> Iterator[Indices]:
    """The rows as they are, and then shuffled within their groups."""
    n, y = count_rows(loop.data.X), np.asarray(loop.data.y)
    yield np.arange(n)
    members = [np.arange(n)]
    if loop.groups is not None:
        _, group_of, counts = np.unique(loop.groups, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(group_of, kind="stable"), counts.cumsum()[:-1])
        if all((y[rows] == y[rows[0]]).all() for rows in members):
            warnings.warn(
                "Each group in `groups` has a single value of `y`, so shuffling within groups "
                "changes nothing, and the test has no meaning.",
                stacklevel=6,
            )
    for _ in range(n_permutations):
        order = np.empty(n, np.intp)
        for rows in members:
            order[rows] = random.permutation(rows)
        yield order


class _Splitter:
    """The splits of each permutation.

    `StratifiedKFold` takes longer than the fits of a small problem. But the fold that it gives the
    k-th row of a class depends only on the order in which the classes first appear.
    """

    def __init__(self, loop: Loop) -> None:
        self.loop, self.known = loop, dict[bytes, Indices]()
        cv = loop.cv
        self.repeats = type(cv) is StratifiedKFold and (
            not cv.shuffle or isinstance(cv.random_state, int | np.integer)
        )
        if self.repeats:
            y = np.ravel(loop.data.y)
            _, self.labels, counts = np.unique(y, return_inverse=True, return_counts=True)
            self.repeats, self.starts = len(counts) <= _MOST_CLASSES, counts.cumsum() - counts

    def splits(self, order: Indices) -> Iterator[Split]:
        loop, y = self.loop, take_rows(self.loop.data.y, order)
        drawn = splits_of(loop.cv, loop.data.X, y, loop.split_params)
        if not self.repeats:
            return drawn
        by_class, fold_of = self.labels[order].argsort(kind="stable"), np.empty_like(order)
        appearance = by_class[self.starts].argsort().tobytes()
        if appearance not in self.known:
            for fold, split in enumerate(drawn):
                fold_of[split.test] = fold
            self.known[appearance] = fold_of[by_class]
        fold_of[by_class] = self.known[appearance]
        held_out = (fold_of == fold for fold in range(loop.cv.n_splits))
        return (Split((~rows).nonzero()[0], rows.nonzero()[0], y) for rows in held_out)
