"""Send MLflow what it missed.

input=FOLDER        a run, or a folder of runs; by default, all under this folder
tracking.send_data  true also sends a server the artifacts that show the data
"""

from pathlib import Path

from ops.base.errors import InputError, RunError
from runner.base.secrets import without_credentials
from runner.config.task import Task
from runner.jobs.job import Job
from runner.store.results import Result
from runner.tracking import store
from runner.tracking.database import sqlite_file
from runner.tracking.delivery import Delivery
from runner.tracking.journal import find_runs


def run(job: Job, result: Result) -> None:
    address = job.config.tracking.address
    named = job.config.input
    public = without_credentials(address)
    runs = find_runs(Path(named or "."))
    if named and not runs:
        raise InputError(f"there is no tracked run in {named}. Give a run's folder, or one that holds runs.", "input")
    sent = 0
    failures = []
    elsewhere = set()
    for folder, uri in runs:
        # A journal never chooses the server: it may be someone else's, and the credentials are the user's.
        if not named and uri.rstrip("/") != public.rstrip("/"):
            if not Delivery(folder, uri).is_pending():
                continue
            if not _has_moved(uri, address):
                elsewhere.add(uri)
                continue
        if (delivery := Delivery(folder, address, send_data=job.config.tracking.send_data)).is_pending():
            try:
                delivery.send()
            except Exception as error:
                failures.append(f"{folder}: {store.describe_failure(error)}")
                if isinstance(error, ConnectionError):
                    break
            else:
                print(f"Sent {folder} as the run {delivery.receipt.run_id}.")
                sent += 1
    result.metrics["sync/runs"] = sent
    if failures:
        raise RunError(f"can't send to MLflow at {public}. Nothing is lost; try again later.\n" + "\n".join(failures))
    if not sent:
        print(f"No run under {named or 'this folder'} has anything left to send to {public}.")
    for uri in sorted(elsewhere):
        print(f"Some runs are waiting for another store. Send them with: {store.command_for('sync', uri)}")


def _has_moved(uri: str, address: str) -> bool:
    """Whether the store at `address` is the one that was at `uri` before the project's folder moved."""
    old, new = sqlite_file(uri), sqlite_file(address)
    return bool(old and new and old.name == new.name and not old.parent.exists())


TASK = Task(run, reads=("input",))
