"""Runs MLflow's web server on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from ops.base.errors import InputError, RunError, suggest
from runner.base.secrets import scrub
from runner.tracking import store

HOST = "127.0.0.1"
USUAL_PORTS = range(5000, 5100)
START_SECONDS = 180


def experiment_to_show(address: str, name: str | None) -> str:
    """The id of the named experiment, or else of the one with the newest run."""
    client = store.open_client(address)
    ids = {experiment.name: str(experiment.experiment_id) for experiment in client.search_experiments()}
    if name is not None:
        if name not in ids:
            raise InputError(f"the store has no experiment {name!r}.{suggest(name, ids)}", "tracking.experiment")
        return ids[name]
    newest = client.search_runs(list(ids.values()), max_results=1)
    return str(newest[0].info.experiment_id) if newest else "0"


def free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else USUAL_PORTS:
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return port
    which = f"port {wanted} is" if wanted else "the usual ports are"
    raise InputError(f"{which} in use or not allowed. Choose another with ui.port=.", "ui.port")


@contextlib.contextmanager
def serve(address: str, port: int, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """A server that answers, and that is stopped with its workers on leaving."""
    environment = {
        **store.ENVIRONMENT,
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": store.for_mlflow(address),  # not on the command line: it may hold a password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # with one worker: 2 processes rather than 16
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        _wait_until_up(server, f"http://{HOST}:{port}", log)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(server.pid, signal.SIGTERM)
            server.wait(5)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        log.write_text(scrub(log.read_text(errors="replace")))


def _wait_until_up(server: subprocess.Popen[bytes], url: str, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError):
            return store.probe(url)
        time.sleep(0.2)
    raise RunError(f"MLflow's server didn't start. Its output is in {log}.")
