"""One job at a time in a folder, and putting back what a refused one replaced."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from ops.base.atomic import replacing
from ops.base.errors import InputError, RunError
from runner.base.console import note
from runner.base.process.lock import FOREVER, HeldError, locked

CLAIM = ".claim"
STARTED = ".started"  # a sweep's job is running here; it outlives only a process that died
LOG = "output.log"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / CLAIM))
        except HeldError:
            problem = f"another process is training in {folder}, or running another task there."
            raise InputError(f"{problem} Wait for it to end, or stop it.") from None
        yield


@contextmanager
def claimed_in_turn(folder: Path) -> Iterator[None]:
    """Lock a job's folder, waiting for any process that has it, such as a worker left by an earlier command."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / CLAIM))
        except HeldError:
            note(f"Waiting for the process that is running {folder}.")
            stack.enter_context(locked(folder / CLAIM, FOREVER))
        (folder / STARTED).touch()
        stack.callback(forget_start, folder)
        yield


def has_started(folder: Path) -> bool:
    return (folder / STARTED).exists()


def forget_start(folder: Path) -> None:
    (folder / STARTED).unlink(missing_ok=True)


def wait_for_jobs(sweep_folder: Path) -> None:
    for folder, _, names in os.walk(sweep_folder):  # rglob fails if a save's scratch folder goes as it looks
        if STARTED in names:
            with locked(Path(folder, CLAIM), FOREVER):
                pass


def open_log(folder: Path) -> TextIO:
    return (folder / LOG).open("a", 1, encoding="utf-8", errors="backslashreplace")


class Backup:
    """A snapshot of small files and their times. Restoring it also removes the paths that didn't exist."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._files: dict[Path, tuple[bytes, os.stat_result]] = {}
        self._absent: list[Path] = []
        self.add(*paths)

    def add(self, *paths: Path) -> None:
        for path in paths:
            if path.is_file():
                self._files.setdefault(path, (path.read_bytes(), path.stat()))
            elif not path.exists():
                self._absent.append(path)

    def restore(self) -> None:
        for path, (content, before) in self._files.items():
            with suppress(OSError, RunError):  # then the job couldn't write to it either
                with replacing(path) as partial:
                    partial.write_bytes(content)
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        for path in self._absent:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.exists():
                path.unlink()
