"""The process's one pool of helper threads, and loops that they help with.

The thread that calls a loop offers it to idle helpers, and starts on it at once. Each takes chunks
from one counter. When none is left, the caller withdraws the offers that were not taken up, so it
never waits for a thread that has not begun: on a busy machine it simply does the work itself.

Loops may nest. The outermost has a number of seats, which every thread that works on it or inside
it must hold. A thread that runs out of work frees its seat, and an inner loop fills it.
"""

from cpython.time cimport perf_counter
from libc.stdint cimport int64_t, intptr_t
from libc.string cimport memset

from fastsvm._runtime.atomics cimport add, load, pause, replace, store, yield_core

import atexit
import os
import time


cdef extern from "pythread.h" nogil:
    ctypedef void* Lock "PyThread_type_lock"
    Lock PyThread_allocate_lock()
    void PyThread_free_lock(Lock)
    bint PyThread_acquire_lock(Lock, bint wait)
    int PyThread_acquire_lock_timed(Lock, long long microseconds, bint interruptible)
    void PyThread_release_lock(Lock)
    unsigned long PyThread_start_new_thread(void (*)(void*) noexcept, void*)
    unsigned long PYTHREAD_INVALID_THREAD_ID
    int PyThread_tss_create(Py_tss_t*)
    int PyThread_tss_set(Py_tss_t*, void*)
    void* PyThread_tss_get(Py_tss_t*)

cdef enum:
    MOST_HELPERS = 1024

# A helper's state is one of these, or the address of the loop that it has been offered.
cdef enum:
    IDLE
    RESERVED
    BUSY

# Waking a thread takes tens of microseconds, so each side stays awake for a while. The caller holds
# on to its core, since a yield could lose it for a whole time slice. A helper gives way to anyone.
cdef double CALLER_SPIN_SECONDS = 2e-4, HELPER_SPIN_SECONDS = 1e-3
cdef int PAUSES_PER_TURN = 32
cdef long long POLL_MICROSECONDS = 10000
cdef double EXIT_SECONDS = 0.5


cdef struct Team:
    int64_t free_seats
    int n_seats

cdef struct Loop:
    Body body
    Poll poll
    void* context
    Py_ssize_t n, chunk
    int n_workers
    Team* team
    int64_t* most_helpers
    int n_offers, last_offered
    Lock finished
    int64_t next_item
    int64_t n_pending  # The caller, and each offer that is open or being worked on.
    int64_t n_seated  # The same, counted down a step sooner, while `team` is sure to exist.

cdef struct Helper:
    int64_t state
    int64_t asleep
    int worker
    Lock alarm
    Py_ssize_t n_prepared
    char apart[128]  # Keeps the next helper's state off this one's cache line.

cdef Helper helpers[MOST_HELPERS]
cdef int64_t n_helpers = 0, most_for_loops = MOST_HELPERS, most_for_tasks = MOST_HELPERS
cdef int64_t n_cores = 1, n_preparations = 0, is_closed = False
cdef list preparations = []
cdef Py_tss_t current_team
if PyThread_tss_create(&current_team):
    raise MemoryError


cdef void parallel_chunks(
    Body body, void* context, Py_ssize_t n, Py_ssize_t chunk, int n_threads
) noexcept nogil:
    """Call `body` for each chunk of range(n), on up to `n_threads` threads. Release the GIL first.

    The chunks are the same for any number of threads, and begin in order. The caller is worker 0.
    """
    cdef Loop loop
    loop.body, loop.poll, loop.context, loop.n, loop.chunk = body, NULL, context, n, chunk
    loop.n_workers, loop.most_helpers = n_threads, &most_for_loops
    run(&loop, n_threads)


cdef void parallel_tasks(
    Body body, Poll poll, void* context, Py_ssize_t n, int n_workers, int n_threads
) noexcept nogil:
    """A loop of long items, which have `n_threads` between them for loops of their own.

    The caller calls `poll` now and then while it waits.
    """
    cdef Loop loop
    loop.body, loop.poll, loop.context, loop.n, loop.chunk = body, poll, context, n, 1
    loop.n_workers, loop.most_helpers = n_workers, &most_for_tasks
    run(&loop, n_threads)


cdef void run(Loop* loop, int n_threads) noexcept nogil:
    cdef Py_ssize_t first = 0
    if loop.n_workers <= 1 or loop.n <= loop.chunk:
        while first < loop.n:
            loop.body(loop.context, first, min(first + loop.chunk, loop.n), 0)
            first += loop.chunk
        return
    cdef Team own = Team(n_threads - 1, n_threads)
    cdef Team* outer = <Team*>PyThread_tss_get(&current_team)
    loop.team = outer if outer else &own
    loop.n_offers, loop.last_offered, loop.next_item = 0, -1, 0
    loop.n_pending = loop.n_seated = 1
    PyThread_tss_set(&current_team, loop.team)
    work(loop, 0)
    withdraw_offers(loop)
    wait_for_helpers(loop)
    PyThread_tss_set(&current_team, outer)


cdef void work(Loop* loop, int worker) noexcept nogil:
    cdef Py_ssize_t first
    while worker == 0 or not load(&is_closed):
        first = add(&loop.next_item, loop.chunk)
        if first >= loop.n:
            return
        if worker == 0:  # Before every chunk, since seats may have come free.
            make_offers(loop, (loop.n - first - 1) // loop.chunk)
        loop.body(loop.context, first, min(first + loop.chunk, loop.n), worker)


cdef void leave_seat(Loop* loop) noexcept nogil:
    """The last to leave keeps its seat for the caller, or another loop might take it first."""
    if add(&loop.n_seated, -1) > 1:
        add(&loop.team.free_seats, 1)


# The caller's side.

cdef void make_offers(Loop* loop, Py_ssize_t n_chunks_left) noexcept nogil:
    cdef Py_ssize_t n_wanted = min(loop.n_workers - 1 - loop.n_offers, n_chunks_left)
    cdef int most = min(max(loop.team.n_seats, load(&n_cores)), load(loop.most_helpers)), index
    cdef Helper* helper
    for index in range(0 if load(&is_closed) else most):
        if n_wanted == 0 or load(&loop.team.free_seats) <= 0:
            return
        if index == load(&n_helpers) and not start_helper(index):
            return
        helper = &helpers[index]
        if load(&helper.state) != IDLE or not replace(&helper.state, IDLE, RESERVED):
            continue
        if add(&loop.team.free_seats, -1) <= 0:
            add(&loop.team.free_seats, 1)
            store(&helper.state, IDLE)
            return
        n_wanted -= 1
        loop.n_offers += 1
        helper.worker, loop.last_offered = loop.n_offers, max(loop.last_offered, index)
        add(&loop.n_seated, 1)
        add(&loop.n_pending, 1)
        store(&helper.state, <intptr_t>loop)
        if load(&helper.asleep) and replace(&helper.asleep, True, False):
            PyThread_release_lock(helper.alarm)


cdef void withdraw_offers(Loop* loop) noexcept nogil:
    cdef int64_t* state
    for index in range(loop.last_offered + 1):
        state = &helpers[index].state
        if load(state) == <intptr_t>loop and replace(state, <intptr_t>loop, IDLE):
            leave_seat(loop)
            add(&loop.n_pending, -1)


cdef void wait_for_helpers(Loop* loop) noexcept nogil:
    cdef double deadline = perf_counter() + CALLER_SPIN_SECONDS
    loop.finished = NULL
    while not loop.finished:
        for _ in range(PAUSES_PER_TURN):
            if load(&loop.n_pending) == 1:
                return
            pause()
        if perf_counter() > deadline:
            loop.finished = new_held_lock()
    leave_seat(loop)
    if add(&loop.n_pending, -1) > 1:
        while not PyThread_acquire_lock_timed(loop.finished, POLL_MICROSECONDS, False):
            if loop.poll:
                loop.poll(loop.context)
    PyThread_free_lock(loop.finished)


cdef Lock new_held_lock() noexcept nogil:
    cdef Lock lock = PyThread_allocate_lock()
    if lock:
        PyThread_acquire_lock(lock, True)
    return lock


cdef bint start_helper(int index) noexcept with gil:
    """If the system has no thread to spare, loops do without."""
    cdef Helper* helper = &helpers[index]
    if index == n_helpers:  # Or another caller had the GIL first.
        helper.alarm = helper.alarm or new_held_lock()
        if helper.alarm and PyThread_start_new_thread(serve, helper) != PYTHREAD_INVALID_THREAD_ID:
            add(&n_helpers, 1)
    return index < n_helpers


# The helper's side.

cdef void serve(void* address) noexcept with gil:
    """Taking the GIL once here gives the thread a Python state that lasts from task to task."""
    cdef Helper* helper = <Helper*>address
    cdef Loop* loop
    with nogil:
        while True:
            loop = accept_offer(helper)
            prepare(helper)
            PyThread_tss_set(&current_team, loop.team)
            work(loop, helper.worker)
            store(&helper.state, IDLE)
            leave_seat(loop)
            if add(&loop.n_pending, -1) == 1:  # The caller is asleep. Otherwise `loop` may be gone.
                PyThread_release_lock(loop.finished)


cdef Loop* accept_offer(Helper* helper) noexcept nogil:
    cdef double deadline = perf_counter() + HELPER_SPIN_SECONDS
    cdef int64_t state
    while True:
        for _ in range(PAUSES_PER_TURN):
            state = load(&helper.state)
            prepare(helper)  # Also before accepting, so that no caller waits for the GIL with it.
            if state > BUSY and replace(&helper.state, state, BUSY):
                return <Loop*><intptr_t>state
            pause()
        yield_core()
        if perf_counter() > deadline:
            store(&helper.asleep, True)
            # Whoever clears the flag decides: a caller that does so also rings the alarm.
            if load(&helper.state) == IDLE or not replace(&helper.asleep, True, False):
                PyThread_acquire_lock(helper.alarm, True)
            deadline = perf_counter() + HELPER_SPIN_SECONDS


cdef void prepare(Helper* helper) noexcept nogil:
    while helper.n_prepared < load(&n_preparations):
        helper.n_prepared += 1
        with gil:
            preparations[helper.n_prepared - 1]()


def on_each_helper(prepare):
    """Have every helper, present and future, call `prepare()` once before it next works."""
    preparations.append(prepare)
    store(&n_preparations, len(preparations))


def prepare_thread():
    """Give a thread that we start outside the pool a helper's cores and BLAS limit."""
    for prepare in preparations:
        prepare()


def most_workers():
    """How many tasks may run at once."""
    return load(&most_for_tasks) + 1


def set_cores(int n):
    """The pool grows to a helper for each core, and past that only for a loop that asks to."""
    store(&n_cores, n)


def limit_helpers(for_loops, for_tasks):
    """Keep new work to the first so many helpers. None lifts a limit."""
    store(&most_for_loops, MOST_HELPERS if for_loops is None else min(for_loops, MOST_HELPERS))
    store(&most_for_tasks, MOST_HELPERS if for_tasks is None else min(for_tasks, MOST_HELPERS))


def count_helpers():
    return load(&n_helpers)


def _forget_helpers():
    """Only the thread that forked exists in the child."""
    memset(helpers, 0, n_helpers * sizeof(Helper))
    store(&n_helpers, 0)
    PyThread_tss_set(&current_team, NULL)


@atexit.register
def _close():
    """Python is about to end its daemon threads, so helpers must leave the loops on those stacks.

    One that is in a task may stay: it cannot return from there without the GIL.
    """
    store(&is_closed, True)
    deadline = perf_counter() + EXIT_SECONDS
    for index in range(n_helpers):
        while load(&helpers[index].state) != IDLE and perf_counter() < deadline:
            time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_helpers)
