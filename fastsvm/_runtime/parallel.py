"""How many threads to use, and on which cores."""

import ctypes
import math
import os
import sys
import threading
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path

import threadpoolctl

from fastsvm._runtime import thread_pool
from fastsvm._version import __version__

# Each thread has scratch memory of its own, so an absurd n_jobs is not passed on.
_MOST_THREADS_PER_CORE = 4

# With any of these set, an OpenMP library pins the thread that loads it to one core.
_BINDING_VARIABLES = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}

# threadpoolctl 3.1 takes no new libraries, so there its limit is read from OpenMP's.
_CAN_REGISTER = hasattr(threadpoolctl, "register")

# A container's CPU quota and its period, in cgroup versions 2 and 1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


class _Limit(threading.local):
    """The most threads that a default `n_jobs` may use. As in OpenMP, each thread has its own."""

    n_threads: int | None = None


_limit = _Limit()


class _PoolController(threadpoolctl.LibController):
    """Shows the pool to threadpoolctl. Programs hold scikit-learn's threads back by limiting
    "openmp", so it answers to that."""

    user_api = "openmp"
    internal_api = "fastsvm"
    filename_prefixes = (Path(thread_pool.__file__).name.lower(),)
    check_symbols = ("PyInit_thread_pool",)

    def get_num_threads(self) -> int:
        return _limit.n_threads or _limit_in_environment()

    def set_num_threads(self, num_threads: int) -> None:
        _limit.n_threads = max(1, num_threads)

    def get_version(self) -> str:
        return __version__


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every allowed core, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS_PER_CORE * _usable_cores())
    allowed = min(_limit.n_threads or _limit_in_environment(), _usable_cores())
    if not _CAN_REGISTER and (libraries := _openmp_libraries(len(sys.modules))):
        allowed = min(allowed, max(library.omp_get_max_threads() for library in libraries))
    return max(1, allowed + 1 + int(n_jobs or -1))


@cache
def _limit_in_environment() -> int:
    """OMP_NUM_THREADS may list a number for each level of nesting. joblib and Dask set it."""
    words = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT"))
    numbers = (word.partition(",")[0].strip() for word in words)
    return min((int(n) for n in numbers if n.isdecimal() and int(n)), default=_usable_cores())


@cache
def _usable_cores() -> int:
    """What `joblib.cpu_count` gives, without the tenth of a second that its import takes."""
    n_cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = os.sched_getaffinity(0)
        if not _BINDING_VARIABLES.isdisjoint(os.environ):
            cores |= _openmp_places()
            thread_pool.on_each_helper(partial(os.sched_setaffinity, 0, cores))
        n_cores = len(cores)
    limits = [n_cores, int(os.environ.get("LOKY_MAX_CPU_COUNT", n_cores)), *_quotas()]
    thread_pool.set_cores(n_cores := max(1, min(limits)))
    return n_cores


def _quotas(cgroup: Path = Path("/sys/fs/cgroup")) -> list[int]:
    quotas = []
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # No such file, or a quota of "max".
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
    return quotas


def _openmp_places() -> set[int]:
    """The cores that OpenMP binds its threads to. Once it has pinned ours, only it knows them."""
    cores: set[int] = set()
    for library in _openmp_libraries(len(sys.modules)):
        for place in range(getattr(library, "omp_get_num_places", int)()):  # Since OpenMP 4.5.
            members = (ctypes.c_int * library.omp_get_place_num_procs(place))()
            library.omp_get_place_proc_ids(place, members)
            cores.update(members)
    return cores


@lru_cache(maxsize=1)
def _openmp_libraries(n_modules: int) -> list[ctypes.CDLL]:
    """The search is slow, so it is repeated only after an import, which may bring another."""
    loaded = threadpoolctl.ThreadpoolController().select(internal_api="openmp")
    return [ctypes.CDLL(library.filepath) for library in loaded.lib_controllers]


def _count_again() -> None:
    """A forked worker often sets its own cores or limit."""
    _usable_cores.cache_clear()
    _limit_in_environment.cache_clear()


if _CAN_REGISTER:
    threadpoolctl.register(_PoolController)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_again)
