"""Running tasks on threads, while the caller prepares more of them and takes their results."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, Self

from fastsvm._runtime.thread_pool import prepare_thread
from fastsvm._runtime.threads import Monitor

# Windows delivers Ctrl-C only between waits.
_POLL_SECONDS = 0.1


class TaskPool:
    """Leaving the `with` block aborts the running tasks. A single worker is the caller."""

    def __init__(self, n_workers: int, on_poll: Callable[[], None]) -> None:
        self.on_poll = on_poll
        self.executor = None
        if n_workers > 1:
            self.executor = ThreadPoolExecutor(n_workers, "fastsvm-search", prepare_thread)
        self.most_pending = 3 * n_workers if self.executor else 1
        self.pending: dict[Future[Any], Any] = {}  # The label of each task that is yet to be taken.
        self.closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        if self.executor:
            self.executor.shutdown(cancel_futures=True)

    def submit(self, task: Callable[[Monitor], Any], label: Any) -> None:
        if self.executor:
            future = self.executor.submit(lambda: task(Monitor(self._abort_if_closed)))
        else:
            future = Future()
            future.set_result(task(Monitor(lambda _: self.on_poll())))
        self.pending[future] = label

    def take(self) -> tuple[Any, Any]:
        """Wait for any task, and return its label and result."""
        while not (done := wait(self.pending, _POLL_SECONDS, FIRST_COMPLETED).done):
            self.on_poll()
        future = done.pop()
        return self.pending.pop(future), future.result()

    def _abort_if_closed(self, _: Monitor) -> None:
        if self.closed.is_set():
            raise CancelledError
