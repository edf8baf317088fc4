"""How a job in another process hears that it should save and stop."""

import functools
import multiprocessing
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from runner.base.process.interrupts import handling

POLL_SECONDS = 0.3


@contextmanager
def watching(stop_file: Path) -> Iterator[None]:
    """Sends this process SIGTERM once the file exists, unless a signal has reached it by itself."""
    heard, signals = socket.socketpair()
    signals.setblocking(False)

    def watch() -> None:
        while True:
            if select.select([heard], [], [], POLL_SECONDS)[0]:
                if heard.recv(1) in (b"", bytes([signal.SIGINT]), bytes([signal.SIGTERM])):
                    return
            elif stop_file.exists():
                return os.kill(os.getpid(), signal.SIGTERM)

    before = signal.set_wakeup_fd(signals.fileno())
    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        signals.close()
        thread.join()
        heard.close()


@contextmanager
def saving_before_requeue(is_unfinished: Callable[[], bool]) -> Iterator[None]:
    """Have a job save when a scheduler warns of pre-emption, before submitit's handler requeues it."""
    requeue: dict[int, Any] = {n: h for n in (signal.SIGUSR1, signal.SIGUSR2) if callable(h := signal.getsignal(n))}
    warned: list[int] = []

    def save(number: int, frame: object) -> None:
        warned.append(number)
        signal.raise_signal(signal.SIGTERM)

    with handling(save, *requeue):
        yield
    if requeue and is_unfinished():
        if warned:
            requeue[warned[0]](warned[0], None)
        # After a bare SIGTERM, Slurm itself requeues or cancels the job. A return would tell submitit it is done.
        raise SystemExit(128 + signal.SIGTERM)


@contextmanager
def ending_with_parent() -> Iterator[None]:
    """End a worker when its sweep is killed. It would otherwise train on unseen, and take the queued jobs."""
    parent = multiprocessing.parent_process()
    if parent:
        _stop_with(os.getppid() if multiprocessing.get_start_method(True) == "forkserver" else parent.pid)
    try:
        yield
    finally:
        if parent and _orphaned.is_set():
            os._exit(1)


_orphaned = threading.Event()


@functools.cache  # once for each worker
def _stop_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        _orphaned.set()
        os.kill(os.getpid(), signal.SIGTERM)  # a job saves first, and an idle worker just ends

    threading.Thread(target=watch, daemon=True).start()
