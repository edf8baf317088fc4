"""One job of a sweep, in whichever process runs it: skipped if finished, resumed if begun, and stoppable."""

import fcntl
import os
import select
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.base.console import note
from runner.base.interrupts import handling, interrupt
from runner.config.compose import Request
from runner.config.stored import stored_draft
from runner.jobs.execute import execute, make_job, report
from runner.store import results
from runner.store.checkpoint import is_run
from runner.store.results import Result
from runner.tasks import TASKS

LOG = "output.log"
STARTED = ".started"  # its holder has the job; it outlives only a process that died
POLL_SECONDS = 0.3


@dataclass
class Ticket:
    request: Request
    folder: Path
    name: str
    group: str
    sweep: str
    stop_file: Path  # a file, since it must reach jobs on other machines
    working_directory: Path
    config_subfolder: str | None

    def result(self) -> Result | None:
        return results.read_result(self.folder)

    @property
    def finished(self) -> bool:
        return (result := self.result()) is not None and result.status == "finished"

    def fail(self, reason: str) -> None:
        results.write_result(self.folder, replace(self.result() or Result(), status="failed", error=reason))


def run_ticket(ticket: Ticket) -> int:
    """Runs the job here, and returns its exit status."""
    with _claimed(ticket.folder):
        if ticket.finished:
            return 0
        try:
            request = _resuming(ticket) if _has_begun(ticket) else ticket.request
            job = replace(
                make_job(request, ticket.folder, TASKS), sweep=ticket.sweep, run_name=ticket.name, group=ticket.group
            )
        except Exception as error:
            status, message = report(error)
            ticket.fail(message)
            return status
        status, result = execute(job, request.draft, ticket.config_subfolder)
        if result.status == "failed":
            ticket.fail(result.error or "a check failed.")
        return status


def run_in_worker(ticket: Ticket) -> int | None:
    """As `run_ticket`, in a process that shares the terminal with others, and so prints to a file."""
    os.chdir(ticket.working_directory)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # if an idle worker dies, joblib kills the rest as they save
    if ticket.stop_file.exists():
        return None
    ticket.folder.mkdir(parents=True, exist_ok=True)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        log = stack.enter_context((ticket.folder / LOG).open("a", 1, encoding="utf-8", errors="backslashreplace"))
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        stack.enter_context(handling(interrupt, signal.SIGINT, signal.SIGTERM))
        stack.enter_context(_watching(ticket.stop_file))
        return run_ticket(ticket)
    return None


class ClusterJob:
    """What submitit runs. Its own handler would requeue a pre-empted job at once; this one saves first."""

    def __call__(self, ticket: Ticket) -> int | None:
        import submitit

        warning = submitit.JobEnvironment._usr_sig()
        requeue: Any = signal.getsignal(warning)
        warned = threading.Event()

        def save(number: int, frame: object) -> None:
            warned.set()
            signal.raise_signal(signal.SIGTERM)

        with handling(save, warning):
            status = run_in_worker(ticket)
        result = ticket.result()
        if (result is None or result.status == "interrupted") and not ticket.stop_file.exists():
            if warned.is_set():
                requeue(warning, None)
            # After a bare SIGTERM, Slurm itself requeues or cancels the job. A return would tell submitit it is done.
            raise SystemExit(128 + signal.SIGTERM)
        return status

    def checkpoint(self, ticket: Ticket) -> Any:
        import submitit

        return submitit.helpers.DelayedSubmission(self, ticket)


def _has_begun(ticket: Ticket) -> bool:
    return ticket.request.draft.get("task") in (None, "train") and is_run(ticket.folder)


def _resuming(ticket: Ticket) -> Request:
    """The config that the job began with, since the files that it came from may have changed."""
    draft, given = stored_draft(ticket.folder, resuming=True), ticket.request.draft.values
    draft.values |= {key: given[key] for key in ("plugins", "data_root") if key in given}
    draft.values |= {"resume": str(ticket.folder), "tracking": given.get("tracking")}
    draft.origins |= ticket.request.draft.origins
    return Request(draft, ticket.request.words, ticket.folder)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Waits for any process that still has the job, such as a worker that outlived an earlier command."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".claim").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            note(f"Waiting for the process that is running {folder}.")
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:
            pass  # some cluster file systems have no locks
        (folder / STARTED).touch()
        try:
            yield
        finally:
            (folder / STARTED).unlink(missing_ok=True)


@contextmanager
def _watching(stop_file: Path) -> Iterator[None]:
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
