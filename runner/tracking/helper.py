"""The process that delivers one run's journal, so that the training process never loads or waits for MLflow.

It works until its standard input closes, which also happens when the run is killed. On standard output it reports
each change as a JSON line: the run's ids, and the problem if there is one.
"""

import contextlib
import gc
import json
import os
import select
import signal
import sys
import time
from pathlib import Path

from runner.tracking import store
from runner.tracking.delivery import Delivery

SECONDS_BETWEEN_DELIVERIES = 5.0
# MLflow loads these if it can, and logging needs none of them. Without them: half the time, and 80 MB less.
UNNEEDED = ("pandas", "pyarrow", "scipy", "sklearn", "matplotlib")


def main() -> None:
    # A scheduler signals every process of a job. This one has to outlive the run in order to mark it.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    sys.modules.update(dict.fromkeys(UNNEEDED))  # type: ignore[arg-type]
    reports = os.dup(1)
    os.dup2(2, 1)  # what libraries print must not be taken for a report
    delivery = Delivery(Path(sys.argv[1]), os.environ["MLFLOW_TRACKING_URI"])
    last_report = None

    def deliver() -> bool:
        nonlocal last_report
        problem = _attempt(delivery)
        progress = delivery.progress
        report = {"run_id": progress.run_id, "experiment_id": progress.experiment_id, "problem": problem}
        if report != last_report:
            last_report = report
            with contextlib.suppress(OSError):  # the run was killed
                os.write(reports, json.dumps(report).encode() + b"\n")
        return problem is None

    gc.disable()  # collecting during the imports costs a fifth of their time and frees nothing
    deliver()
    gc.freeze()
    gc.enable()
    while not select.select([sys.stdin], [], [], SECONDS_BETWEEN_DELIVERIES)[0]:
        deliver()
    delivered = deliver()
    if delivery.progress.running if delivered else store.sqlite_file(delivery.address):
        time.sleep(0.5)  # for a killed run to let go of its journal, or another job of the database
        deliver()
    os._exit(0)  # the run is waiting, and unloading MLflow takes half a second


def _attempt(delivery: Delivery) -> str | None:
    try:
        delivery.send()
    except Exception as error:
        if isinstance(error, ImportError) and (error.name or "").partition(".")[0] in _blocked():
            for name in _blocked():  # this store's plug-in, or a later MLflow, does need one of them
                del sys.modules[name]
            return _attempt(delivery)
        return store.describe_failure(error)
    return None


def _blocked() -> list[str]:
    return [name for name in UNNEEDED if name in sys.modules and sys.modules[name] is None]
