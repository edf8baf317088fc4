"""Which run `last` means. It is written down as a run starts, since a search would skip one with no checkpoint yet."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path

from ops.base.errors import InputError, RunError
from runner.base.console import note, warn
from runner.base.paths import project, shown
from runner.store.checkpoint import is_run
from runner.store.records import read_record, write_record

_MARKS = ContextVar("marks_last", default=True)


def _file() -> Path:
    return project().folder / "outputs" / "last.json"


@contextmanager
def never_last() -> Iterator[None]:
    """Leave `last` as it is for the runs in this block, whose folders will not stay."""
    token = _MARKS.set(False)
    try:
        yield
    finally:
        _MARKS.reset(token)


def mark_last(folder: Path) -> None:
    if not _MARKS.get():
        return
    try:
        write_record(_file(), {"folder": shown(folder), "started": datetime.now().isoformat(" ", "seconds")})
    except RunError as error:
        warn(f"`last` will not mean this run: {error}")


@contextmanager
def last_unless_refused(folder: Path) -> Iterator[None]:
    """Make `folder` the last run, and undo that if the block is refused as bad input."""
    before = _last_record()
    mark_last(folder)
    marked = _last_record()
    try:
        yield
    except InputError:
        if before != marked == _last_record():  # else another run has started since
            with suppress(OSError, RunError):
                if before:
                    write_record(_file(), before)
                else:
                    _file().unlink()
        raise


def _last_record() -> dict[str, str] | None:
    try:
        return read_record(_file())
    except InputError:
        return None


def last_run() -> Path:
    if not _file().is_file():
        raise InputError(
            f"`last` means the training run started last in {project().folder}, and there is none. "
            "Train first, or give a run's output folder."
        )
    record = read_record(_file())
    folder = Path(record["folder"])
    if not is_run(project().folder / folder):
        raise InputError(f"`last` is {folder}, which has been moved or deleted. Give a run's output folder instead.")
    note(f"`last` is {folder}, started {record['started']}.")
    return project().folder / folder
