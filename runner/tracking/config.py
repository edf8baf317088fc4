"""Where runs are logged, and where the dashboard listens."""

import os
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ops.base.errors import InputError

DEFAULT_STORE = "mlflow.db"
SQLITE = "sqlite:///"


@dataclass(frozen=True)
class TrackingConfig:
    uri: str | None = None  # the MLflow store; by default MLFLOW_TRACKING_URI, or else sqlite:///mlflow.db
    experiment: str | None = None  # the MLflow experiment; by default, the name of the Treadle experiment
    enabled: bool = True  # whether to log to MLflow
    send_data: bool = False  # whether artifacts that show rows of the data go to a store that isn't a local file

    def __post_init__(self) -> None:
        if self.experiment is not None and not 0 < len(self.experiment.strip()) <= 250:
            raise InputError("an experiment's name needs 1 to 250 characters.", "experiment")
        if self.uri and self.uri.startswith(SQLITE) and "?" in self.uri:
            raise InputError("a SQLite store takes no options. Remove the ? and what follows it.", "uri")
        if self.enabled and not _names_store(self.address):
            source = "tracking.uri" if self.uri else "MLFLOW_TRACKING_URI"
            raise InputError(
                f"{source} must name a database or a server, such as sqlite:///runs.db or http://host:5000. "
                "MLflow no longer stores runs in a plain folder.",
                "uri",
            )

    @property
    def address(self) -> str:
        """The URI in use, password included. A SQLite path is absolute, so it means the same in any process."""
        uri = self.uri or os.environ.get("MLFLOW_TRACKING_URI") or SQLITE + DEFAULT_STORE
        if uri.startswith(SQLITE):
            return SQLITE + str(Path(uri.removeprefix(SQLITE)).expanduser().absolute())
        return uri


def _names_store(address: str) -> bool:
    if re.match(r"(?!file:)[a-z][\w+.-]*://|databricks$", address):
        return True
    return address.partition(":")[0] in metadata.entry_points(group="mlflow.tracking_store").names


@dataclass(frozen=True)
class UiConfig:
    port: int | None = None  # the dashboard's port; by default, the first free one from 5000
    sweep: str | None = None  # the name of the sweep to open on; by default the newest run's, if it has one

    def __post_init__(self) -> None:
        if self.port is not None and not 0 < self.port < 65536:
            raise InputError(f"a port is a number from 1 to 65535, not {self.port}.", "port")
