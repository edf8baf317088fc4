"""Ctrl-C and SIGTERM, held back until training can save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


class Stopped(KeyboardInterrupt):
    """An interruption at a point where the weights, the optimiser and the counters agree."""


@dataclass
class StopRequest:
    made: bool = False

    def check(self) -> None:
        if self.made:
            raise Stopped


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """A signal only sets `made`. A second Ctrl-C stops at once; schedulers repeat SIGTERM, so that never does."""
    request = StopRequest()

    def handle(number: int, frame: FrameType | None) -> None:
        if request.made and number == signal.SIGINT:
            raise KeyboardInterrupt
        request.made = True

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
