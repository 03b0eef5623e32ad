"""Running tasks on the pool's threads, with Ctrl-C and progress reports."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic

from fastsvm._runtime.thread_pool cimport parallel_tasks

import numpy as np


cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()

cdef double POLL_SECONDS = 0.03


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

    def abort(self, error):
        """Make the work on other threads raise this error too."""
        self.fail(error)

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
cdef class _Tasks:
    cdef object task
    cdef list results
    cdef Monitor monitor


cdef void run_task(void* context, Py_ssize_t index, Py_ssize_t stop, int worker) noexcept nogil:
    if (<_Tasks>context).monitor.aborted():
        return
    with gil:
        try:
            (<_Tasks>context).results[index] = (<_Tasks>context).task(index, worker)
        except BaseException as error:
            (<_Tasks>context).monitor.fail(error)


cdef void poll_monitor(void* context) noexcept nogil:
    (<_Tasks>context).monitor.aborted()


def run_tasks(task, Py_ssize_t n_tasks, int n_workers, Monitor monitor not None, int n_threads=1):
    """Return `[task(index, worker) for index in range(n_tasks)]`, on up to `n_workers` threads.

    Tasks begin in order, and no two running tasks share a worker. One must not wait for a later
    one, since the caller may have to do them all. A task should release the GIL for its heavy work.
    It may run loops and tasks of its own, which threads without a task then help with. In all,
    `n_workers` or `n_threads` threads work at once, whichever is more.
    """
    if min(n_workers, n_tasks) <= 1:  # The GIL need not change hands.
        results = []
        for index in range(n_tasks):
            monitor.raise_if_aborted()
            results.append(task(index, 0))
        return results
    cdef _Tasks tasks = _Tasks()
    tasks.task, tasks.results, tasks.monitor = task, [None] * n_tasks, monitor
    with nogil:
        parallel_tasks(
            run_task, poll_monitor, <void*>tasks, n_tasks, n_workers, max(n_workers, n_threads)
        )
    monitor.raise_if_aborted()
    return tasks.results
