"""Sends a journal to MLflow. Any part can be sent twice without harm, so a failed attempt is simply repeated."""

from __future__ import annotations

import hashlib
import json
import logging
import math
import re
import tempfile
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from filelock import FileLock

from runner.base.secrets import without_credentials
from runner.tracking import journal, store
from runner.tracking.journal import Event

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

KEY_TAG = "treadle.key"  # the journal's own name for a run, which exists before MLflow has given it an id
STATUS_TAG = "treadle.status"
FOLDER_TAG = "treadle.folder"
TABLES_TAG = "mlflow.loggedArtifacts"  # what the dashboard shows as tables
MLFLOW_STATUS = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED"}  # any other is KILLED
LONGEST_KEY, LONGEST_VALUE = 240, 6000
LOCK_SECONDS = 60


@dataclass
class Progress:
    """How much of a journal one store has."""

    version: int = journal.VERSION
    offset: int = 0
    run_id: str = ""
    experiment_id: str = ""
    running: bool = False
    logged: dict[str, int] = field(default_factory=dict)  # each metric's last step before this run resumed
    files: dict[str, str] = field(default_factory=dict)  # artifacts still to send: name -> path in the run folder


class Delivery:
    def __init__(self, folder: Path, address: str) -> None:
        self.folder = folder.resolve()
        self.address = address
        digest = hashlib.sha256(without_credentials(address).rstrip("/").encode()).hexdigest()[:12]
        self._file = self.folder / journal.FOLDER / f"sent-{digest}.json"
        self._client: MlflowClient | None = None
        self.progress = self._load()

    @property
    def client(self) -> MlflowClient:
        self._client = self._client or store.open_client(self.address)
        return self._client

    def is_pending(self) -> bool:
        progress = self.progress = self._load()
        if progress.files or journal.read_events(self.folder, progress.offset):
            return True
        return progress.running and journal.abandoned_size(self.folder) is not None

    def send(self, successors: tuple[Path, ...] = ()) -> None:
        """Send all that is new, or raise. `successors` are the runs that are waiting for this one."""
        if not self.is_pending():
            return
        store.probe(self.address)
        with FileLock(self._file.with_suffix(".lock"), timeout=LOCK_SECONDS):
            self.progress = self._load()
            events = journal.read_events(self.folder, self.progress.offset)
            size = journal.journal_path(self.folder).stat().st_size
            for kind, run in groupby(events, lambda pair: pair[0]["kind"]):
                group = list(run)
                self._apply(kind, [event for event, _ in group], successors)
                self.progress.offset = group[-1][1]
                self._save()
            abandoned = journal.abandoned_size(self.folder) == size
            if self.progress.running and abandoned and not journal.read_events(self.folder, self.progress.offset):
                self._set_status("killed", events[-1][0]["time"] if events else None)
                self._save()
            # Last, so that an artifact store that is down doesn't hold up the curves.
            self._send_files()

    def _apply(self, kind: str, events: list[Event], successors: tuple[Path, ...]) -> None:
        from_journal = {"params": self._params, "tags": self._tags, "file": self._queue_file, "end": self._end}
        if kind == "start":
            for event in events:
                self._start(event, successors)
            return
        try:
            if kind == "metrics":
                self._metrics(events)
            else:
                for event in events:
                    from_journal[kind](event)
        except Exception as error:
            # What MLflow calls invalid would be refused for ever, and block all that follows it.
            if getattr(error, "error_code", None) != "INVALID_PARAMETER_VALUE":
                raise
            logging.getLogger(__name__).warning("MLflow refused %s: %s", kind, store.describe_failure(error))

    def _start(self, event: Event, successors: tuple[Path, ...]) -> None:
        self._send_files()
        if event["continues"]:
            earlier, waiting = (self.folder / event["continues"]).resolve(), (*successors, self.folder)
            if earlier not in waiting and journal.journal_path(earlier).is_file():
                self._send_earlier(earlier, waiting)
        experiment = store.experiment_id(self.client, self.address, event["experiment"])
        run = self._find_run(event, experiment) or self.client.create_run(
            experiment, event["time"], {KEY_TAG: event["key"]}, event["name"]
        )
        progress = self.progress
        progress.run_id, progress.experiment_id = run.info.run_id, run.info.experiment_id
        progress.logged = {
            key: max(point.step for point in self.client.get_metric_history(progress.run_id, key))
            for key in run.data.metrics
        }
        self.client.set_tag(progress.run_id, FOLDER_TAG, str(self.folder))
        self._set_status("running", None)

    def _send_earlier(self, folder: Path, waiting: tuple[Path, ...]) -> None:
        try:
            Delivery(folder, self.address).send(waiting)
        except PermissionError:  # someone else's folder: their steps stay theirs to send
            logging.getLogger(__name__).warning("%s is read-only, so its journal was not sent.", folder)

    def _find_run(self, event: Event, experiment: str) -> Run | None:
        from mlflow.exceptions import MlflowException

        if event["run_id"]:
            try:
                run = self.client.get_run(event["run_id"])
                if run.info.lifecycle_stage == "active":
                    return run
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
        key = re.sub(r"\W", "", event["key"])
        return next(iter(self.client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{key}'", max_results=1)), None)

    def _metrics(self, events: list[Event]) -> None:
        from mlflow.entities import Metric

        points = [
            # MLflow would store infinity as 1.8e308, which flattens the curve.
            Metric(valid_key(key), value if math.isfinite(value) else math.nan, event["time"], event["step"])
            for event in events
            for key, value in event["values"].items()
        ]
        if new := [point for point in points if point.step > self.progress.logged.get(point.key, -1)]:
            self.client.log_batch(self.progress.run_id, metrics=new)

    def _params(self, event: Event) -> None:
        from mlflow.entities import Param

        values = _valid_pairs(event["values"])
        known = self.client.get_run(self.progress.run_id).data.params
        self.client.log_batch(self.progress.run_id, params=[Param(k, v) for k, v in values.items() if k not in known])
        # A parameter can't change, but a resumed run may have more epochs.
        self._tags({"values": {f"resumed.{k}": v for k, v in values.items() if known.get(k, v) != v}})

    def _tags(self, event: Event) -> None:
        from mlflow.entities import RunTag

        self.client.log_batch(self.progress.run_id, tags=[RunTag(*p) for p in _valid_pairs(event["values"]).items()])

    def _queue_file(self, event: Event) -> None:
        self.progress.files[event["name"]] = event["path"]
        if event.get("table"):
            tables = json.loads(self.client.get_run(self.progress.run_id).data.tags.get(TABLES_TAG, "[]"))
            if (entry := {"path": event["name"], "type": "table"}) not in tables:
                self.client.set_tag(self.progress.run_id, TABLES_TAG, json.dumps([*tables, entry]))

    def _send_files(self) -> None:
        for name, path in list(self.progress.files.items()):
            source, target = (self.folder / path).resolve(), PurePosixPath(name)
            inside = source.is_relative_to(self.folder) and not target.is_absolute() and ".." not in target.parts
            if inside and source.is_dir():
                self.client.log_artifacts(self.progress.run_id, str(source), name)
            elif inside and source.is_file():
                with tempfile.TemporaryDirectory() as scratch:  # MLflow names an artifact after its file
                    (link := Path(scratch, target.name)).symlink_to(source)
                    self.client.log_artifact(self.progress.run_id, str(link), "/".join(target.parts[:-1]) or None)
            del self.progress.files[name]
            self._save()

    def _end(self, event: Event) -> None:
        self._set_status(event["status"], event["time"])

    def _set_status(self, status: str, time: int | None) -> None:
        self.progress.running = status == "running"
        self.client.set_tag(self.progress.run_id, STATUS_TAG, status)
        if self.progress.running:
            self.client.update_run(self.progress.run_id, MLFLOW_STATUS[status])
        else:
            self.client.set_terminated(self.progress.run_id, MLFLOW_STATUS.get(status, "KILLED"), time)

    def _load(self) -> Progress:
        try:
            return Progress(**json.loads(self._file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return Progress()  # starting again is safe

    def _save(self) -> None:
        draft = self._file.with_suffix(".tmp")
        draft.write_text(json.dumps(asdict(self.progress)))
        draft.replace(self._file)


def valid_key(key: str) -> str:
    """MLflow takes few characters in a key, and only what would be a plain relative path."""
    parts = re.sub(r"[^\w./ :-]", "_", key)[:LONGEST_KEY].split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)


def _valid_pairs(values: dict[str, str]) -> dict[str, str]:
    return {
        valid_key(key): value[:LONGEST_VALUE].encode(errors="replace").decode().replace("\0", " ")
        for key, value in values.items()
    }
