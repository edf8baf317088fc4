"""The training process's end of a helper process."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runner.tracking.database import sqlite_file

IDLE_SECONDS = 20  # how long a helper waits for the next job of this process
START_HELPER = (
    f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); from runner.tracking.helper import main; main()"
)
Report = dict[str, Any]

_idle: dict[object, Courier] = {}


class Courier:
    @classmethod
    def hire(cls, address: str) -> Courier:
        """The one that the last job left, if a new one would start the same way."""
        # The address may hold a password, and anyone on the machine can read a command line.
        environment = {**os.environ, "MLFLOW_TRACKING_URI": address, "OPENBLAS_NUM_THREADS": "1"}
        # Importing scikit-learn sets KMP_ variables, which mean nothing to the helper.
        settings = frozenset(pair for pair in environment.items() if not pair[0].startswith("KMP_"))
        origin = (os.getpid(), os.getcwd(), settings)
        if idle := _idle.pop(origin, None):
            idle._dismissal.cancel()
            # If the store has been replaced since, its connection would write to the old file.
            if idle._process.poll() is None and idle._left_store == _identity(address):
                idle.warm = True
                return idle
            idle._process.kill()
        for other in list(_idle.values()):
            other._dismiss_if_idle()
        return cls(address, environment, origin)

    def __init__(self, address: str, environment: dict[str, str], origin: object) -> None:
        self.warm = False  # whether it has loaded MLflow for an earlier job
        self._address, self._origin, self._left_store = address, origin, _identity(address)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", START_HELPER],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,  # out of reach of Ctrl-C, and of a kill aimed at the run's group
        )
        self._hear: Callable[[Report], None] | None = None
        self._done = threading.Event()
        self._dismissal = threading.Timer(IDLE_SECONDS, self._dismiss_if_idle)
        threading.Thread(target=self._listen, daemon=True).start()

    def serve(self, folder: Path, hear: Callable[[Report], None]) -> None:
        """`hear` is called from another thread."""
        self._hear = hear
        self._order(json.dumps(str(folder)))

    def release(self, seconds: float) -> str | None:
        """Waits for the last delivery. Returns what went wrong with the process, if anything did."""
        if self._hear:
            self._order("")
            if not self._done.wait(seconds):
                self._process.kill()
                return f"it took more than {seconds} s"
        if (code := self._process.poll()) is not None:
            return f"the process that sends to it ended with status {code}"
        self._hear, self._left_store = None, _identity(self._address)
        self._done.clear()
        self._dismissal = threading.Timer(IDLE_SECONDS, self._dismiss_if_idle)
        self._dismissal.daemon = True
        if _idle.setdefault(self._origin, self) is self:
            self._dismissal.start()
        else:
            self._process.kill()
        return None

    def _dismiss_if_idle(self) -> None:
        if idle := _idle.pop(self._origin, None):
            assert idle._process.stdin
            idle._process.stdin.close()

    def _order(self, line: str) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `release` reports its death
            self._process.stdin.write(line.encode() + b"\n")

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as reports:
            for report in map(json.loads, reports):
                if report.get("done"):
                    self._done.set()
                elif self._hear:
                    self._hear(report)
        self._process.wait()
        self._done.set()


def _identity(address: str) -> int | None:
    return file.stat().st_ino if (file := sqlite_file(address)) and file.exists() else None
