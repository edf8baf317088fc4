"""The process that delivers journals, so that the training process never loads or waits for MLflow.

`Uploader` is the training process's end of it, and `main` is the process itself. It serves one run after another, so a
sweep loads MLflow once. Each run is two lines on its standard input: the folder, as JSON, and an empty one at the end.
That input also closes when the run is killed. On standard output it reports each change as a JSON line.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO

from runner.base.process.imports import paused_gc
from runner.tracking import journal, store
from runner.tracking.database import is_database, sqlite_file
from runner.tracking.delivery import Delivery

SECONDS_BETWEEN_DELIVERIES = 5.0
# MLflow loads these if it can, and logging needs none of them. Without them: half the time, and 80 MB less.
UNNEEDED = ("pandas", "pyarrow", "scipy", "sklearn", "matplotlib")
PLUGIN_GROUPS = {"mlflow.tracking_store", "mlflow.artifact_repository", "mlflow.request_auth_provider"}
IDLE_SECONDS = 20  # how long an uploader waits for the next job of this process
ROOT = str(Path(__file__).parents[2])
PROGRAM = f"import sys; sys.path.append({ROOT!r}); from runner.tracking.uploader import main; main()"
Report = dict[str, Any]

_idle: dict[object, Uploader] = {}


class Uploader:
    @classmethod
    def start(cls, address: str) -> Uploader:
        """Start an uploader, or reuse the one that the last job left, if it was started the same way."""
        # The address may hold a password, and anyone on the machine can read a command line.
        environment = {**os.environ, "MLFLOW_TRACKING_URI": address, "OPENBLAS_NUM_THREADS": "1"}
        # Importing scikit-learn sets KMP_ variables, which mean nothing to the uploader.
        settings = frozenset(pair for pair in environment.items() if not pair[0].startswith("KMP_"))
        origin = (os.getpid(), os.getcwd(), settings)
        if idle := _idle.pop(origin, None):
            idle._idle_timer.cancel()
            # If the store has been replaced since, its connection would write to the old file.
            if idle._process.poll() is None and idle._store_inode == _inode(address):
                idle.warm = True
                return idle
            idle._process.kill()
        for other in list(_idle.values()):
            other._stop_if_idle()
        return cls(address, environment, origin)

    def __init__(self, address: str, environment: dict[str, str], origin: object) -> None:
        self.warm = False  # whether it has loaded MLflow for an earlier job
        self._address = address
        self._origin = origin
        self._store_inode = _inode(address)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,  # out of reach of Ctrl-C, and of a kill aimed at the run's group
        )
        self._on_report: Callable[[Report], None] | None = None
        self._done = threading.Event()
        self._idle_timer = threading.Timer(IDLE_SECONDS, self._stop_if_idle)
        threading.Thread(target=self._listen, daemon=True).start()

    def serve(self, folder: Path, on_report: Callable[[Report], None]) -> None:
        """Have the journal in `folder` delivered. `on_report` is called from another thread."""
        self._on_report = on_report
        self._send(json.dumps(str(folder)))

    def release(self, seconds: float) -> str | None:
        """Wait for the last delivery. Return what went wrong with the process, if anything did."""
        if self._on_report:
            self._send("")
            if not self._done.wait(seconds):
                self._process.kill()
                return f"it took more than {seconds} s"
        if (code := self._process.poll()) is not None:
            return f"the process that sends to it ended with status {code}"
        self._on_report = None
        self._store_inode = _inode(self._address)
        self._done.clear()
        self._idle_timer = threading.Timer(IDLE_SECONDS, self._stop_if_idle)
        self._idle_timer.daemon = True
        if _idle.setdefault(self._origin, self) is self:
            self._idle_timer.start()
        else:
            self._process.kill()
        return None

    def _stop_if_idle(self) -> None:
        if idle := _idle.pop(self._origin, None):
            assert idle._process.stdin
            idle._process.stdin.close()

    def _send(self, line: str) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `release` reports its death
            self._process.stdin.write(line.encode() + b"\n")

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as reports:
            for report in map(json.loads, reports):
                if report.get("done"):
                    self._done.set()
                elif self._on_report:
                    self._on_report(report)
        self._process.wait()
        self._done.set()


def _inode(address: str) -> int | None:
    return file.stat().st_ino if (file := sqlite_file(address)) and file.exists() else None


def main() -> None:
    # A scheduler signals every process of a job. This one has to outlive the run in order to mark it.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    # MLflow silently leaves out a plug-in that fails to import, and a plug-in may need any of them.
    if not PLUGIN_GROUPS & metadata.entry_points().groups:
        sys.modules.update(dict.fromkeys(UNNEEDED))  # type: ignore[arg-type]
    reports = os.dup(1)
    address = os.environ["MLFLOW_TRACKING_URI"]
    os.dup2(2, 1)  # what libraries print must not be taken for a report
    _load(address)
    with open(0, "rb", buffering=0) as requests:
        while line := requests.readline():
            _serve(Path(json.loads(line)), address, requests, reports)
    os._exit(0)  # unloading MLflow takes half a second


def _load(address: str) -> None:
    """Import MLflow while the run reads its data. The store isn't touched, since the run may yet be refused."""
    with paused_gc(), contextlib.suppress(Exception):  # the first delivery will report it
        store.import_mlflow()
        if is_database(address):
            importlib.import_module("mlflow.store.tracking.sqlalchemy_store")


def _serve(folder: Path, address: str, requests: BinaryIO, reports: int) -> None:
    def report(**content: object) -> None:
        with contextlib.suppress(OSError):  # the run was killed
            os.write(reports, json.dumps(content).encode() + b"\n")

    def deliver(live: bool) -> bool:
        problem = _attempt(delivery, live)
        receipt = delivery.receipt
        report(run_id=receipt.run_id, experiment_id=receipt.experiment_id, model_id=receipt.model_id, problem=problem)
        return problem is None

    with contextlib.suppress(OSError), (folder / journal.FOLDER / "helper.log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    delivery = Delivery(folder, address, lambda text: report(notice=text))
    pause = 0.0
    while not select.select([requests], [], [], pause)[0]:
        deliver(live=True)
        pause = SECONDS_BETWEEN_DELIVERIES
    requests.readline()
    delivered = deliver(live=False)
    if delivery.receipt.running if delivered else is_database(address):
        time.sleep(0.5)  # for a killed run to let go of its journal, or another job of the database
        deliver(live=False)
    report(done=True)


def _attempt(delivery: Delivery, live: bool) -> str | None:
    try:
        delivery.send(live)
    except Exception as error:
        missing = error.__cause__ or error
        if isinstance(missing, ImportError) and (missing.name or "").partition(".")[0] in _blocked():
            for name in _blocked():  # this store's driver does need one of them
                del sys.modules[name]
            return _attempt(delivery, live)
        return store.describe_failure(error)
    return None


def _blocked() -> list[str]:
    return [name for name in UNNEEDED if name in sys.modules and sys.modules[name] is None]
