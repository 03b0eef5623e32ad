"""Decides who runs on a row, in what order and for how long, then has the answers judged."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from scipy import sparse

from . import judge
from .contenders import CONTENDERS, available_cores
from .leads import Outcome, fastest_peer
from .preparation import prepare
from .records import OURS, PHASES, REFERENCE, Result, Split
from .store import Store
from .worker import Job, measure
from .workloads import Workload

CUT_RATIO = 1.2


@dataclass(frozen=True)
class Options:
    contenders: list[str]
    data_dir: Path
    out_dir: Path
    threads: int | None = None
    peer_cache: float | None = None
    keep_peers: bool = False
    cut_after: float | None = None
    timeout: float = 1800.0
    judge: bool = True
    progress: Callable[[Workload, Result], None] = lambda workload, result: None


def run_row(workload: Workload, options: Options) -> Outcome:
    row = _Row(workload, options)
    results: dict[str, Result] = {}
    names = [name for name in options.contenders if CONTENDERS[name].offers(workload)]
    for name in sorted(names, key=lambda name: (name != OURS, name != workload.first)):
        if name == OURS:
            result = row.judged(measure(row.job(name)))
        elif options.keep_peers:
            result = row.stored_peer(name)
        else:
            result = row.run_peer(name, results)
        if result is not None:
            results[name] = result
            options.progress(workload, result)
    return row.outcome(results)


def run_scaling(workload: Workload, options: Options, thread_counts: list[int]) -> Outcome:
    """Run fastsvm alone at each thread count; the results are keyed by that count."""
    row = _Row(workload, options)
    results = {}
    for threads in thread_counts:
        results[str(threads)] = row.judged(measure(replace(row.job(OURS), threads=threads)))
        options.progress(workload, results[str(threads)])
    return row.outcome(results)


def memory_limit_mb(workload: Workload, split: Split) -> float | None:
    """What a kernel machine may add in fit: its cache, twice the size of X, and 100 MB."""
    if workload.is_linear:
        return None
    X = split.X
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes
    return workload.settings["cache_size"] + 2 * size / 2**20 + 100


class _Row:
    def __init__(self, workload: Workload, options: Options) -> None:
        self.workload, self.options = workload, options
        self.split = prepare(workload, options.data_dir)
        setting = f"{options.threads or available_cores()}-threads"
        if options.peer_cache is not None:
            setting += f"-{options.peer_cache:g}-MB"
        self.store = Store(options.out_dir / "store", workload, self.split, setting)
        self.reference = self.store.reference()

    def job(self, name: str) -> Job:
        limits = dict.fromkeys(PHASES, self.options.timeout)
        if name != OURS and self.workload.peer_limit is not None:
            limits["fit"] = min(self.workload.peer_limit, self.options.timeout)
        patience = 60 + 3 * self.options.timeout
        workload = self.workload
        if name != OURS and self.options.peer_cache is not None and not workload.is_linear:
            params = workload.params | {"cache_size": self.options.peer_cache}
            workload = replace(workload, params=params)
        return Job(name, workload, self.split, self.options.threads, patience, limits)

    def stored_peer(self, name: str) -> Result | None:
        result = self.store.peer(name)
        if result is not None and self._needs_score(result):
            result = self.judged(result)
            self.store.keep(result)
        return result

    def run_peer(self, name: str, earlier: dict[str, Result]) -> Result:
        job = self.job(name)
        # The reference answer has to be computed in full once.
        owes_reference = self.options.judge and name == REFERENCE and self.reference is None
        # Without a finished fit, such a peer's prediction could not be timed.
        needs_model = not CONTENDERS[name].can_borrow
        if self.options.cut_after is not None and not (owes_reference or needs_model):
            job = self._cut(job, earlier)
        result = self.judged(measure(job))
        stopped = result.fit is not None and result.fit.stopped
        if stopped and CONTENDERS[name].can_borrow and self.reference is not None:
            result = self._time_predict_alone(job, result)
        self.store.keep(result)
        if name == REFERENCE:
            self.reference = self.store.reference()
        return result

    def _cut(self, job: Job, earlier: dict[str, Result]) -> Job:
        stop_after, repeat_below = dict(job.stop_after), {}
        if self.workload.is_linear:
            # A quick linear peer may have stopped short of the optimum, and then sets no pace.
            earlier = {name: result for name, result in earlier.items() if name == REFERENCE}
        for phase in self.workload.phases:
            if (best := fastest_peer(earlier, phase)) is not None:
                pace = CUT_RATIO * getattr(best, phase).seconds
                stop_after[phase] = min(stop_after[phase], max(self.options.cut_after, pace))
                repeat_below[phase] = max(1.0, pace)  # Short first runs are too noisy to trust.
        return replace(job, stop_after=stop_after, repeat_below=repeat_below)

    def _time_predict_alone(self, job: Job, result: Result) -> Result:
        """A peer that is slow to fit might still predict fastest, so lend it a finished model."""
        limit = job.repeat_below.get("predict", job.stop_after["predict"])
        alone = measure(replace(job, borrowed=self.reference.answer, stop_after={"predict": limit}))
        return replace(result, predict=alone.predict, error=alone.error, borrowed_model=True)

    def _needs_score(self, result: Result) -> bool:
        return self.options.judge and result.answer is not None and result.score is None

    def judged(self, result: Result) -> Result:
        if not self._needs_score(result):
            return result
        try:
            return replace(result, score=judge.score(self.workload, self.split, result.answer))
        except (ValueError, IndexError) as error:  # Attributes of the wrong shape.
            return replace(result, error=f"the judge cannot read the model: {error}")

    def outcome(self, results: dict[str, Result]) -> Outcome:
        workload, reference = self.workload, self.reference
        # Elsewhere only the reference's predictions are compared, which needs no score.
        compares_scores = workload.is_linear or workload.settings["probability"]
        if reference is not None and reference.score is None and compares_scores:
            reference.score = judge.score(workload, self.split, reference.answer)
            self.store.keep_reference(reference)
        for key, result in results.items():
            if result.score is not None:
                result = judge.verdict(workload, result, reference)
            results[key] = replace(result, answer=None)
        return Outcome(workload, results, memory_limit_mb(workload, self.split))
