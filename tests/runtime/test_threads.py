"""The pool, the number of threads, and the limit on BLAS."""

import ctypes.util
import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastsvm._runtime.blas import _bundled_openblas, single_blas_thread
from fastsvm._runtime.parallel import _quotas, thread_count
from fastsvm._runtime.threads import Monitor, run_tasks

PATIENCE = 60  # Seconds. Only a test that fails waits this long.
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's fork and affinity")

PRELUDE = f"""
import os, threading
import numpy as np
import fastsvm
from fastsvm._runtime import blas, parallel, thread_pool
from fastsvm._runtime.threads import Monitor, run_tasks

def on_threads(n, function):
    barrier = threading.Barrier(n, timeout={PATIENCE})
    return run_tasks(lambda *_: (barrier.wait(), function())[1], n, n, Monitor())
"""


def run_python(code, prelude=PRELUDE, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, "")


class Crowd:
    """Counts the threads that are inside at once."""

    def __init__(self):
        self.lock, self.inside, self.most = threading.Lock(), set(), 0

    def visit(self, name):
        with self.lock:
            assert name not in self.inside
            self.inside.add(name)
            self.most = max(self.most, len(self.inside))
        time.sleep(0.0005)
        with self.lock:
            self.inside.remove(name)


@pytest.mark.parametrize(("n_tasks", "n_workers"), [(0, 3), (1, 3), (2, 8), (100, 1), (100, 5)])
def test_each_task_runs_once_and_has_a_worker_to_itself(n_tasks, n_workers):
    crowd, seen = Crowd(), []

    def task(index, worker):
        assert 0 <= worker < min(n_tasks, n_workers)
        crowd.visit(worker)
        seen.append(index)
        return -index

    assert run_tasks(task, n_tasks, n_workers, Monitor()) == [-index for index in range(n_tasks)]
    assert sorted(seen) == list(range(n_tasks))


def test_an_error_on_a_helper_reaches_the_caller():
    barrier = threading.Barrier(2, timeout=PATIENCE)

    def task(index, worker):
        barrier.wait()
        return 1 / (1 - worker)

    with pytest.raises(ZeroDivisionError):
        run_tasks(task, 2, 2, Monitor())


def test_nested_loops_use_the_threads_of_the_outermost_and_no_more():
    crowd, barrier = Crowd(), threading.Barrier(4, timeout=PATIENCE)

    def meet(index, worker):
        run_tasks(lambda *_: barrier.wait(), 2, 2, Monitor())

    def visit(index, worker):
        run_tasks(lambda *_: crowd.visit(threading.get_ident()), 20, 8, Monitor())

    run_tasks(meet, 2, 2, Monitor(), n_threads=4)
    run_tasks(visit, 7, 2, Monitor(), n_threads=3)
    assert crowd.most <= 3


@pytest.mark.parametrize("long_worker", [0, 1])
def test_a_thread_with_no_task_left_helps_inside_the_last(long_worker):
    barrier, threads = threading.Barrier(2, timeout=PATIENCE), set()
    deadline = time.monotonic() + PATIENCE

    def inner(index, worker):
        threads.add(threading.get_ident())
        time.sleep(0.001)

    def task(index, worker):
        barrier.wait()
        while worker == long_worker and len(threads) < 2 and time.monotonic() < deadline:
            run_tasks(inner, 4, 2, Monitor())

    run_tasks(task, 2, 2, Monitor())
    assert len(threads) == 2


def test_many_callers_share_the_pool():
    def call(start):
        return sum(run_tasks(lambda index, _: start + index, 5, 3, Monitor()))

    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(call, range(2000))) == [5 * start + 10 for start in range(2000)]


def test_work_wakes_threads_in_proportion_and_never_waits_for_one_to_begin():
    run_python("""
        thread_pool.on_each_helper(threading.Event().wait)  # As if the system never ran them.
        parallel._MOST_THREADS_PER_CORE = 64
        X = np.random.default_rng(0).normal(size=(3000, 10))
        model = fastsvm.SVC(n_jobs=1).fit(X[:600], X[:600, 0] > 0).set_params(n_jobs=64)
        model.decision_function(X[:300])
        assert 1 <= thread_pool.count_helpers() < 16
        labels = X[:, :2].argmax(axis=1) + (X[:, 2] > 0)
        expected = fastsvm.SVC(n_jobs=1).fit(X, labels).decision_function(X)
        assert np.array_equal(model.fit(X, labels).decision_function(X), expected)
    """)


def test_python_can_exit_while_a_daemon_thread_fits():
    run_python("""
        X = np.random.default_rng(0).normal(size=(100_000, 10))
        model = fastsvm.SVC(n_jobs=4)
        threading.Thread(target=model.fit, args=(X, np.arange(len(X)) % 2), daemon=True).start()
        while not thread_pool.count_helpers():
            threading.Event().wait(0.05)
    """)


def test_default_threads_follow_threadpoolctl_and_joblib():
    default = thread_count(None)
    assert 1 <= default == thread_count(-1) <= joblib.cpu_count()
    assert thread_count(-999) == 1
    for api in ("openmp", None):
        with threadpool_limits(1, api):
            assert (thread_count(None), thread_count(2)) == (1, 2)
    assert thread_count(None) == default
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(thread_count)(None)]) == [1]


def test_default_threads_follow_the_environment():
    run_python("assert parallel.thread_count(None) == 1", OMP_NUM_THREADS="1,4")


def test_cores_follow_a_containers_quota(tmp_path):
    for name, files, expected in [
        ("v2", {"cpu.max": "250000 100000\n"}, [3]),
        ("v1", {"cpu/cpu.cfs_quota_us": "1000\n", "cpu/cpu.cfs_period_us": "1000\n"}, [1]),
        ("free", {"cpu.max": "max 100000\n"}, []),
    ]:
        (tmp_path / name / "cpu").mkdir(parents=True)
        for file, text in files.items():
            (tmp_path / name / file).write_text(text)
        assert _quotas(tmp_path / name) == expected


@linux_only
@pytest.mark.parametrize("counted_first", [False, True])
def test_helpers_have_every_core_when_openmp_has_pinned_the_caller(counted_first):
    run_python(
        f"""
        cores = os.sched_getaffinity(0)
        if {counted_first}:
            parallel.thread_count(None)
        import sklearn
        assert parallel.thread_count(None) == min([len(cores), *parallel._quotas()])
        assert on_threads(2, lambda: os.sched_getaffinity(0))[1] == cores

        from fastsvm._search.pool import TaskPool
        with TaskPool(2, int) as search:
            search.submit(lambda _: os.sched_getaffinity(0), "cores")
            assert search.take() == ("cores", cores)
        """,
        OMP_PROC_BIND="true",
    )


@linux_only
def test_a_forked_child_has_threads_of_its_own():
    run_python("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        default = parallel.thread_count(None)
        on_threads(3, int)
        if not os.fork():
            assert parallel.thread_count(None) == default
            os._exit(len(set(on_threads(3, threading.get_ident))))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
    """)


@linux_only
@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs GNU OpenMP")
def test_a_child_can_import_and_fit_after_its_parent_used_openmp():
    code = f"""
        import ctypes, os, signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(body, None, 2, 0)
        if not os.fork():
            signal.alarm({PATIENCE})
            import fastsvm, numpy
            fastsvm.SVC(n_jobs=2).fit(numpy.arange(3000.0)[:, None], numpy.arange(3000) % 2)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    run_python(code, prelude="")


def blas_threads():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_blas_is_held_while_another_thread_has_a_limit_of_its_own():
    def held():
        with single_blas_thread():
            return blas_threads()

    held()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = blas_threads()
        assert other.submit(held).result() <= {1}
        assert blas_threads() == before


def test_the_wheels_blas_is_found_without_threadpoolctls_help():
    import scipy.linalg  # noqa: F401

    bundled = [each for each in threadpool_info() if each["prefix"] == "libscipy_openblas"]
    if not bundled:
        pytest.skip("needs the wheels' OpenBLAS, and a threadpoolctl that knows it")
    assert _bundled_openblas() == {Path(each["filepath"]).resolve() for each in bundled}


def test_a_limit_for_each_thread_reaches_the_helpers():
    run_python("""
        own = threading.local()
        get, put = lambda: getattr(own, "n", 8), lambda n: setattr(own, "n", n)
        on_threads(2, int)  # One helper is older than the limit, and one is newer.
        libraries = blas._Libraries([blas._Setting(get, put, per_thread=True)])
        blas._libraries = lambda: libraries
        with blas.single_blas_thread():
            assert on_threads(3, get) == [1, 1, 1]
        assert get() == 8
    """)


def test_openblas_gets_no_more_callers_than_it_was_built_for():
    if not any(library["internal_api"] == "openblas" for library in threadpool_info()):
        pytest.skip("needs OpenBLAS")
    run_python("""
        parallel._MOST_THREADS_PER_CORE = 768
        X = np.random.default_rng(0).normal(size=(40_000, 100))
        model = fastsvm.SVC(n_jobs=1).fit(X[:500], X[:500, 0] > 0).set_params(n_jobs=768)
        with blas.single_blas_thread():
            products = run_tasks(lambda *_: (X[:300] @ X[300:600].T).sum(), 768, 768, Monitor())
            model.decision_function(X)  # A compiled loop, which asks for hundreds of threads.
        assert len(set(products)) == 1
        assert 1 <= thread_pool.count_helpers() <= blas._libraries().most_helpers
    """)
