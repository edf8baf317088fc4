"""Signal handlers that last for a block."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


@contextmanager
def handling(handler: Callable[[int, FrameType | None], None], *numbers: int) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def interrupt(number: int, frame: FrameType | None) -> None:
    """Handle SIGTERM as Ctrl-C. Schedulers repeat the signal, and a repeat must not cut the clean-up short."""
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


class Stopped(KeyboardInterrupt):
    """An interruption at a point where the weights, the optimiser and the counters agree."""


@dataclass
class StopRequest:
    made: bool = False
    anywhere: Callable[[bool], bool] = bool  # whether any rank has one; so all must check at the same points

    def check(self) -> None:
        if self.anywhere(self.made):
            raise Stopped


@contextmanager
def deferred_signals(anywhere: Callable[[bool], bool] = bool) -> Iterator[StopRequest]:
    """Turn Ctrl-C and SIGTERM into a flag, `made`, that the caller checks at a safe point.

    A second Ctrl-C stops at once. A second SIGTERM does not, since schedulers repeat it.
    """
    request = StopRequest(anywhere=anywhere)

    def handle(number: int, frame: FrameType | None) -> None:
        if request.made and number == signal.SIGINT:
            raise KeyboardInterrupt
        request.made = True

    with handling(handle, signal.SIGINT, signal.SIGTERM):
        yield request
