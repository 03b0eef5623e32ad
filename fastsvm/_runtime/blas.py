"""Holding BLAS to one thread, so that ours do not compete with it and sums keep a fixed order."""

import ctypes
import mmap
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from fastsvm._runtime import thread_pool

if sys.platform != "win32":
    import resource

# OpenBLAS has buffers for as many callers as the threads that it was built for, and some way past
# that it corrupts the heap. This is the figure of NumPy's and SciPy's wheels.
_USUAL_CALLERS = 64
# The bytes that OpenBLAS maps for each caller, in those wheels and at most, with room to spare.
_WHEEL_BUFFER, _LARGEST_BUFFER = 33 << 20, 129 << 20
_WITH_OPENMP = 2  # As `openblas_get_parallel` answers.
_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"


@dataclass(eq=False)
class _Setting:
    """One library's number of threads. In each of them, 1 means a single thread."""

    get: Callable[[], int]
    set: Callable[[int], object]
    per_thread: bool
    most_callers: int | None = None
    reserve: Callable[[], int] | None = None


def _reserve_buffers(openblas: ctypes.CDLL, size: int, most: int) -> int:
    """Map the buffers now, each after a trial that can fail, and return how many callers have one.

    OpenBLAS maps one for each caller and keeps it. If it cannot, it tries again for ever.
    """
    allocate, release = openblas.blas_memory_alloc, openblas.blas_memory_free
    allocate.restype, release.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    held: list[int] = []
    with suppress(OSError):
        while len(held) < min(most, os.cpu_count() or 1):
            # More callers are not worth the last of the memory.
            mmap.mmap(-1, size * (8 if held else 1)).close()
            held.append(allocate(0))
    for buffer in held:
        release(buffer)
    if not held:
        raise MemoryError("Too little address space is left for the BLAS library's buffer.")
    return len(held)


# We call a library itself where threadpoolctl's versions differ: from one to the next, a limit is
# for the process or for a thread, or is ignored while another thread has one.


def _mkl_setting(path: str) -> _Setting:
    # A thread's own setting, or 0 for none, can be read only by replacing it.
    swap = ctypes.CDLL(path).MKL_Set_Num_Threads_Local
    return _Setting(lambda: swap(1), swap, per_thread=True)


def _openblas_setting(path: Path) -> _Setting:
    library = ctypes.CDLL(str(path))

    def function(name: str) -> Any:
        names = (f"{a}openblas_{name}{z}" for a in ("", "scipy_") for z in ("", "64_", "_64"))
        return next(getattr(library, name) for name in names if hasattr(library, name))

    describe = function("get_config")
    describe.restype = ctypes.c_char_p
    built_for = re.search(rb"MAX_THREADS=(\d+)", describe())
    callers = int(built_for[1]) if built_for else _USUAL_CALLERS
    setting = _Setting(function("get_num_threads"), function("set_num_threads"), False, callers)
    if function("get_parallel")() == _WITH_OPENMP and hasattr(library, "omp_set_num_threads"):
        setting = _Setting(library.omp_get_max_threads, library.omp_set_num_threads, True, callers)
    if hasattr(library, "blas_memory_alloc"):
        size = _WHEEL_BUFFER if path.name.startswith("libscipy_openblas") else _LARGEST_BUFFER
        setting.reserve = partial(_reserve_buffers, library, size, callers)
    return setting


def _bundled_openblas() -> set[Path]:
    """The wheels' copies, whose name threadpoolctl does not know before 3.5."""
    packages = [Path(sys.modules[name].__path__[0]) for name in ("numpy", "scipy")]
    folders = [folder for at in packages for folder in (at.with_suffix(".libs"), at / ".dylibs")]
    return {path.resolve() for folder in folders for path in folder.glob("libscipy_openblas*")}


class _Libraries:
    def __init__(self, settings: list[_Setting]) -> None:
        self.of_thread = [setting for setting in settings if setting.per_thread]
        self.of_process = [setting for setting in settings if not setting.per_thread]
        callers = [setting.most_callers for setting in settings if setting.most_callers]
        self.most_helpers = min(callers) - 1 if callers else None
        self.unreserved = [setting.reserve for setting in settings if setting.reserve]
        if self.of_thread:
            thread_pool.on_each_helper(lambda: _hold(self.of_thread))

    def reserve_if_limited(self) -> None:
        """A program may limit its address space at any time."""
        if (
            sys.platform == "win32"
            or resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY
        ):
            return
        while self.unreserved:
            self.most_helpers = min(self.most_helpers or 0, self.unreserved[-1]() - 1)
            self.unreserved.pop()


@cache
def _libraries() -> _Libraries:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that threadpoolctl finds it)

    settings, openblas = [], _bundled_openblas()
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if library.internal_api == "openblas":
            openblas.add(Path(library.filepath).resolve())
        elif library.internal_api == "mkl":
            settings.append(_mkl_setting(library.filepath))
        else:
            settings.append(_Setting(library.get_num_threads, library.set_num_threads, False))
    settings += map(_openblas_setting, openblas)
    # threadpoolctl does not know Accelerate, which has had a setting since macOS 15.
    if sys.platform == "darwin" and hasattr(apple := ctypes.CDLL(_ACCELERATE), "BLASSetThreading"):
        settings.append(_Setting(apple.BLASGetThreading, apple.BLASSetThreading, per_thread=True))
    return _Libraries(settings)


def _hold(settings: list[_Setting]) -> dict[_Setting, int]:
    """Set each to one thread, and return what those that changed were."""
    before = {setting: value for setting in settings if (value := setting.get()) != 1}
    for setting in before:
        setting.set(1)
    return before


def _restore(before: dict[_Setting, int]) -> None:
    for setting, value in before.items():
        if setting.get() == 1:  # Otherwise the program has chosen another number since.
            setting.set(value)


class _Holders:
    """Those inside `single_blas_thread`. The last to leave restores the process's settings."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.before: dict[_Setting, int] = {}


class single_blas_thread:
    """A context for work that calls BLAS, on this thread and on the pool's.

    Inside it, the pool uses no more threads than BLAS can serve. Tasks keep to that number at all
    times, since one that is under way may enter later.
    """

    def __enter__(self) -> None:
        self.libraries, self.holders = libraries, holders = _libraries(), _holders
        with holders.lock:
            libraries.reserve_if_limited()
            holders.before |= _hold(libraries.of_process)
            holders.count += 1
            thread_pool.limit_helpers(libraries.most_helpers, libraries.most_helpers)
        self.before = _hold(libraries.of_thread)

    def __exit__(self, *_: object) -> None:
        _restore(self.before)
        if self.holders is _holders:  # Or this is a child that was forked inside.
            with _holders.lock:
                _holders.count -= 1
                if _holders.count == 0:
                    _lift(self.libraries)


def _lift(libraries: _Libraries) -> None:
    _restore(_holders.before)
    _holders.before.clear()
    thread_pool.limit_helpers(None, libraries.most_helpers)


def _after_fork() -> None:
    """The holders on other threads do not exist in the child."""
    global _holders
    if _holders.count:
        _lift(_libraries())
    _holders = _Holders()


_holders = _Holders()
thread_pool.limit_helpers(None, _USUAL_CALLERS - 1)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
