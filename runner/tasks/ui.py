"""Open the MLflow dashboard.

ui.port=N           by default, the first that is free
ui.sweep=NAME       open on this sweep's jobs; by default, on the newest run's
"""

import contextlib
import signal
from dataclasses import dataclass, field

from ops.base.errors import InputError, RunError
from runner.base.secrets import without_credentials
from runner.config.task import Task
from runner.jobs.job import Job
from runner.store.results import Result
from runner.tracking import dashboard, store
from runner.tracking.config import UiConfig
from runner.tracking.database import sqlite_file


@dataclass(frozen=True)
class Options:
    ui: UiConfig = field(default_factory=UiConfig)


def run(job: Job, result: Result) -> None:
    address = job.config.tracking.address
    public = without_credentials(address)
    if (file := sqlite_file(address)) and not file.exists():
        raise InputError(
            f"there are no runs to show, as {file} doesn't exist. Train a model in this folder first, "
            "or name the store with tracking.uri=."
        )
    port = None if store.is_server(address) else dashboard.free_port(job.config.options.ui.port)
    try:
        view = dashboard.view_to_show(address, job.config.tracking.experiment, job.config.options.ui.sweep)
    except InputError:
        raise
    except Exception as error:
        raise RunError(f"can't open MLflow at {public}: {store.describe_failure(error)}.") from error
    if port is None:
        print(f"The runs are at {view.link(public)}")
        return
    print(f"Starting MLflow on {public} ...", flush=True)
    log = job.folder / "server.log"
    # The server has its own process group, so it would outlive a signal that ended this process outright.
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGTERM, signal.SIGHUP)}
    try:
        with contextlib.suppress(KeyboardInterrupt), dashboard.serve(address, port, log) as server:
            link = view.link(f"http://{dashboard.HOST}:{port}")
            print(f"The runs are at {link}\nPress Ctrl-C to stop.", flush=True)
            server.wait()
            raise RunError(f"MLflow's server stopped. Its output is in {log}.")
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


TASK = Task(run, reads=(), options=Options)
