"""What the schedule assigns, for machines far larger than the one that runs this."""

import pytest

from fastsvm._dual.trainer import Settings
from fastsvm._train.schedule import plan

CACHE = 200 << 20


def schedules(n_tasks, largest, **options):
    for n_threads in range(1, 257):
        settings = Settings(
            tol=1e-3, max_iter=100, shrinking=True, cache_bytes=CACHE, n_threads=n_threads
        )
        yield n_threads, plan(n_tasks, largest, 20, settings, **options)


@pytest.mark.parametrize("for_paths", [False, True])
@pytest.mark.parametrize("n_tasks", [1, 3, 45, 5000])
def test_every_thread_has_a_place_and_the_cache_is_shared_alike_for_any_number(n_tasks, for_paths):
    for largest in (50, 201, 1000, 4000, 6000, 8000, 8001, 200_000):
        shares = set()
        for n_threads, schedule in schedules(n_tasks, largest, for_paths=for_paths):
            assert 1 <= schedule.n_workers <= min(n_tasks, n_threads)
            assert schedule.n_threads <= n_threads <= schedule.n_workers * schedule.n_threads
            assert schedule.n_workers * schedule.n_threads < 8 * n_threads  # Scratch memory.
            assert schedule.n_workers * schedule.cache_bytes <= CACHE
            shares.add(schedule.cache_bytes)
        assert len(shares) == 1


def test_the_last_problem_is_helped_by_the_threads_that_have_none():
    for n_threads, schedule in schedules(45, 1000):
        assert schedule.n_threads >= min(n_threads, 4)


def test_problems_run_side_by_side_as_far_as_the_cache_allows():
    workers = [dict(schedules(45, rows))[64].n_workers for rows in (4000, 6000, 8000, 8001, 20_000)]
    assert workers == [8, 3, 2, 2, 1]
