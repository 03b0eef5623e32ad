"""How many threads to use, and keeping BLAS from starting more."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

from fastsvm._runtime.threads import HAS_OPENMP, openmp_threads

# OpenMP ends the process if it cannot start a thread, so an absurd n_jobs is not passed on.
_MOST_THREADS_PER_CORE = 4

# A container's CPU quota and its period, in cgroup versions 2 and 1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))

_forked = False


@cache
def _usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """What `joblib.cpu_count` gives, without the tenth of a second that its import takes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, int(os.environ.get("LOKY_MAX_CPU_COUNT", cores or 1))]
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # No such file, or a quota of "max".
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0 and period > 0:
                limits.append(math.ceil(quota / period))
    return max(1, min(limits))


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every allowed core, -2 all but one, and so on."""
    if _forked or not HAS_OPENMP:
        return 1
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS_PER_CORE * _usable_cores())
    return max(1, min(openmp_threads(), _usable_cores()) + 1 + int(n_jobs or -1))


@cache
def _blas(per_thread: bool) -> ThreadpoolController:
    """The BLAS libraries whose limit holds for the calling thread, or for the whole process."""
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that threadpoolctl finds it)

    loaded = ThreadpoolController()
    paths = [
        library["filepath"]
        for library in loaded.select(user_api="blas").info()
        if per_thread
        == (library["internal_api"] == "mkl" or library.get("threading_layer") == "openmp")
    ]
    return loaded.select(filepath=paths)


class _SharedLimit:
    """A process-wide limit, which its first user sets and its last one lifts."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0

    def __enter__(self) -> None:
        with self.lock:
            if self.n_users == 0:
                self.limiter = _blas(per_thread=False).limit(limits=1)
                # threadpoolctl ignores other threads until this one has left a `with` block.
                with _blas(per_thread=False).limit(limits=1):
                    pass
            self.n_users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_users -= 1
            if self.n_users == 0:
                self.lift()

    def lift(self) -> None:
        with self.limiter:
            pass


_limit = _SharedLimit()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread: ours then do not compete, and sums keep a fixed order."""
    with _limit, _blas(per_thread=True).limit(limits=1):
        yield


def _after_fork() -> None:
    """GNU OpenMP hangs in a child whose parent has used it, so a child keeps to one thread."""
    global _forked, _limit
    _forked = True
    if _limit.n_users:
        _limit.lift()
    _limit = _SharedLimit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
