"""The process that delivers journals, so that the training process never loads or waits for MLflow.

It serves one run after another, so a sweep loads MLflow once. Each run is two lines on its standard input: the folder,
as JSON, and an empty one at the end. That input also closes when the run is killed. On standard output it reports each
change as a JSON line.
"""

import contextlib
import importlib
import json
import os
import select
import signal
import sys
import time
from pathlib import Path
from typing import BinaryIO

from runner.base.imports import lasting_imports
from runner.tracking import journal, store
from runner.tracking.delivery import Delivery

SECONDS_BETWEEN_DELIVERIES = 5.0
# MLflow loads these if it can, and logging needs none of them. Without them: half the time, and 80 MB less.
UNNEEDED = ("pandas", "pyarrow", "scipy", "sklearn", "matplotlib")


def main() -> None:
    # A scheduler signals every process of a job. This one has to outlive the run in order to mark it.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    sys.modules.update(dict.fromkeys(UNNEEDED))  # type: ignore[arg-type]
    reports, address = os.dup(1), os.environ["MLFLOW_TRACKING_URI"]
    os.dup2(2, 1)  # what libraries print must not be taken for a report
    _load(address)
    with open(0, "rb", buffering=0) as orders:
        while line := orders.readline():
            _serve(Path(json.loads(line)), address, orders, reports)
    os._exit(0)  # unloading MLflow takes half a second


def _load(address: str) -> None:
    """While the run reads its data. The store isn't touched, since the run may yet be refused."""
    with lasting_imports(), contextlib.suppress(Exception):  # the first delivery will report it
        store.import_mlflow()
        if not store.is_server(address):
            importlib.import_module("mlflow.store.tracking.sqlalchemy_store")


def _serve(folder: Path, address: str, orders: BinaryIO, reports: int) -> None:
    def report(**content: object) -> None:
        with contextlib.suppress(OSError):  # the run was killed
            os.write(reports, json.dumps(content).encode() + b"\n")

    def deliver(live: bool) -> bool:
        problem, receipt = _attempt(delivery, live), delivery.receipt
        report(run_id=receipt.run_id, experiment_id=receipt.experiment_id, model_id=receipt.model_id, problem=problem)
        return problem is None

    with contextlib.suppress(OSError), (folder / journal.FOLDER / "helper.log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    delivery, pause = Delivery(folder, address, lambda text: report(notice=text)), 0.0
    while not select.select([orders], [], [], pause)[0]:
        deliver(live=True)
        pause = SECONDS_BETWEEN_DELIVERIES
    orders.readline()
    delivered = deliver(live=False)
    if delivery.receipt.running if delivered else not store.is_server(address):
        time.sleep(0.5)  # for a killed run to let go of its journal, or another job of the database
        deliver(live=False)
    report(done=True)


def _attempt(delivery: Delivery, live: bool) -> str | None:
    try:
        delivery.send(live)
    except Exception as error:
        missing = error.__cause__ or error
        if isinstance(missing, ImportError) and (missing.name or "").partition(".")[0] in _blocked():
            for name in _blocked():  # this store's plug-in, or a later MLflow, does need one of them
                del sys.modules[name]
            return _attempt(delivery, live)
        return store.describe_failure(error)
    return None


def _blocked() -> list[str]:
    return [name for name in UNNEEDED if name in sys.modules and sys.modules[name] is None]
