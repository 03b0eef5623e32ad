"""Interrupts, threads, forks, memory and progress."""

import _thread
import contextlib
import io
import os
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

import fastsvm
from problems import MACHINES, blobs, make

try:
    from sklearn.callback import FitCallback
except ImportError:
    FitCallback = object


@contextlib.contextmanager
def interrupted_soon():
    """Only the third interrupt raises, and each is sent a while after the last was heard. Work
    that hears none until its end is therefore over before the third, and fails the test."""
    timers = []

    def send(*_):
        if len(timers) == 3:
            raise KeyboardInterrupt
        timers.append(threading.Timer(0.1, _thread.interrupt_main))
        timers[-1].start()

    previous = signal.signal(signal.SIGINT, send)
    try:
        with pytest.raises(KeyboardInterrupt):
            send()
            yield
    finally:
        timers[-1].cancel()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(("k", "kernel"), [(2, "rbf"), (5, "rbf"), (2, "linear")])
def test_ctrl_c_ends_a_fit_and_keeps_the_old_model(k, kernel):
    model = fastsvm.SVC(C=1000, kernel=kernel).fit(*blobs())
    before, threads = vars(model).copy(), threadpool_info()
    X, y = blobs(100_000, 100, k, separation=0)  # Minutes of work.
    with interrupted_soon():
        model.fit(X, y)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    assert threadpool_info() == threads


def test_ctrl_c_ends_a_prediction():
    model = fastsvm.SVR(kernel="chi2", epsilon=0).fit(np.abs(blobs(4000, 10)[0]), np.arange(4000))
    X = np.ones((3_000_000, 10), dtype=np.float32)
    with interrupted_soon():
        model.predict(X)


def test_a_failed_first_fit_leaves_nothing():
    model = fastsvm.SVC()
    with pytest.raises(ValueError, match="classes"):
        model.fit(np.eye(3), [1, 1, 1])
    assert vars(model) == vars(fastsvm.SVC())


def test_concurrent_fits_and_predictions_match_serial_ones():
    X, y = blobs(900, 90, k=3)
    threads = threadpool_info()
    shared = fastsvm.SVC(probability=True).fit(X, y)
    expected = shared.predict_proba(X)

    def work(index):
        return (fastsvm.SVC(probability=True).fit(X, y) if index % 2 else shared).predict_proba(X)

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(work, range(8)):
            assert_array_equal(result, expected)
    assert threadpool_info() == threads


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    X, y = blobs(3000, k=3)
    expected = fastsvm.SVC(n_jobs=2).fit(X, y).decision_function(X)
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            values = fastsvm.SVC(n_jobs=2).fit(X, y).decision_function(X)
            os._exit(0 if np.array_equal(values, expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("name", MACHINES)
def test_the_global_generator_is_not_advanced(name):
    before = np.random.get_state()[1:3]  # noqa: NPY002
    make(name, probability=True).fit(*blobs())
    after = np.random.get_state()[1:3]  # noqa: NPY002
    assert (list(after[0]), after[1]) == (list(before[0]), before[1])


@pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address-space limit")
def test_a_failed_allocation_is_a_memory_error():
    import resource

    X, y = blobs(200_000)
    model, limits = fastsvm.SVC(cache_size=1e7), resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm") as statm:
        in_use = int(statm.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, limits[1]))
    try:
        with pytest.raises(MemoryError):
            model.fit(X, y)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def test_the_cache_budget_is_shared_between_threads():
    X, y = blobs(6000, 90, k=6, separation=4)
    tracemalloc.start()
    fastsvm.SVC(cache_size=30, n_jobs=4).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * 2**20 + 2 * X.nbytes


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_verbose_writes_lines_to_a_log_and_a_bar_to_a_terminal():
    log, terminal = io.StringIO(), Terminal()
    for stream in (log, terminal):
        with contextlib.redirect_stdout(stream):
            fastsvm.SVC(verbose=True).fit(*blobs())
            fastsvm.SVC().fit(*blobs())
    assert log.getvalue().startswith("SVC 100% ")
    assert log.getvalue().endswith("converged\n")
    assert terminal.getvalue().startswith("\rSVC [####")
    assert log.getvalue().count("\n") == terminal.getvalue().count("\n") == 1


needs_callbacks = pytest.mark.skipif(FitCallback is object, reason="needs scikit-learn 1.9")


class Recorder(FitCallback):
    def __init__(self, stop=False):
        self.events, self.stop = [], stop

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator):
        self.events.append("end")
        self.model = fitted_estimator
        return self.stop


@needs_callbacks
@pytest.mark.parametrize("name", MACHINES)
def test_callbacks_see_every_step_and_the_model(name):
    X, y = blobs()
    recorder = Recorder()
    model = make(name).set_callbacks(recorder).fit(X, y)
    assert recorder.events == ["setup", "begin", *["begin", "end"] * 20, "end", "teardown"]
    assert_array_equal(recorder.model.predict(X), model.predict(X))


@needs_callbacks
def test_a_callback_can_stop_a_fit_and_leave_a_model():
    X, y = blobs(20_000, 20, k=8, separation=1)
    with pytest.warns(ConvergenceWarning, match="callback"):
        model = fastsvm.SVC(C=100).set_callbacks(Recorder(stop=True)).fit(X, y)
    assert model.fit_status_ == 1
    assert model.predict(X[:5]).shape == (5,)


@needs_callbacks
def test_scikit_learns_own_callback_works_inside_a_search():
    from sklearn.callback import ScoringMonitor

    X, y = blobs()
    is_1_9 = sklearn.__version__.startswith("1.9.")
    monitor = ScoringMonitor(**{"scoring" if is_1_9 else "scoring_train": "accuracy"})
    model = fastsvm.SVC().set_callbacks(monitor).fit(X, y)
    log = monitor.get_logs()
    entries = log.data if is_1_9 else log.train_scores
    assert model.score(X, y) in [entry.get("accuracy", entry.get("score")) for entry in entries]
    assert GridSearchCV(model, {"C": [1, 2]}).fit(X, y).best_score_ > 0.7
