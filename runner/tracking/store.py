"""Opening an MLflow store safely. MLflow is imported only when a client is asked for."""

from __future__ import annotations

import logging
import os
import socket
import ssl
import tempfile
import urllib.error
import urllib.request
import uuid
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from runner.base.paths import command_line
from runner.base.secrets import without_credentials
from runner.tracking.config import DEFAULT_STORE, SQLITE

if TYPE_CHECKING:
    from mlflow import MlflowClient

PROBE_SECONDS = 2.5
DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    # MLflow's own limits block for four minutes on a server that is gone.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def import_mlflow() -> None:
    """Call this before any other import of MLflow, which reads its settings as it loads."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow  # noqa: F401

    logging.getLogger("mlflow").setLevel(logging.ERROR)


def is_server(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def sqlite_file(address: str) -> Path | None:
    return Path(address.removeprefix(SQLITE)) if address.startswith(SQLITE) else None


def for_mlflow(address: str) -> str:
    """SQLAlchemy gives % and ? a meaning, so a working directory that holds one is left out of the path."""
    file = sqlite_file(address)
    return SQLITE + os.path.relpath(file) if file and {"%", "?"} & set(address) else address


def runs_link(server: str, experiment_id: str) -> str:
    # Without workflowType, MLflow opens its pages for generative AI, which hide the runs.
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def command_for(task: str, address: str) -> str:
    """The command that runs a task on this store from the working directory."""
    if address == SQLITE + str(Path(DEFAULT_STORE).absolute()) and not os.environ.get("MLFLOW_TRACKING_URI"):
        return command_line(f"task={task}")
    return command_line(f"task={task}", f"tracking.uri={without_credentials(address)}")


def probe(address: str, seconds: float = PROBE_SECONDS) -> None:
    """Raise ConnectionError soon if nothing answers. Passwords and certificates are left for MLflow to judge."""
    public = without_credentials(address)
    try:
        parts = urlsplit(public)
        port = DATABASE_PORTS.get(parts.scheme.partition("+")[0])
        if is_server(address):
            urllib.request.urlopen(f"{public.rstrip('/')}/health", timeout=seconds).close()
        elif port and parts.hostname:
            socket.create_connection((parts.hostname, parts.port or port), seconds).close()
    except urllib.error.HTTPError:
        pass
    except Exception as error:
        reason = getattr(error, "reason", error)
        if not isinstance(reason, ssl.SSLError):
            raise ConnectionError(f"it is unreachable: {reason}") from error


def open_client(address: str) -> MlflowClient:
    probe(address)
    import_mlflow()
    from mlflow import MlflowClient

    if (file := sqlite_file(address)) and not file.exists():
        _create_database(file)
    return MlflowClient(for_mlflow(address))


def _create_database(file: Path) -> None:
    """MLflow's migration breaks if it is interrupted or run twice at once, so only a finished file takes the name."""
    from mlflow import MlflowClient

    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{file.name}-", dir=file.parent) as scratch:
        draft = Path(scratch, file.name)
        MlflowClient(for_mlflow(SQLITE + str(draft))).search_experiments()
        try:
            os.link(draft, file)
        except OSError:  # another job won, or the file system has no hard links
            if not file.exists():
                draft.replace(file)


def experiment_id(client: MlflowClient, address: str, name: str) -> str:
    """Find or create an experiment. A deleted one keeps its name, so its successor is `NAME (2)`."""
    from mlflow.exceptions import MlflowException

    # By default, artifacts would land under whichever directory each process runs in.
    file = sqlite_file(address)
    location = (file.parent / "mlartifacts" / uuid.uuid4().hex[:12]).as_uri() if file else None
    for number in count(1):
        candidate = name if number == 1 else f"{name} ({number})"
        experiment = client.get_experiment_by_name(candidate)
        if experiment is None:
            try:
                return client.create_experiment(candidate, location)
            except MlflowException:  # a parallel job may have been first
                if (experiment := client.get_experiment_by_name(candidate)) is None:
                    raise
        if experiment.lifecycle_stage == "active":
            break
    return str(experiment.experiment_id)


def describe_failure(error: BaseException) -> str:
    lines = without_credentials(str(error)).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
