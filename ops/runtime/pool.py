"""The worker threads. They spin while a training step runs, and sleep when none has for a few milliseconds."""

import atexit
import ctypes
import functools
import sys
import threading

import numpy as np

from ops.runtime import dispatch
from ops.runtime.binding import Binding
from ops.runtime.buffers import aligned


class Pool:
    def __init__(self, threads: int) -> None:
        self.mailboxes = aligned(threads * dispatch.MAILBOX_WORDS, np.int64).reshape(threads, -1)
        self.mailboxes[0, dispatch.YIELD] = _yield_address()
        self._lock = threading.Lock()
        self._closed = False
        self._alarms = [threading.Event() for _ in range(1, threads)]
        if threads > 1:
            self._serve = Binding(dispatch.serve, [self.mailboxes])
        self._workers = [threading.Thread(target=self._work, args=(part,), daemon=True) for part in range(1, threads)]
        for worker in self._workers:
            worker.start()
        atexit.register(self._close)

    def run(self, program: Binding) -> int:
        """Run a bound `run_program`, and give the entry of a kernel that failed a bounds check, or 0."""
        with self._lock:
            for alarm in self._alarms:
                if not alarm.is_set():
                    alarm.set()
            program()
            if fault := self.mailboxes.item(0, dispatch.FAULT):
                self.mailboxes[0, dispatch.FAULT] = 0
            return int(fault)

    def _work(self, part: int) -> None:
        alarm = self._alarms[part - 1]
        while not self._closed:
            alarm.wait()
            self._serve(part=part)
            alarm.clear()

    def _close(self) -> None:
        self._closed = True
        self.mailboxes[0, dispatch.RUNNING] = 0
        for alarm, worker in zip(self._alarms, self._workers, strict=True):
            alarm.set()
            worker.join(timeout=1)


@functools.cache
def pool_of(threads: int) -> Pool:
    return Pool(threads)


def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
