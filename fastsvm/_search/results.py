"""From the result of each fit to `cv_results_`, and to warnings about fits that went wrong."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning


class Result(NamedTuple):
    candidate: int
    split: int
    fit_time: float
    score_time: float = 0.0
    scores: tuple[Any, ...] = ()  # On the validation rows, then perhaps on the training rows.
    error: str | None = None  # The traceback of a fit that failed.
    unconverged: str | None = None
    model: Any = None

    def describe(self, candidates: list[dict[str, Any]], n_splits: int) -> str:
        params = ", ".join(f"{k}={v}" for k, v in candidates[self.candidate].items())
        shown = "failed" if self.error else "done"
        if self.scores and not isinstance(score := self.scores[0], tuple):
            scores = score if isinstance(score, dict) else {"score": score}
            shown = ", ".join(f"{k}={v:.3f}" for k, v in scores.items())
        return f"[CV {self.split + 1}/{n_splits}] {params}; {shown}"


def report_trouble(results: list[Result], error_score: Any) -> None:
    reasons = [result.unconverged for result in results if result.unconverged]
    if reasons:
        message = f"{reasons[0]} ({len(reasons)} of {len(results)} fits did not converge.)"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    errors = Counter(result.error for result in results if result.error)
    if not errors:
        return
    details = "Set error_score='raise' to debug them.\n" + "".join(
        f"{'-' * 80}\n{count} fits failed with the following error:\n{error}"
        for error, count in errors.items()
    )
    # The first sentences are scikit-learn's, so that filters written for its search apply.
    if errors.total() == len(results):
        raise ValueError(f"\nAll the {len(results)} fits failed.\n{details}")
    warnings.warn(
        f"\n{errors.total()} fits failed out of a total of {len(results)}.\n"
        f"Their scores are set to {error_score}. {details}",
        FitFailedWarning,
        stacklevel=3,
    )


def metric_names(results: list[Result]) -> list[str] | None:
    """None if there is a single metric."""
    scores = (result.scores[0] for result in results if result.scores)
    return next((list(score) for score in scores if isinstance(score, dict)), None)


def scores_of(results: list[Result], part: int, metric: str, error_score: Any) -> list[Any]:
    scores = (result.scores[part] if result.scores else error_score for result in results)
    return [score[metric] if isinstance(score, dict) else score for score in scores]


def tabulate(
    results: list[Result], candidates: list[dict[str, Any]], error_score: Any, *, with_train: bool
) -> dict[str, Any]:
    """`results` are in order of candidate, then of split."""
    table: dict[str, Any] = {}

    def summarise(key: str, values: list[Any], *, each_split: bool) -> None:
        array = np.array(values, dtype=np.float64).reshape(len(candidates), -1)
        if each_split:
            table.update({f"split{k}_{key}": column for k, column in enumerate(array.T)})
        with np.errstate(invalid="ignore"):
            table[f"mean_{key}"], table[f"std_{key}"] = array.mean(axis=1), array.std(axis=1)

    summarise("fit_time", [result.fit_time for result in results], each_split=False)
    summarise("score_time", [result.score_time for result in results], each_split=False)
    for name in dict.fromkeys(name for params in candidates for name in params):
        table[f"param_{name}"] = _parameter_column(name, candidates)
    table["params"] = candidates
    for metric in metric_names(results) or ["score"]:
        for index, part in enumerate(("test", "train") if with_train else ("test",)):
            values = scores_of(results, index, metric, error_score)
            summarise(f"{part}_{metric}", values, each_split=True)
            means = table[f"mean_{part}_{metric}"]
            if not np.isfinite(means).all():
                message = f"One or more of the {part} scores are non-finite: {means}"
                warnings.warn(message, stacklevel=3)
            if part == "test":
                losses = np.where(np.isnan(means), np.inf, -means)
                table[f"rank_test_{metric}"] = rankdata(losses, method="min").astype(np.int32)
    return table


def _parameter_column(name: str, candidates: list[dict[str, Any]]) -> Any:
    """Masked for the candidates that do not set this parameter."""
    values = {index: params[name] for index, params in enumerate(candidates) if name in params}
    is_numeric = all(
        isinstance(value, int | float | np.number | np.bool_) for value in values.values()
    )
    dtype = np.array(list(values.values())).dtype if is_numeric else np.dtype(object)
    column = np.empty(len(candidates), dtype)
    for index, value in values.items():
        column[index] = value
    return np.ma.MaskedArray(column, mask=[name not in params for params in candidates])
