"""What `checkpoint=` and `resume=` refer to."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from ops.errors import InputError, RunError
from runner.config.paths import shown
from runner.tracking.config import TrackingConfig
from runner.training.checkpoint import CONTINUED, MODEL, RUN, SAVES
from runner.training.console import note, warn
from runner.training.storage import read_record, write_record

# `last` is written down as a run starts. Searching for the newest checkpoint would skip a run that has none yet.
LAST = Path("outputs") / "last.json"


def find_run(reference: str, tracking_config: TrackingConfig) -> Path:
    """A run's folder, or a checkpoint file, given either of those, an MLflow run id, or `last`."""
    if reference == "last":
        return _last()
    path = Path(reference).expanduser().absolute()
    try:
        if path.is_dir() and path.name == SAVES and not is_run(path) and is_run(path.parent):
            return path.parent
        if path.is_file() or is_run(path):
            _mention_continuation(path)
            return path
    except OSError as error:
        raise InputError(f"can't open {reference}: {error.strerror}.") from error
    if is_run_id(reference):
        from runner.tracking.lookup import run_folder

        return run_folder(tracking_config, reference)
    problem = "holds no training run" if path.is_dir() else "doesn't exist"
    raise InputError(f"{reference} {problem}. Give a training run's output folder, its MLflow run id, or `last`.")


def is_run_id(reference: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", reference) is not None and not is_run(Path(reference))


def is_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in (RUN, MODEL, SAVES))


def mark_last(folder: Path) -> None:
    try:
        write_record(LAST, {"folder": shown(folder), "started": datetime.now().isoformat(" ", "seconds")})
    except RunError as error:
        warn(f"`last` will not mean this run: {error}")


@contextmanager
def last_unless_refused(folder: Path) -> Iterator[None]:
    """Makes `folder` the last run. A command refused as bad input has trained nothing, so it gives that back."""
    before = _last_record()
    mark_last(folder)
    marked = _last_record()
    try:
        yield
    except InputError:
        if marked == _last_record():  # else another run has started since
            with suppress(OSError, RunError):
                if before:
                    write_record(LAST, before)
                else:
                    LAST.unlink()
        raise


def _last_record() -> dict[str, str] | None:
    try:
        return read_record(LAST)
    except InputError:
        return None


def _mention_continuation(folder: Path) -> None:
    with suppress(InputError):
        later = Path(read_record(folder / CONTINUED)["folder"])
        if is_run(later):
            note(f"{folder} has since been resumed into {later}, which may be further on.")


def _last() -> Path:
    if not LAST.is_file():
        raise InputError(
            f"`last` means the training run started last in {Path.cwd()}, and there is none. "
            "Train first, or give a run's output folder."
        )
    record = read_record(LAST)
    folder = Path(record["folder"])
    if not is_run(folder):
        raise InputError(f"`last` is {folder}, which has been moved or deleted. Give a run's output folder instead.")
    note(f"`last` is {folder}, started {record['started']}.")
    return folder.absolute()
