"""Where a search's jobs run: on threads, in joblib's processes, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from fastsvm._search.plan import Job, divide, list_jobs
from fastsvm._search.results import Result
from fastsvm._search.running import run_jobs, run_remotely
from fastsvm._search.study import Study

# Jobs differ in length, so each core needs a few for all to finish together.
JOBS_PER_CORE = 4
# The data is sent again only if every worker that held it has been lost.
_MOST_SENDINGS = 3


def run_study(
    study: Study,
    n_jobs: int | None,
    n_threads: int,
    pre_dispatch: int | str,
    on_poll: Callable[[], None],
) -> Generator[Result, None, None]:
    backend, default_n_jobs = get_active_backend()
    n_splits = len(study.splits)
    if type(backend).__name__ == "DaskDistributedBackend" and n_jobs != 1:
        jobs = divide(
            list_jobs(study.groups, n_splits), JOBS_PER_CORE * backend.effective_n_jobs(-1)
        )
        with backend.retrieval_context():  # A search inside a task must free its worker's thread.
            yield from _on_cluster(study, jobs, backend.client, backend.submit_kwargs)
        return
    n_processes = joblib.effective_n_jobs(n_jobs or default_n_jobs or 1)
    # Threads cannot share out the user's code, so processes do, as in scikit-learn.
    plain = list_jobs(study.groups, n_splits, shared=False) if n_processes > 1 else []
    if local := list_jobs(study.groups, n_splits, shared=True if plain else None):
        yield from run_jobs(study, local, n_threads, on_poll)
    if plain:
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(n_processes, pre_dispatch=pre_dispatch, return_as=return_as)
        jobs = divide(plain, JOBS_PER_CORE * n_processes)
        for results in parallel(delayed(run_remotely)(study, job) for job in jobs):
            yield from results


def _on_cluster(
    study: Study, jobs: list[Job], client: Any, options: dict[str, Any]
) -> Iterator[Result]:
    """joblib would leave the data on one worker, and lose the whole search along with it."""
    from distributed import as_completed

    waiting = dict(enumerate(jobs))
    for _ in range(_MOST_SENDINGS):
        [data] = client.scatter([study], broadcast=True, hash=False)
        futures = {
            client.submit(run_remotely, data, job, **options | {"pure": False}): index
            for index, job in waiting.items()
        }
        try:
            for future in as_completed(futures, loop=client.loop):
                try:
                    results = future.result()
                except CancelledError:
                    continue
                del waiting[futures[future]]
                yield from results
        finally:
            client.cancel([*futures, data])
        if not waiting:
            return
    raise RuntimeError(
        f"The cluster lost the search's data, or cancelled its tasks, {_MOST_SENDINGS} times. "
        "Its workers may be running out of memory."
    )
