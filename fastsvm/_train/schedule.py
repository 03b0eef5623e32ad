"""Sharing threads and cache memory between the problems of one fit."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, TypeVar

from fastsvm._dual.trainer import SMALL, Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._runtime.blas import single_blas_thread
from fastsvm._runtime.threads import Monitor, run_tasks

_Result = TypeVar("_Result")

# A problem should have room to cache all its rows if it has this few, and otherwise a share of
# them that is no fewer than the last figure.
_CACHED_WHOLE, _CACHED_SHARE, _LEAST_CACHED = 2048, 1 / 4, 1024
# The memory that caching an entry takes, with the block's part. A path returns to the same rows
# for every C, so it caches them all, and in float64. Rows are padded by up to so many entries.
_BYTES_PER_ENTRY, _BYTES_PER_PATH_ENTRY, _ROW_PADDING = 6, 11, 128
# Setting a problem up holds the GIL for about this many cycles, which limits how many workers brief
# problems can keep busy. Small ones come in batches, which are good for the second figure.
_SETUP_CYCLES, _BATCH_WORKERS = 5e6 / 14, 8
# An entry costs a cycle, and one more for every so many features.
_FEATURES_PER_CYCLE = 14
# Each thread that helps in a problem gets scratch memory there, so a problem is helped by at most
# this many times its even share of the threads.
_MOST_SHARES = 4


class Schedule(NamedTuple):
    n_workers: int  # Problems that are solved at once.
    n_threads: int  # The most that work on one of them.
    cache_bytes: int  # For each.


def plan(
    n_tasks: int, largest: int, row_length: float, settings: Settings, *, for_paths: bool = False
) -> Schedule:
    """As many problems at once as the cache and the GIL allow. Other threads help inside them.

    What is cached can change rounding, so a problem's share of the cache depends on sizes alone.
    """
    if for_paths or largest <= _CACHED_WHOLE:
        n_cached = largest
    else:
        n_cached = max(_LEAST_CACHED, int(_CACHED_SHARE * largest))
    entry_bytes = _BYTES_PER_PATH_ENTRY if for_paths else _BYTES_PER_ENTRY
    needed = entry_bytes * n_cached * (largest + _ROW_PADDING)
    n_shares = min(n_tasks, max(1, settings.cache_bytes // needed))
    cycles = largest**2 * (1 + row_length / _FEATURES_PER_CYCLE)
    # One worker can always be setting up while another solves.
    n_busy = 2 + int(cycles / _SETUP_CYCLES) if largest > SMALL else _BATCH_WORKERS
    n_workers = min(n_shares, n_busy, settings.n_threads)
    n_threads = min(settings.n_threads, _MOST_SHARES * math.ceil(settings.n_threads / n_workers))
    return Schedule(n_workers, n_threads, settings.cache_bytes // n_shares)


def train_all(
    train: Callable[[Trainer, int], _Result],
    n_tasks: int,
    largest: int,
    matrix: KernelMatrix,
    settings: Settings,
    monitor: Monitor,
    *,
    for_paths: bool = False,
) -> list[_Result]:
    """Return `train(trainer, index)` for each task, whose problems have up to `largest` rows."""
    n_threads = settings.n_threads if matrix.allows_threads else 1
    settings = settings._replace(n_threads=n_threads)
    schedule = plan(n_tasks, largest, matrix.row_length, settings, for_paths=for_paths)
    settings = settings._replace(cache_bytes=schedule.cache_bytes, n_threads=schedule.n_threads)
    trainers = [Trainer(matrix, settings, largest, monitor) for _ in range(schedule.n_workers)]

    def task(index: int, worker: int) -> _Result:
        trainers[worker].solver.task = index
        result = train(trainers[worker], index)
        monitor.report(index, 1.0, monitor.gap)
        return result

    monitor.expect(n_tasks)
    with single_blas_thread() if for_paths else nullcontext():
        return run_tasks(task, n_tasks, schedule.n_workers, monitor, n_threads)
