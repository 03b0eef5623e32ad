"""Running tasks on OpenMP threads, with Ctrl-C and progress reports."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic
from cython.parallel cimport parallel, threadid

import threading

import numpy as np


cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()

cdef extern from * nogil:
    """
    #ifdef _OPENMP
        #include <omp.h>
        #define WITH_OPENMP 1
    #else
        #define omp_get_max_threads() 1
        #define WITH_OPENMP 0
    #endif
    """
    int omp_get_max_threads()
    bint WITH_OPENMP

cdef double POLL_SECONDS = 0.03

HAS_OPENMP = WITH_OPENMP


def openmp_threads():
    """The limit set by OMP_NUM_THREADS, threadpoolctl or the CPU affinity."""
    return omp_get_max_threads()


@cython.final
cdef class Monitor:
    """What the threads of one fit or prediction share: how far they are and whether to go on.

    Only the thread that made the monitor handles signals and calls `on_poll(monitor)`. An error
    on any thread aborts all of them. Setting `halted` asks solvers to return what they have.
    """

    def __init__(self, on_poll=None):
        self.owner = PyThread_get_thread_ident()
        self.on_poll = on_poll
        self.next_poll = monotonic() + POLL_SECONDS
        self.expect(1)

    def expect(self, Py_ssize_t n_tasks):
        """Count progress over this many tasks. Call it before they start."""
        self.done = np.zeros(max(n_tasks, 1))

    @property
    def fraction(self):
        return float(np.mean(self.done))

    def check(self):
        """Poll if it is time to, and raise the error that aborted the work, if any."""
        self.raise_if_aborted()

    def report(self, Py_ssize_t task, double fraction, double gap):
        """Record a task's progress, then `check`."""
        self.set_progress(task, fraction, gap)
        self.raise_if_aborted()

    cdef bint aborted(self) noexcept nogil:
        """Cheap enough to call for every tile, from any thread."""
        if (
            not self.failed
            and PyThread_get_thread_ident() == self.owner
            and monotonic() >= self.next_poll
        ):
            with gil:
                self.poll()
        return self.failed

    cdef int raise_if_aborted(self) except -1 nogil:
        if self.aborted():
            with gil:
                raise self.error
        return 0

    cdef void set_progress(self, Py_ssize_t task, double fraction, double gap) noexcept nogil:
        self.done[task] = max(self.done[task], min(fraction, 1.0))
        self.gap = gap

    cdef void fail(self, error) noexcept:
        if not self.failed:
            self.error = error
            self.failed = True

    cdef void poll(self) noexcept:
        try:
            PyErr_CheckSignals()
            if self.on_poll is not None:
                self.on_poll(self)
        except BaseException as error:
            self.fail(error)
        self.next_poll = monotonic() + POLL_SECONDS


@cython.final
cdef class _Queue:
    cdef object task, indices, finished
    cdef list results
    cdef Py_ssize_t n_running
    cdef Monitor monitor

    cdef void drain(self, int worker) noexcept:
        self.n_running += 1
        try:
            for index in self.indices:
                self.monitor.raise_if_aborted()
                self.results[index] = self.task(index, worker)
        except BaseException as error:
            self.monitor.fail(error)
        self.n_running -= 1
        if self.n_running == 0:
            self.finished.set()
        # Waiting at OpenMP's barrier instead would leave the calling thread deaf to Ctrl-C.
        while worker == 0 and self.n_running:
            try:
                self.finished.wait(POLL_SECONDS)
            except BaseException as error:
                self.monitor.fail(error)
            self.monitor.aborted()


def run_tasks(task, Py_ssize_t n_tasks, int n_workers, Monitor monitor):
    """Return `[task(index, worker) for index in range(n_tasks)]`, computed on `n_workers` threads.

    No two running tasks share a worker. A task should release the GIL for its heavy work, and
    must not start threads of its own when there are several workers.
    """
    cdef _Queue queue = _Queue()
    cdef int worker = 0
    queue.task, queue.indices, queue.monitor = task, iter(range(n_tasks)), monitor
    queue.results = [None] * n_tasks
    n_workers = min(n_workers, n_tasks)
    if n_workers <= 1:
        for index in queue.indices:
            monitor.raise_if_aborted()
            queue.results[index] = task(index, 0)
        return queue.results
    queue.finished = threading.Event()
    with nogil, parallel(num_threads=n_workers):
        worker = threadid()
        with gil:
            queue.drain(worker)
    monitor.raise_if_aborted()
    return queue.results
