"""Sends a journal to MLflow. Any part can be sent twice without harm, so a failed attempt is simply repeated."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from ops.base.errors import RunError
from runner.base.console import note
from runner.base.process.lock import locked
from runner.base.secrets import without_credentials
from runner.tracking import database, journal, store, uploads
from runner.tracking.journal import Event, Receipt, receipt_path
from runner.tracking.record import FINAL, FOLDER_TAG, KEY_TAG, REWOUND_TAG, STATUS_TAG, RunRecord, find_run, valid_key

if TYPE_CHECKING:
    from mlflow import MlflowClient

LOCK_SECONDS = 60
SECONDS_BETWEEN_UPLOADS = 30  # of one artifact while the run trains, as a checkpoint may be large and saved often
LARGEST_LIVE_UPLOAD = 32e6  # bytes. What is larger goes once, when the run ends or is killed
STEPPED = "train/lr"  # only a step that ran has it: version 1 put its final figures one step further on
EXTRAS = ("dataset", "view", "source", "name")  # the kinds of event that a plug-in's store may have no API for
WITHHELD = (
    "Artifacts that show the data, such as the worst predictions, come here only with `tracking.send_data=true`, "
    "which `task=sync` takes too."
)
log = logging.getLogger(__name__)


class Delivery:
    def __init__(
        self, folder: Path, address: str, notify: Callable[[str], None] = note, send_data: bool = False
    ) -> None:
        """`send_data` lets the user's data go to a server, whatever the run's own config said."""
        self.folder = folder.resolve()
        self.address = address
        self._notify = notify
        self._send_data = send_data
        self._file = receipt_path(self.folder, address)
        self.receipt = Receipt.load(self._file)
        self._uploaded: dict[str, float] = {}
        self._waiting: tuple[Path, ...] = (self.folder,)  # it, and the runs that continue it

    @cached_property
    def client(self) -> MlflowClient:
        return store.open_client(self.address, self._notify)

    @property
    def record(self) -> RunRecord:
        return RunRecord(self.client, self.receipt.run_id)

    def is_pending(self) -> bool:
        receipt = self.receipt = Receipt.load(self._file)
        if self._send_data and receipt.withheld:
            return True
        if receipt.files or receipt.models or journal.read_events(self.folder, receipt.offset):
            return True
        return receipt.running and journal.abandoned_size(self.folder) is not None

    def send(self, live: bool = False) -> None:
        """Send all that is new, or raise. `live` says that the run is known to be going on."""
        if not self.is_pending():
            return
        with locked(self._file.with_suffix(".lock"), LOCK_SECONDS), ExitStack() as cleanup:
            self.receipt = Receipt.load(self._file)
            cleanup.callback(lambda: self.receipt.save(self._file))
            abandoned = None if live else journal.abandoned_size(self.folder)
            events = journal.read_events(self.folder, self.receipt.offset)
            unwritten = abandoned == journal.journal_path(self.folder).stat().st_size
            for kind, run in groupby(events, lambda pair: pair[0]["kind"]):
                group = list(run)
                self._apply_or_skip(kind, [event for event, _ in group], None if live else cleanup)
                self.receipt.offset = group[-1][1]
            if self.receipt.running and unwritten:
                self._apply_or_skip(
                    "end", [{"status": "killed", "time": events[-1][0]["time"] if events else None}], cleanup
                )
            # Last, so that an artifact store that is down doesn't hold up the curves.
            self._send_files(live)

    def _apply_or_skip(self, kind: str, events: list[Event], cleanup: ExitStack | None) -> None:
        """Apply events, also to a deleted run. MLflow refuses that and a bad value with the same code."""
        try:
            self._apply(kind, events)
        except Exception as error:
            code = getattr(error, "error_code", None)
            is_unsupported = isinstance(error, NotImplementedError) or code in ("NOT_IMPLEMENTED", "ENDPOINT_NOT_FOUND")
            if kind in EXTRAS and is_unsupported:
                return log.warning("This store takes no %s: %s", kind, store.describe_failure(error))
            if kind == "start" or code != "INVALID_PARAMETER_VALUE":
                raise
            if self.record.read().info.lifecycle_stage == "active":  # it would block all that follows it, for ever
                return log.warning("MLflow refused %s: %s", kind, store.describe_failure(error))
            if cleanup is None:
                raise RunError("the run has been deleted there. Restoring it will bring all of it back") from None
            # It stays deleted, but is whole for anyone who restores it.
            self.client.restore_run(self.receipt.run_id)
            cleanup.callback(self.client.delete_run, self.receipt.run_id)
            self._apply_or_skip(kind, events, cleanup)

    def _apply(self, kind: str, events: list[Event]) -> None:
        record = self.record
        receipt = self.receipt
        if kind == "metrics":
            renewed = {valid_key(key) for event in events for key in event["values"]}
            receipt.stale = [key for key in receipt.stale if key not in renewed]
            return record.metrics(events, receipt.logged, receipt.model_id)
        if kind == "tags":
            return record.tags(events)
        handlers: dict[str, Callable[[Event], None]] = {
            "start": self._start,
            "rewind": self._rewind,
            "params": record.params,
            "command": record.command,
            "name": record.name,
            "dataset": record.dataset,
            "view": record.view,
            "source": self._source,
            "file": self._queue_file,
            "model": receipt.models.append,
            "end": self._end,
        }
        for event in events:
            handlers[kind](event)

    def _start(self, event: Event) -> None:
        self._try_files()  # those of the folder's earlier command
        if event["continues"]:
            self._send_earlier((self.folder / event["continues"]).resolve())
        experiment = store.experiment_id(self.client, self.address, event["experiment"])
        found = find_run(self.client, event["run_id"], event["key"], experiment)
        tags = {KEY_TAG: event["key"], FOLDER_TAG: str(self.folder), STATUS_TAG: "running"}
        tags |= {"task": event["task"]} if event.get("task") else {}
        run = found or self.client.create_run(experiment, event["time"], tags, event["name"])
        database.keep_artifacts_local(self.address, run.info.artifact_uri)
        receipt = self.receipt
        if receipt.run_id != run.info.run_id:
            receipt.files = {}
            receipt.withheld = {}
            receipt.models = []
        receipt.run_id = run.info.run_id
        receipt.experiment_id = run.info.experiment_id
        receipt.model_id = None
        receipt.resume = event.get("resume")
        is_own_store = event["uri"].rstrip("/") == without_credentials(self.address).rstrip("/")
        receipt.send_data = is_own_store and event.get("send_data", False)
        receipt.guest = bool(event.get("guest")) and run.data.tags.get("task") != event["task"]
        receipt.logged = self.record.last_steps() if found else {}
        receipt.running = not receipt.guest
        receipt.stale = [key for key in receipt.logged if key.startswith(FINAL)]
        if found and receipt.running:
            self.record.set_tags({FOLDER_TAG: str(self.folder)})
            self.record.set_status("running", None)

    def _send_earlier(self, folder: Path) -> None:
        if folder in self._waiting or not journal.journal_path(folder).is_file():
            return
        earlier = Delivery(folder, self.address, self._notify, self._send_data)
        earlier.client = self.client
        earlier._waiting = (*self._waiting, folder)
        try:
            earlier.send()
        except Exception as error:  # only its steps have to come first: its files, and its receipt, can wait
            if journal.read_events(folder, earlier.receipt.offset):
                raise
            log.warning("Some of %s was not sent: %s", folder, store.describe_failure(error))

    def _rewind(self, event: Event) -> None:
        """Take back the steps that a run abandons when it resumes from an earlier save with other settings."""
        if int(self.record.read().data.tags.get(REWOUND_TAG, 0)) < event["time"]:
            if database.is_database(self.address):
                database.erase_points(self.address, self.receipt.run_id, event["step"])
            elif self.record.last_steps().get(STEPPED, 0) > event["step"]:
                self.receipt.run_id = self.record.successor(event["step"]).run_id
            self.record.set_tags({REWOUND_TAG: str(event["time"])})
        self.receipt.logged = self.record.last_steps()

    def _source(self, event: Event) -> None:
        if source := find_run(self.client, event["run_id"], event["key"], self.receipt.experiment_id):
            model_id = self.record.link_to(source, event["step"])
            self.receipt.model_id = model_id if event.get("scores", True) else None

    def _end(self, event: Event) -> None:
        receipt = self.receipt
        if not receipt.guest:
            # A score that the resumed run no longer has is of another model. NaN is the only way to withdraw it.
            gone = [key for key in receipt.stale if key in receipt.logged] if event["status"] == "finished" else []
            withdrawn = [
                {"time": event["time"], "step": receipt.logged[key], "values": {key: math.nan}} for key in gone
            ]
            self.record.metrics(withdrawn, {}, None)
            self.record.set_status(event["status"], event["time"], event.get("cause"), receipt.resume)
        receipt.running = False

    def _queue_file(self, event: Event) -> None:
        receipt = self.receipt
        name = event["name"]
        if uploads.shows_data(name) and not (receipt.send_data or self._send_data or self._is_local()):
            if not receipt.withheld:
                self.record.describe(WITHHELD)
            receipt.withheld[name] = event["path"]
            return
        receipt.withheld.pop(name, None)
        if event.get("single"):
            folder = uploads.folder_of(name)
            receipt.single = sorted({*receipt.single, folder})
            receipt.files = {each: path for each, path in receipt.files.items() if uploads.folder_of(each) != folder}
        receipt.files[name] = event["path"]
        if event.get("table"):
            self.record.list_as_table(name)

    def _is_local(self) -> bool:
        """Whether the store is a file, and the run's artifacts are files too."""
        is_file = database.sqlite_file(self.address) is not None
        return is_file and self.record.read().info.artifact_uri.startswith(("file:", "/"))

    def _try_files(self) -> None:
        try:
            self._send_files(False)
        except Exception as error:
            log.warning("Files were not sent: %s", store.describe_failure(error))

    def _send_files(self, live: bool) -> None:
        receipt = self.receipt
        record = self.record
        for name, path in list(receipt.withheld.items()) if self._send_data else ():
            self._queue_file({"name": name, "path": path, "table": name.endswith(".json")})
        # Once the run has been resumed elsewhere, what this folder still holds is the older.
        late = receipt.files and not live and record.read().data.tags.get(FOLDER_TAG) != str(self.folder)
        for name, path in list(receipt.files.items()):
            single = uploads.folder_of(name) in receipt.single
            place = uploads.folder_of(name) if single else name
            source = uploads.inside(self.folder, path)
            if live and source and self._can_wait(place, source):
                continue
            stored = uploads.stored_beside(record, name) if late else []
            if source and not (name in stored or (single and stored)):
                uploads.upload(record, source, name)
                self._uploaded[place] = time.monotonic()
                if single:
                    uploads.delete_others(record, name, self.address)
            del receipt.files[name]
        for event in list(receipt.models):
            if source := uploads.inside(self.folder, event["path"]):
                receipt.model_id = uploads.upload_model(record, source, event, self.address)
            receipt.models.remove(event)

    def _can_wait(self, place: str, source: Path) -> bool:
        if time.monotonic() < self._uploaded.get(place, -math.inf) + SECONDS_BETWEEN_UPLOADS:
            return True
        return sum(file.stat().st_size for file in (source, *source.glob("*"))) > LARGEST_LIVE_UPLOAD
