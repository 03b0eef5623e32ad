"""Sharing threads and cache memory between the problems of one fit."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

from fastsvm._dual.trainer import SMALL, Settings, Trainer
from fastsvm._kernels.matrices import KernelMatrix
from fastsvm._runtime.parallel import single_blas_thread
from fastsvm._runtime.threads import Monitor, run_tasks

_Result = TypeVar("_Result")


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
    """Return `train(trainer, index)` for each task, whose problems have up to `largest` rows.

    Many problems go one to a thread, and few have all the threads in turn. What is cached can
    change rounding, so each problem's share of the cache depends on the sizes alone.
    """
    # Room for a small problem's whole matrix, or a quarter of a large one's.
    needed = 6 * (largest + 128) * (largest if largest <= 2048 else max(1024, largest // 4))
    if for_paths:  # They return to the same rows for every C, and in float64.
        needed = 11 * (largest + 128) * largest
    most_workers = min(n_tasks, max(1, settings.cache_bytes // needed))
    n_threads = settings.n_threads if matrix.allows_threads else 1
    # Setting a problem up holds the GIL, so brief ones can keep only a few workers busy. Small ones
    # come in batches.
    busy_workers = 2 + int(largest**2 * (14 + matrix.row_length) / 5e6) if largest > SMALL else 8
    n_workers = min(most_workers, n_threads, busy_workers)
    if largest > 8000 and min(most_workers, n_tasks // 2) < min(n_threads, 5):
        n_workers = 1  # Threads inside one large problem gain up to about five times.
    settings = settings._replace(
        cache_bytes=settings.cache_bytes // most_workers,
        n_threads=n_threads if n_workers == 1 else 1,
    )
    trainers = [Trainer(matrix, settings, largest, monitor) for _ in range(n_workers)]

    def task(index: int, worker: int) -> _Result:
        trainers[worker].solver.task = index
        result = train(trainers[worker], index)
        monitor.report(index, 1.0, monitor.gap)
        return result

    monitor.expect(n_tasks)
    with single_blas_thread() if matrix.uses_blas or for_paths else nullcontext():
        return run_tasks(task, n_tasks, n_workers, monitor)
