"""Opening an MLflow store safely. MLflow is imported only when a client is asked for."""

from __future__ import annotations

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from runner.base.console import note
from runner.base.paths import command_line
from runner.base.secrets import scrub, without_credentials
from runner.tracking import database
from runner.tracking.config import DEFAULT_STORE, SQLITE
from runner.tracking.database import for_mlflow, sqlite_file

if TYPE_CHECKING:
    from mlflow import MlflowClient

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
FIRST_ANSWER_SECONDS = 3
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    # The default limits block for minutes on a server that is gone. A failed delivery is tried again anyway.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    TIMEOUT: "30",
    "PGCONNECT_TIMEOUT": "5",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
# Without this, the dashboard takes an experiment for one on generative AI, and hides its runs.
TRAINING_KIND = {"mlflow.experimentKind": "custom_model_development"}


def import_mlflow() -> None:
    """Import MLflow with Treadle's settings. Call this before any other import of it, as it reads them once."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow  # noqa: F401

    logging.getLogger("mlflow").setLevel(logging.ERROR)


def is_server(address: str) -> bool:
    """Whether the store is an MLflow server, which has the dashboard at the same address."""
    return address.startswith(("http://", "https://"))


def command_for(task: str, address: str, *words: str) -> str:
    """Return the command that runs a task on this store from the working directory."""
    if address == SQLITE + str(Path(DEFAULT_STORE).absolute()) and not os.environ.get("MLFLOW_TRACKING_URI"):
        return command_line(f"task={task}", *words)
    return command_line(f"task={task}", f"tracking.uri={without_credentials(address)}", *words)


def open_client(address: str, notify: Callable[[str], None] = note) -> MlflowClient:
    """Return a client of a store that answers, or raise ConnectionError. `notify` is told of any upgrade."""
    import_mlflow()
    from mlflow import MlflowClient

    try:
        if database.is_database(address):
            database.prepare(address, notify)
        client = MlflowClient(for_mlflow(address))
        with _short_timeout():
            client.search_experiments(max_results=1)
    except Exception as error:  # MLflow passes on whatever its database and HTTP libraries raise
        raise ConnectionError(describe_failure(error)) from error
    return client


@contextmanager
def _short_timeout() -> Iterator[None]:
    """Shorten the timeout of requests, so that a server which is gone is noticed quickly."""
    usual = os.environ[TIMEOUT]
    if usual == ENVIRONMENT[TIMEOUT]:
        os.environ[TIMEOUT] = str(FIRST_ANSWER_SECONDS)
    try:
        yield
    finally:
        os.environ[TIMEOUT] = usual


def experiment_id(client: MlflowClient, address: str, name: str) -> str:
    """Find or create an experiment. A deleted one keeps its name, so its successor is `NAME (2)`."""
    from mlflow.exceptions import MlflowException

    # By default, artifacts would land under whichever directory each process runs in.
    file = sqlite_file(address)
    location = (database.artifact_root(file) / uuid.uuid4().hex[:12]).as_uri() if file else None
    for number in count(1):
        candidate = name if number == 1 else f"{name} ({number})"
        experiment = client.get_experiment_by_name(candidate)
        if experiment is None:
            try:
                return client.create_experiment(candidate, location, TRAINING_KIND)
            except MlflowException:  # a parallel job may have been first
                if (experiment := client.get_experiment_by_name(candidate)) is None:
                    raise
        if experiment.lifecycle_stage == "active":
            break
    return str(experiment.experiment_id)


def describe_failure(error: BaseException) -> str:
    text = scrub(str(error)).strip()
    if getattr(error, "error_code", None) == "UNAUTHENTICATED" or "error code 401" in text:
        return "it refused the user name or password. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
    cause = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    if text.startswith("API request") and isinstance(cause, OSError):  # MLflow's own words bury the reason
        return f"it is unreachable: {cause.strerror or cause}"
    return text.splitlines()[0][:300].rstrip(".") if text else type(error).__name__
