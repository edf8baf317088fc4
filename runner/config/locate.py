"""What `checkpoint=` and `resume=` refer to."""

import re
from contextlib import suppress
from pathlib import Path

from ops.base.errors import InputError
from runner.base.console import note
from runner.store.checkpoint import CONTINUED, SAVES, is_run
from runner.store.last import last_run
from runner.store.records import read_record
from runner.tracking.config import TrackingConfig


def find_run(reference: str, tracking_config: TrackingConfig) -> Path:
    """Return a run's folder or a checkpoint file, given its path, an MLflow run id, or `last`."""
    if reference == "last":
        return last_run()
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


def _mention_continuation(folder: Path) -> None:
    with suppress(InputError):
        later = Path(read_record(folder / CONTINUED)["folder"])
        if is_run(later):
            note(f"{folder} has since been resumed into {later}, which may be further on.")
