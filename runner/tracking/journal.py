"""A run's events as JSON lines in its own folder: what MLflow is told, whether or not it is listening."""

import contextlib
import fcntl
import json
import time
from pathlib import Path
from typing import Any

from ops.base.errors import InputError

VERSION = 1
FOLDER = "tracking"
NAME = "journal.jsonl"

Event = dict[str, Any]


def journal_path(run_folder: Path) -> Path:
    return run_folder / FOLDER / NAME


class Journal:
    """Appends events. It holds a lock while it is open, which tells a live run from a killed one."""

    def __init__(self, run_folder: Path) -> None:
        path = journal_path(run_folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab", buffering=0)
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(self._file, fcntl.LOCK_SH)
        self._may_be_torn = self._file.tell() > 0

    def append(self, kind: str, **content: Any) -> None:
        event = {"kind": kind, "time": int(time.time() * 1000), **content}
        line = b"\n" * self._may_be_torn + json.dumps(event).encode() + b"\n"
        self._may_be_torn = True
        if self._file.write(line) != len(line):
            raise OSError("the disk is full")
        self._may_be_torn = False

    def close(self) -> None:
        self._file.close()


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
            if event["kind"] == "start" and event.get("version") != VERSION:
                raise InputError(
                    f"{file.name} has format version {event.get('version')}, but this Treadle reads version "
                    f"{VERSION}. Upgrade Treadle."
                )
            events.append((event, offset))
    return events


def last_start(run_folder: Path) -> Event | None:
    if not journal_path(run_folder).is_file():
        return None
    return next((event for event, _ in reversed(read_events(run_folder)) if event["kind"] == "start"), None)


def abandoned_size(run_folder: Path) -> int | None:
    """The journal's size if no process is writing to it."""
    with journal_path(run_folder).open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return None
        return file.seek(0, 2)
