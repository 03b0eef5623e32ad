"""What a search prints when it is `verbose`."""

import time
from typing import Any

from fastsvm._runtime.progress import ProgressPrinter
from fastsvm._search.results import Result


class SearchProgress(ProgressPrinter):
    """At level 1 a bar, and above that a line for each fit."""

    def __init__(self, level: int, candidates: list[dict[str, Any]], n_splits: int) -> None:
        super().__init__("GridSearchCV")
        self.level, self.candidates, self.n_splits = level, candidates, n_splits
        self.n_fits, self.n_done = len(candidates) * n_splits, 0
        if level:
            print(
                f"Fitting {n_splits} folds for each of {len(candidates)} candidates, "
                f"totalling {self.n_fits} fits",
                flush=True,
            )

    def record(self, result: Result) -> None:
        self.n_done += 1
        if self.level > 1:
            params = ", ".join(f"{k}={v}" for k, v in self.candidates[result.candidate].items())
            score = result.scores[0] if result.scores else "failed"
            scores = score if isinstance(score, dict) else {"score": score}
            shown = ", ".join(f"{k}={v:.3f}" for k, v in scores.items()) if result.scores else score
            print(f"[CV {result.split + 1}/{self.n_splits}] {params}; {shown}", flush=True)
        self.poll()

    def poll(self) -> None:
        if time.monotonic() - self.last_shown >= (0.1 if self.in_place else 2.0):
            self.show(last=False)

    def show(self, *, last: bool) -> None:
        if self.level == 1:
            self._show(self.n_done / self.n_fits, f"{self.n_done}/{self.n_fits} fits", last=last)
