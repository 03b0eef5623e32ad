"""Running several solvers in step, so that one pass over the data answers a request from each."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

from fastsvm._runtime.thread_pool import prepare_thread
from fastsvm._runtime.threads import Monitor

# Requests up to this many times the smallest go together. Larger ones wait for company.
_SIMILAR = 4
_POLL_SECONDS = 0.03

Ask: TypeAlias = Callable[[Any], Any]


class _Abandoned(Exception):
    """Ends a solver whose fit has failed or been interrupted elsewhere."""


class _Solver(threading.Thread):
    """A solver is a plain function, so it takes a thread to suspend it in the middle of a step."""

    def __init__(self, solve: Callable[[Ask], None], turns: threading.Semaphore) -> None:
        super().__init__(daemon=True)
        self.solve, self.turns = solve, turns
        self.inbox: SimpleQueue[Any] = SimpleQueue()
        self.outbox: SimpleQueue[Any] = SimpleQueue()

    def run(self) -> None:
        try:
            prepare_thread()
            with self.turns:
                self.solve(self._ask)
            self.outbox.put(None)
        except BaseException as error:
            self.outbox.put(error)

    def _ask(self, request: Any) -> Any:
        self.turns.release()
        self.outbox.put(request)
        answer = self.inbox.get()
        self.turns.acquire()
        if answer is None:
            raise _Abandoned
        return answer

    def next_request(self, monitor: Monitor) -> Any:
        """None once the solver has finished."""
        while True:
            monitor.check()
            with suppress(Empty):
                message = self.outbox.get(timeout=_POLL_SECONDS)
                break
        if isinstance(message, BaseException):
            raise message
        return message


def run_in_step(
    solves: Sequence[Callable[[Ask], None]],
    answer: Callable[[list[Any]], list[Any]],
    monitor: Monitor,
    most_at_once: int,
    n_threads: int,
) -> None:
    """Call each `solve(ask)`. A request has an `index` of rows, and is answered on this thread.

    A pass starts only when every solver is waiting, so timing does not decide who shares it.
    """
    if min(len(solves), most_at_once) == 1:
        for solve in solves:
            solve(lambda request: answer([request])[0])
        return
    turns = threading.Semaphore(n_threads)
    solvers = [_Solver(solve, turns) for solve in solves]
    waiting: dict[_Solver, Any] = {}
    running: list[_Solver] = []
    n_started = 0
    try:
        while running or waiting or n_started < len(solvers):
            for solver in running:
                if (request := solver.next_request(monitor)) is not None:
                    waiting[solver] = request
            running = solvers[n_started : n_started + most_at_once - len(waiting)]
            for solver in running:
                solver.start()
                n_started += 1
            if waiting and not running:
                limit = _SIMILAR * min(len(request.index) for request in waiting.values())
                running = [solver for solver in waiting if len(waiting[solver].index) <= limit]
                answers = answer([waiting.pop(solver) for solver in running])
                for solver in running:
                    solver.inbox.put(answers.pop(0))
    except BaseException as error:
        monitor.abort(error)  # Or a solver would finish its factorisation first.
        raise
    finally:
        for solver in solvers:
            solver.inbox.put(None)
        for solver in solvers[:n_started]:
            solver.join()
