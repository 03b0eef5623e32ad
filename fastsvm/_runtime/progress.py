"""The line that shows how far a fit, a search or a command has got."""

import sys
import time
from typing import TextIO

_BAR_WIDTH = 24
_REDRAW_SECONDS, _LOG_SECONDS = 0.1, 2.0


class ProgressLine:
    """Redrawn in place on a terminal or in a notebook; elsewhere a new line now and then."""

    def __init__(self, stream: TextIO | None, *, delay: float | None = None) -> None:
        self.stream, self.start, self.width = stream, time.monotonic(), 0
        self.in_place = "ipykernel" in sys.modules or bool(stream and stream.isatty())
        self.period = _REDRAW_SECONDS if self.in_place else _LOG_SECONDS
        self.due = self.start + (self.period if delay is None else delay)

    def show(
        self, text: str, fraction: float | None = None, detail: str = "", *, last: bool = False
    ) -> None:
        if self.stream is None or ((now := time.monotonic()) < self.due and not last):
            return
        if fraction is not None:
            bar = ("#" * int(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
            text += f" [{bar}] {fraction:4.0%}" if self.in_place else f" {fraction:4.0%}"
        text = f"{text} {now - self.start:.2f} s{detail and ', '}{detail}"
        if self.in_place:
            text, self.width = f"\r{text:<{self.width}}", max(self.width, len(text))
        print(text, end="" if self.in_place and not last else "\n", file=self.stream, flush=True)
        self.due = now + self.period

    def wipe(self) -> None:
        if self.width:
            print(f"\r{' ' * self.width}\r", end="", file=self.stream, flush=True)
        self.width = 0
