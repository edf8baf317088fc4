"""Runs MLflow's web server on loopback, and chooses what it shows first."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ops.base.errors import InputError, RunError, suggest
from runner.base.secrets import scrub
from runner.tracking import database, store
from runner.tracking.description import is_setting
from runner.tracking.links import MONITOR_TAG, SWEPT_TAG, RunsView, sweep_filter

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

HOST = "127.0.0.1"
USUAL_PORTS = range(5000, 5100)
START_SECONDS = 180
MOST_JOBS = 200
RECENT_RUNS = 20
MOST_COLUMNS = 3


def view_to_show(address: str, experiment: str | None, sweep: str | None) -> RunsView:
    """Choose the view of the named sweep or experiment, or else of whichever has the newest run."""
    client = store.open_client(address)
    view = _choose_view(client, experiment, sweep)
    try:
        if view.is_set_up:
            client.set_experiment_tag(view.experiment_ids[0], *view.saved())
    except Exception:  # the user may only be allowed to read
        return RunsView(view.experiment_ids)
    return view


def _choose_view(client: MlflowClient, experiment: str | None, sweep: str | None) -> RunsView:
    pages = _experiment_pages(client)
    ids = {name: number for page in pages for name, number in page.items()}
    if experiment is not None:
        if experiment not in ids:
            hint = suggest(experiment, ids)
            raise InputError(f"the store has no experiment {experiment!r}.{hint}", "tracking.experiment")
        pages = [{experiment: ids[experiment]}]

    def newest(count: int, query: str = "") -> list[Run]:
        runs = [run for page in pages for run in client.search_runs(list(page.values()), query, max_results=count)]
        return sorted(runs, key=lambda run: -run.info.start_time)[:count]

    latest = newest(1)
    if name := sweep or (latest[0].data.tags.get("sweep") if latest else None):
        if not (runs := [] if '"' in name else newest(MOST_JOBS, sweep_filter(name))) and sweep:
            raise InputError(f"the store has no sweep {name!r}. Its name is in its sweep.json.", "ui.sweep")
        if runs:
            jobs = [run for run in runs if "summary" not in run.data.tags] or runs
            keys = json.loads(jobs[0].data.tags.get(SWEPT_TAG, "[]")) or _differing(jobs)
            return RunsView(sorted({run.info.experiment_id for run in runs}), keys, _monitor(runs), name)
    shown = latest[0].info.experiment_id if latest else ids.get(experiment or "", "0")
    runs = client.search_runs([shown], "params.task = 'train'", max_results=RECENT_RUNS)
    return RunsView([shown], _differing(runs), _monitor(runs))


def _experiment_pages(client: MlflowClient) -> list[dict[str, str]]:
    """Return the experiments' ids by name, in pages small enough to search for runs in."""
    pages = []
    token = None
    while True:
        page = client.search_experiments(max_results=500, page_token=token)
        pages += [{each.name: str(each.experiment_id) for each in page}] if page else []
        if not (token := page.token):
            return pages


def _differing(runs: list[Run]) -> list[str]:
    """Return the parameters that vary most among the runs."""
    keys = set.intersection(*(set(run.data.params) for run in runs)) if runs else set()
    variety = {key: len({run.data.params[key] for run in runs}) for key in sorted(keys) if is_setting(key)}
    return [key for key in sorted(variety, key=lambda key: -variety[key]) if variety[key] > 1][:MOST_COLUMNS]


def _monitor(runs: list[Run]) -> str | None:
    return next(filter(None, (run.data.tags.get(MONITOR_TAG) for run in runs)), None)


def free_port(chosen: int | None) -> int:
    for port in [chosen] if chosen else USUAL_PORTS:
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return port
    which = f"port {chosen} is" if chosen else "the usual ports are"
    raise InputError(f"{which} in use or not allowed. Choose another with ui.port=.", "ui.port")


@contextlib.contextmanager
def serve(address: str, port: int, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Start MLflow's server, wait until it answers, and stop it with its workers on leaving."""
    environment = {
        **store.ENVIRONMENT,
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": database.for_mlflow(address),  # not on the command line: it may hold a password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # with one worker: 2 processes rather than 16
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    if file := database.sqlite_file(address):  # wherever this was started, they are beside the store
        command += ["--artifacts-destination", str(database.artifact_root(file))]
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        _wait_until_up(server, port, log)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(server.pid, signal.SIGTERM)
            server.wait(5)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        log.write_text(scrub(log.read_text(errors="replace")))


def _wait_until_up(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if answers(port):
            return
        time.sleep(0.2)
    raise RunError(f"MLflow's server didn't start. Its output is in {log}.")


def answers(port: int) -> bool:
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=5)) as server:
        server.request("GET", "/health")
        return bool(server.getresponse().status)
    return False
