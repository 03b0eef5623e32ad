"""Progress of a fit, shown on stdout and passed to scikit-learn's callbacks."""

import sys
import time
from typing import Any

from fastsvm._runtime.threads import Monitor

# Callbacks see a fit as this many subtasks, each an equal share of its estimated progress.
N_STEPS = 20
_BAR_WIDTH = 24


class ProgressPrinter:
    """A bar redrawn in place on a terminal or in a notebook; elsewhere a line now and then."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.start = self.last_shown = time.monotonic()
        self.in_place = "ipykernel" in sys.modules or bool(sys.stdout and sys.stdout.isatty())

    def update(self, monitor: Monitor) -> None:
        if time.monotonic() - self.last_shown >= (0.1 if self.in_place else 2.0):
            self._show(monitor.fraction, f"gap {monitor.gap:.1e}", last=False)

    def finish(self, fraction: float, outcome: str) -> None:
        self._show(fraction, outcome, last=True)

    def _show(self, fraction: float, detail: str, *, last: bool) -> None:
        self.last_shown = time.monotonic()
        text = f"{fraction:4.0%} {self.last_shown - self.start:.2f} s, {detail}"
        if self.in_place:
            bar = ("#" * int(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
            print(f"\r{self.name} [{bar}] {text:<34}", end="\n" if last else "", flush=True)
        else:
            print(f"{self.name} {text}", flush=True)


class CallbackSteps:
    """Drives a scikit-learn callback context. A callback that asks to stop halts the solvers."""

    def __init__(self, context: Any, **task: Any) -> None:
        self.context = context.call_on_fit_task_begin(**task)
        self.task = task
        self.n_done = 0
        self._begin_step()

    def update(self, monitor: Monitor) -> None:
        # The last step ends with the fit, when there is a model to hand over.
        while self.n_done < min(int(monitor.fraction * N_STEPS), N_STEPS - 1):
            monitor.halted |= self.step.call_on_fit_task_end(**self.task)
            self.n_done += 1
            self._begin_step()

    def finish(self, monitor: Monitor) -> None:
        self.update(monitor)
        for context in (self.step, self.context):
            context.call_on_fit_task_end(**self.task, reconstruction_attributes={})

    def _begin_step(self) -> None:
        self.step = self.context.subcontext(task_name="step").call_on_fit_task_begin(**self.task)
