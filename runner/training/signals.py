"""Ctrl-C and SIGTERM, held back until training can save."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from runner.interrupts import handling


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

    with handling(handle, signal.SIGINT, signal.SIGTERM):
        yield request
