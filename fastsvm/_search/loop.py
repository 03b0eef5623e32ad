"""What cross-validation and permutation tests share: one estimator, fitted on many splits."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from itertools import islice
from typing import Any, TypeVar, cast

import joblib
import sklearn
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed

from fastsvm._estimators.blockwise import off_device
from fastsvm._estimators.callable_kernel import count_rows
from fastsvm._estimators.parameters import NONE, Rule, check_parameters
from fastsvm._search.dispatch import JOBS_PER_CORE
from fastsvm._search.engine import ENGINE_RULES, Request, evaluate
from fastsvm._search.folds import Data, Split
from fastsvm._search.plan import has_several_labels, path_parameter
from fastsvm._search.results import Result
from fastsvm._search.scoring import Scoring
from fastsvm._search.wrappers import unwrap

_Function = TypeVar("_Function", bound=Callable[..., Any])

ONE_METRIC = NONE | Rule("a str or a callable", lambda v: isinstance(v, str) or callable(v))
_RULES = ENGINE_RULES | {"params": NONE | Rule("a dict", lambda value: isinstance(value, dict))}
# Splits are drawn this many row numbers at a time. Those of leave-one-out take 8 n^2 bytes in all.
_ROWS_PER_ROUND = 1 << 23


def replaces_scikit_learns(**own_rules: Rule) -> Callable[[_Function], _Function]:
    """Check the arguments. With nothing to share, call scikit-learn's function of the same name."""

    def decorate(function: _Function) -> _Function:
        signature, name = inspect.signature(function), function.__name__
        rules = {key: rule for key, rule in _RULES.items() if key in signature.parameters}

        @wraps(function)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            check_parameters(name, bound.arguments, rules | own_rules)
            final = unwrap(bound.arguments["estimator"])[1]
            if path_parameter(final) is None or has_several_labels(final, bound.arguments["y"]):
                return getattr(model_selection, name)(*arguments, **keywords)
            return function(*arguments, **keywords)

        wrapper.__module__ = "fastsvm"
        return cast(_Function, wrapper)

    return decorate


class Loop:
    """The data, the splitter, and the parameters that go to each."""

    def __init__(
        self, request: Request, X: Any, y: Any, groups: Any, cv: Any, params: dict[str, Any] | None
    ) -> None:
        X, y, self.groups = indexable(*map(off_device, (X, y, groups)))
        self.request, params = request, params or {}
        self.cv = model_selection.check_cv(cv, y, classifier=is_classifier(request.estimator))
        self.data = Data(X, y, params, {})
        self.split_params: Mapping[str, Any] = {"groups": self.groups}
        if sklearn.get_config()["enable_metadata_routing"]:
            if groups is not None:
                raise ValueError("With metadata routing on, pass `groups` inside `params`.")
            routed = process_routing(self._router(), "fit", **params)
            scorer = routed.get("scorer", None)
            self.data = Data(X, y, dict(routed.estimator.fit), dict(scorer.score) if scorer else {})
            self.split_params = routed.splitter.split

    def _router(self) -> Any:
        estimator, scoring = self.request.estimator, self.request.scoring
        consumers = {"estimator": (estimator, "fit"), "splitter": (self.cv, "split")}
        if isinstance(scoring, Scoring):
            scorers = scoring.scorers if scoring.is_multiple else scoring.scorers[None]
            consumers["scorer"] = check_scoring(estimator, scorers), "score"
        router = MetadataRouter(owner=self.request.name)
        for name, (consumer, method) in consumers.items():
            mapping = MethodMapping().add(caller="fit", callee=method)
            router.add(method_mapping=mapping, **{name: consumer})
        return router

    def run(self, splits: Iterator[Split]) -> list[Result]:
        """A result for each split."""
        size, results = max(1, _ROWS_PER_ROUND // max(1, count_rows(self.data.X))), []
        while some := list(islice(splits, size)):
            results += self._evaluate(some)
        return results

    def _evaluate(self, splits: list[Split]) -> list[Result]:
        """Earlier steps cost more than small fits, and only processes can run them side by side."""
        request = self.request
        n_processes = joblib.effective_n_jobs(request.n_jobs)
        n_pieces = JOBS_PER_CORE * n_processes
        if n_processes == 1 or len(splits) < n_pieces or not unwrap(request.estimator)[0]:
            return evaluate(request, self.data, splits, [{}])
        size, alone = -(-len(splits) // n_pieces), request._replace(n_jobs=1, verbose=0)
        pieces = Parallel(n_processes, verbose=request.verbose, pre_dispatch=request.pre_dispatch)(
            delayed(evaluate)(alone, self.data, splits[first : first + size], [{}])
            for first in range(0, len(splits), size)
        )
        return [result for piece in pieces for result in piece]
