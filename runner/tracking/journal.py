"""A run's events as JSON lines in its own folder: what MLflow is told, and how much of it each store has."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ops.base.atomic import replacing
from ops.base.errors import InputError
from runner.base.process.lock import HeldError, locked
from runner.base.secrets import without_credentials

VERSION = 2  # version 1 has fewer kinds of event, and is read too
FOLDER = "tracking"
NAME = "journal.jsonl"
LOCK_SECONDS = 5  # a reader holds the lock for an instant
SKIPPED = {"node_modules", "mlartifacts", "mlruns", "site-packages"}  # when looking for journals

Event = dict[str, Any]


def journal_path(run_folder: Path) -> Path:
    return run_folder / FOLDER / NAME


class Journal:
    """Appends events. It holds a lock while it is open, which tells a live run from a killed one."""

    def __init__(self, run_folder: Path) -> None:
        path = journal_path(run_folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.enter_context(locked(path.with_suffix(".lock"), LOCK_SECONDS))
            self._file = stack.enter_context(path.open("ab", buffering=0))
            self.close = stack.pop_all().close
        self._may_be_torn = self._file.tell() > 0

    def append(self, kind: str, **content: Any) -> None:
        event = {"kind": kind, "time": int(time.time() * 1000), **content}
        line = b"\n" * self._may_be_torn + json.dumps(event).encode() + b"\n"
        self._may_be_torn = True
        if self._file.write(line) != len(line):
            raise OSError("the disk is full")
        self._may_be_torn = False


def read_events(run_folder: Path, offset: int = 0) -> list[tuple[Event, int]]:
    """Return the whole events after `offset`, each with the offset of its end."""
    events = []
    with journal_path(run_folder).open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                break  # still being written
            offset += len(line)
            try:
                event = json.loads(line)
            except ValueError:
                continue  # torn by a kill or a full disk
            if not isinstance(event, dict) or "kind" not in event:
                continue
            if event["kind"] == "start" and event.get("version") not in range(1, VERSION + 1):
                raise InputError(
                    f"{file.name} has format version {event.get('version')}, but this Treadle reads up to version "
                    f"{VERSION}. Upgrade Treadle."
                )
            events.append((event, offset))
    return events


def starts(run_folder: Path) -> list[Event]:
    """Return a start event for each command that has logged from this folder, the latest first."""
    if not journal_path(run_folder).is_file():
        return []
    return [event for event, _ in reversed(read_events(run_folder)) if event["kind"] == "start"]


def training_start(run_folder: Path) -> Event | None:
    """Return the start event of the run that trained in the folder. Other tasks may have used it since."""
    return next((event for event in starts(run_folder) if event.get("task") in (None, "train")), None)


def abandoned_size(run_folder: Path) -> int | None:
    """Return the journal's size, or None if a process is writing to it."""
    path = journal_path(run_folder)
    try:
        with locked(path.with_suffix(".lock")):
            return path.stat().st_size
    except HeldError:
        return None


def find_runs(root: Path) -> list[tuple[Path, str]]:
    """List the run folders at or under `root`, oldest first, each with the URI that it logged to."""
    latest = [(folder, found[0]) for folder in _folders(root) if (found := starts(folder))]
    return [(folder, start["uri"]) for folder, start in sorted(latest, key=lambda pair: pair[1]["time"])]


def _folders(root: Path) -> Iterator[Path]:
    for folder, children, _ in os.walk(root):
        if FOLDER in children:
            yield Path(folder)
        children[:] = [name for name in children if not name.startswith(".") and name not in SKIPPED]


def receipt_path(run_folder: Path, address: str) -> Path:
    digest = hashlib.sha256(without_credentials(address).rstrip("/").encode()).hexdigest()[:12]
    return run_folder / FOLDER / f"sent-{digest}.json"


@dataclass
class Receipt:
    """How much of a journal one store has."""

    version: int = VERSION
    offset: int = 0
    run_id: str = ""
    experiment_id: str = ""
    model_id: str | None = None  # the logged model that the run made, or that it scores
    running: bool = False
    guest: bool = False  # it adds to another command's run, whose status is not its to set
    resume: str | None = None  # the command that continues the run
    logged: dict[str, int] = field(default_factory=dict)  # each metric's last step before this run resumed
    files: dict[str, str] = field(default_factory=dict)  # artifacts still to send: name -> path in the run folder
    single: list[str] = field(default_factory=list)  # folders of artifacts that keep only their latest file
    models: list[Event] = field(default_factory=list)  # still to send
    send_data: bool = False  # whether the run asked that artifacts which show its data go to this store
    withheld: dict[str, str] = field(default_factory=dict)  # those that were kept back, as in `files`
    stale: list[str] = field(default_factory=list)  # the final scores from before this run resumed

    @classmethod
    def load(cls, path: Path) -> "Receipt":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls()  # starting again is safe

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(asdict(self) | {"version": VERSION}))
