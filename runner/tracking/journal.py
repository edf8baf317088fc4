"""A run's events as JSON lines in its own folder: what MLflow is told, whether or not it is listening."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.lock import HeldError, locked

VERSION = 2  # version 1 has fewer kinds of event, and is read too
FOLDER = "tracking"
NAME = "journal.jsonl"
LOCK_SECONDS = 5  # a reader holds the lock for an instant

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
    """The whole events after `offset`, each with the offset of its end."""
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
    """One for each command that has logged from this folder, the latest first."""
    if not journal_path(run_folder).is_file():
        return []
    return [event for event, _ in reversed(read_events(run_folder)) if event["kind"] == "start"]


def training_start(run_folder: Path) -> Event | None:
    """Of the run whose checkpoints are in the folder. Other tasks may have used the folder since."""
    return next((event for event in starts(run_folder) if event.get("task") in (None, "train")), None)


def abandoned_size(run_folder: Path) -> int | None:
    """The journal's size if no process is writing to it."""
    path = journal_path(run_folder)
    try:
        with locked(path.with_suffix(".lock")):
            return path.stat().st_size
    except HeldError:
        return None
