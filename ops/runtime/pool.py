"""The worker threads. They spin while a training step runs, and sleep when none has for a few milliseconds."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from ops.runtime import dispatch, migration
from ops.runtime.binding import Binding
from ops.runtime.buffers import aligned

_pool_number = ContextVar("pool_number", default=0)
python_turn: ContextVar[threading.Lock | None] = ContextVar("python_turn", default=None)


class ThreadPool:
    def __init__(self, threads: int) -> None:
        self.mailboxes = aligned(threads * dispatch.MAILBOX_WORDS, np.int64).reshape(threads, -1)
        if threads > 1:
            self._serve = Binding(dispatch.serve, [self.mailboxes])
        self._closed = False
        self._rest: Callable[[], None] | None = None
        self._begin()
        os.register_at_fork(after_in_child=self._begin)
        atexit.register(self._close)

    def run(self, program: Callable[[], None], rest: Callable[[], None] | None = None) -> int:
        """Run a bound `run_program`, and give the entry of a kernel that failed a bounds check, or 0.

        If it leaves work with the workers, `rest` joins them before anything else runs.
        """
        with self._lock:
            if len(self._workers) < len(self._alarms):
                self._start_workers()
            for alarm in self._alarms:
                if not alarm.is_set():
                    alarm.set()
            if self._alarms:
                self.mailboxes[0, migration.THREAD] = threading.get_native_id()
            if self._rest:
                self._rest()
            self._rest = rest
            program()
            if fault := self.mailboxes.item(0, dispatch.FAULT):
                self.mailboxes[0, dispatch.FAULT] = 0
            return int(fault)

    def finish(self) -> None:
        if self._rest and self.run(lambda: None):
            raise IndexError("a kernel went out of bounds")

    def _begin(self) -> None:
        """Also after a fork, whose child has none of the workers, and may have a lock that one of them held."""
        self._lock = threading.Lock()
        self._rest = None
        self._alarms: list[threading.Event] = [threading.Event() for _ in self.mailboxes[1:]]
        self._workers: list[threading.Thread] = []
        self.mailboxes[...] = 0
        self.mailboxes[0, dispatch.YIELD] = _yield_address()
        migration.enable(self.mailboxes)

    def _start_workers(self) -> None:
        for part in range(len(self._workers) + 1, len(self.mailboxes)):
            (worker := threading.Thread(target=self._work, args=(part,), daemon=True)).start()
            self._workers.append(worker)

    def _work(self, part: int) -> None:
        alarm = self._alarms[part - 1]
        self.mailboxes[part, migration.THREAD] = threading.get_native_id()
        while not self._closed:
            alarm.wait()
            alarm.clear()  # first: a call that comes as `serve` gives up must find it clear, and set it again
            self._serve(part=part)

    def _close(self) -> None:
        self._closed = True
        self.mailboxes[0, dispatch.RUNNING] = 0
        for alarm, worker in zip(self._alarms, self._workers, strict=False):
            alarm.set()
            worker.join(timeout=1)


def pool_of(threads: int) -> ThreadPool:
    return _numbered_pool(threads, _pool_number.get())


@contextmanager
def side_by_side(number: int, turn: threading.Lock) -> Iterator[None]:
    """Let this thread's programs run at the same time as those of threads with other numbers, on a pool of its own.

    The thread holds `turn` except during a long program. The interpreter's lock alone would change hands at every short
    call into NumPy or a kernel, and each change puts a thread to sleep.
    """
    tokens = _pool_number.set(number), python_turn.set(turn)
    try:
        with turn:
            yield
    finally:
        _pool_number.reset(tokens[0])
        python_turn.reset(tokens[1])


@functools.cache
def _numbered_pool(threads: int, number: int) -> ThreadPool:
    return ThreadPool(threads)


def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
