"""The one entry to the engine, for searches, cross-validation and permutation tests."""

import sys
from contextlib import closing
from typing import Any, NamedTuple

import sklearn

from fastsvm._estimators.parameters import BOOLEAN, COMMON_RULES, Rule, number, one_of
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.progress import ProgressLine
from fastsvm._search.dispatch import run_study
from fastsvm._search.folds import Data, Split
from fastsvm._search.plan import make_plan
from fastsvm._search.results import Result
from fastsvm._search.scoring import Predicting, Scoring
from fastsvm._search.stacks import stack_height
from fastsvm._search.study import Study
from fastsvm._search.wrappers import unwrap

ENGINE_RULES = {
    "estimator": Rule("an object with a fit method", lambda value: hasattr(value, "fit")),
    "n_jobs": COMMON_RULES["n_jobs"],
    "verbose": COMMON_RULES["verbose"],
    "error_score": one_of("raise") | number("a number", lambda _: True),
    "return_train_score": BOOLEAN,
}


class Request(NamedTuple):
    """What a public function or class, called `name`, wants of each fit."""

    name: str
    estimator: Any
    scoring: Scoring | Predicting
    n_jobs: int | None
    verbose: int
    pre_dispatch: int | str = "2*n_jobs"
    score_train: bool = False
    keep_models: bool = False


def evaluate(
    request: Request, data: Data, splits: list[Split], candidates: list[dict[str, Any]]
) -> list[Result]:
    """A result for each candidate and, within it, for each split."""
    config = sklearn.get_config()
    is_routed = config["enable_metadata_routing"] and bool(data.fit_params)
    groups = make_plan(request.estimator, candidates, whole=is_routed)
    study = Study(
        data, splits, groups, request.scoring, request.score_train, request.keep_models, config
    )
    for group in groups:
        group.paths[:] = [p._replace(height=stack_height(study, group, p)) for p in group.paths]
    n_jobs = request.n_jobs or getattr(unwrap(request.estimator)[1], "n_jobs", None)
    line, n_fits = ProgressLine(sys.stdout), len(candidates) * len(splits)
    results: list[Result] = []

    def show(*, last: bool = False) -> None:
        if request.verbose == 1:
            done = len(results)
            line.show(request.name, done / n_fits, f"{done}/{n_fits} fits", last=last)

    if request.verbose:
        sizes = f"{len(splits)} folds for each of {len(candidates)} candidates"
        print(f"Fitting {sizes}, totalling {n_fits} fits", flush=True)
    running = run_study(study, request.n_jobs, thread_count(n_jobs), request.pre_dispatch, show)
    try:
        with closing(running):
            for result in running:
                results.append(result)
                show()
                if request.verbose > 1:
                    print(result.describe(candidates, len(splits)), flush=True)
    finally:
        show(last=True)
    return sorted(results, key=lambda result: (result.candidate, result.split))
