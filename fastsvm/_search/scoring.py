"""Scoring a fitted candidate, with no more work than its scorers need.

scikit-learn's own scorers ask only for predictions. They get a stand-in that predicts once, from
rows that the earlier steps have transformed once. Any other callable gets the whole model.
"""

import inspect
import warnings
from numbers import Number
from traceback import format_exc
from typing import Any, Protocol

import numpy as np
import sklearn
from sklearn.base import ClassifierMixin
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from fastsvm._search.folds import Part
from fastsvm._search.metrics import quick_score

_STANDARD_SCORER = type(get_scorer("accuracy"))
RESPONSES = ("predict", "decision_function", "predict_proba", "predict_log_proba")


class Fitted(Protocol):
    """A candidate's final estimator on one fold, which need not exist until it is asked for."""

    # Has the candidate's parameters and, if it is a classifier, `classes_`.
    outline: Any

    def estimator(self) -> Any: ...

    def call(self, method: str, part: Part) -> Any: ...


class FittedEstimator:
    def __init__(self, estimator: Any) -> None:
        self.outline = estimator

    def estimator(self) -> Any:
        return self.outline

    def call(self, method: str, part: Part) -> Any:
        return getattr(self.outline, method)(part.X)


class _StandIn:
    """Looks like the estimator to a scorer, and answers for one part of a fold."""

    def __init__(self, fitted: Fitted, part: Any) -> None:
        self.fitted, self.part = fitted, part
        self.responses: dict[str, Any] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What a scorer's errors name."""
        return type(self.fitted.outline)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.fitted.outline)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.fitted.outline, name)
        if name not in RESPONSES:
            return value

        def method(X: Any) -> Any:
            if name not in self.responses:
                answer = self.fitted.call(name, self.part)
                self.responses[name] = self.part.wrappers.untransform(answer)
            return self.responses[name].copy()  # Scorers change signs in place.

        method.__name__ = name
        return method


class _Asked(Exception):
    """Holds the name of the method that a scorer has called."""


class _Probe(FittedEstimator):
    def call(self, method: str, part: Part) -> Any:
        raise _Asked(method)


class Scoring:
    """A search's `scoring`. `scorers` has a key for each metric, or only None for a single one."""

    def __init__(self, estimator: Any, scoring: Any, error_score: float | str) -> None:
        check_scoring(estimator, scoring)
        self.is_multiple = isinstance(scoring, list | tuple | set | dict)
        self.requests: dict[Any, Any] = {None: scoring}
        if self.is_multiple:
            self.requests = scoring if isinstance(scoring, dict) else {key: key for key in scoring}
        self.scorers = {key: check_scoring(estimator, s) for key, s in self.requests.items()}
        self.error_score = error_score

    @property
    def takes_predictions(self) -> bool:
        """Whether some scorer is known to want nothing else."""
        return any(map(self._is_standard, self.scorers))

    @property
    def takes_only_predictions(self) -> bool:
        return all(map(self._is_standard, self.scorers))

    def needs_probabilities(self, outline: Any) -> bool:
        """They make a fit several times longer. A scorer tells what it uses only by calling it."""
        for key, scorer in self.scorers.items():
            if not self._is_standard(key):
                return True
            if self.requests[key] is not None:
                try:
                    scorer(_StandIn(_Probe(outline), None), None, None)
                except _Asked as asked:
                    if "proba" in asked.args[0]:
                        return True
        return False

    def _is_standard(self, key: Any) -> bool:
        return self.requests[key] is None or type(self.scorers[key]) is _STANDARD_SCORER

    def __call__(self, fitted: Fitted, part: Part, *, is_ours: bool) -> Any:
        """A number, or a dict of them. `is_ours` says that `score` is accuracy or R^2."""
        stand_in, scores = _StandIn(fitted, part), {}
        for key in self.scorers:
            try:
                scores[key] = self._score(key, stand_in, is_ours)
            except Exception:
                if self.error_score == "raise":
                    raise
                scores[key] = self.error_score
                warnings.warn(
                    "Scoring failed. The score on this train-test partition for these parameters "
                    f"will be set to {self.error_score}. Details: \n{format_exc()}",
                    stacklevel=2,
                )
        result = scores if self.is_multiple else scores[None]
        if isinstance(result, dict):
            return {key: _as_number(value) for key, value in result.items()}
        return _as_number(result)

    def _score(self, key: Any, stand_in: _StandIn, is_ours: bool) -> Any:
        request, scorer, part = self.requests[key], self.scorers[key], stand_in.part
        params = self._params_for(key, part.score_params)
        outline = stand_in.fitted.outline
        of_classifier = isinstance(outline, ClassifierMixin)
        if request is None and is_ours and hasattr(outline, "score"):
            request, scorer = "accuracy" if of_classifier else "r2", None
        if is_ours and isinstance(request, str) and not params and part.y is not None:
            classes = outline.classes_ if of_classifier else None
            score = quick_score(request, stand_in, np.asarray(part.y), classes)
            if score is not None:
                return score
        if scorer is None:
            scorer = get_scorer(request)
            params = {"sample_weight": next(iter(params.values()))} if params else {}
        if is_ours and type(scorer) is _STANDARD_SCORER:
            arguments = [stand_in, None]
        else:
            arguments = [part.wrappers.around(stand_in.fitted.estimator()), part.original()]
        if part.y is not None:
            arguments.append(part.y)
        if params and not sklearn.get_config()["enable_metadata_routing"]:
            return _with_weights(scorer, arguments, params)
        return scorer(*arguments, **params)

    def _params_for(self, key: Any, params: dict[str, Any]) -> dict[str, Any]:
        if not (params and self.is_multiple and sklearn.get_config()["enable_metadata_routing"]):
            return params
        requests = get_routing_for_object(self.scorers[key]).score.requests
        sources = {name: name if alias is True else alias for name, alias in requests.items()}
        return {name: params[source] for name, source in sources.items() if source in params}


class Predicting:
    """In the place of a `Scoring`: what one method returns, with the classes that it speaks of."""

    error_score = "raise"
    takes_predictions = takes_only_predictions = True

    def __init__(self, method: str) -> None:
        self.method = method

    def needs_probabilities(self, outline: Any) -> bool:
        return "proba" in self.method

    def __call__(self, fitted: Fitted, part: Part, *, is_ours: bool) -> tuple[Any, Any]:
        answer = part.wrappers.untransform(fitted.call(self.method, part))
        return answer, getattr(fitted.outline, "classes_", None)


def _with_weights(scorer: Any, arguments: list[Any], weights: dict[str, Any]) -> Any:
    """Without metadata routing, `sample_weight` goes to each scorer that takes it."""
    is_scikit_learns = type(scorer).__module__ == _STANDARD_SCORER.__module__
    if is_scikit_learns or "sample_weight" in inspect.signature(scorer).parameters:
        try:
            return scorer(*arguments, **weights)
        except TypeError as error:  # No public method says whether their metric takes it.
            if not (is_scikit_learns and "sample_weight" in str(error)):
                raise
    warnings.warn(
        f"The scoring {scorer} does not support sample_weight, so its scores are unweighted.",
        stacklevel=2,
    )
    return scorer(*arguments)


def _as_number(score: Any) -> Any:
    if type(score) is float:
        return score
    if getattr(score, "size", None) == 1:
        score = score.item()
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, got {score!r} ({type(score)}) instead.")
    return score
