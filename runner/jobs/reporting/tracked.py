"""A job as a run in MLflow: how it is named, what it says of itself, and how it ends."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from ops.base.errors import InputError, RunError
from runner.config.locate import is_run_id
from runner.data.config import DataConfig
from runner.jobs.job import Job
from runner.store.checkpoint import SAVES, Checkpoint
from runner.store.results import Result
from runner.tracking.links import SWEPT_TAG
from runner.tracking.tracker import Tracker


@contextmanager
def tracked(job: Job, result: Result) -> Iterator[Tracker]:
    """Yield a job's tracker, which logs nothing before `begin`. At the end it logs how the job ended, and why."""
    tracker = Tracker(job.folder, job.config.tracking)
    try:
        yield tracker
    except KeyboardInterrupt:
        tracker.finish("interrupted")
        raise
    except BaseException as error:
        tracker.finish("failed", cause_of(error))
        raise
    else:
        tracker.finish(result.status, result.error)
    finally:
        result.run_id = tracker.run_id


def begin(job: Job, tracker: Tracker, name: str, **options: Any) -> None:
    """Start the MLflow run, once the command can no longer be refused. `options` are for `Tracker.begin`."""
    config = job.config
    swept = json.dumps(list(job.swept)) if job.swept else None
    tags = {"sweep": job.sweep, "group": job.group, SWEPT_TAG: swept}
    tracker.begin(job.run_name or name, config.name, task=config.task, tags=tags, **options)


def cause_of(error: BaseException) -> str:
    if isinstance(error, InputError | RunError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Try a smaller batching.size, or a smaller model."
    if isinstance(error, BrokenPipeError):  # as in `run ... | head`
        return "the output was closed."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return f"unexpected {type(error).__name__}, a fault in Treadle or in a plug-in: {error}"


def log_dataset(tracker: Tracker, data: DataConfig, fingerprint: str, use: Literal["train", "eval"]) -> None:
    files = [data.train] if use == "train" else [data.test, data.valid, data.train]
    source = next(filter(None, files), None)
    tracker.dataset(Path(source).name if source else data.name, source or data.name, fingerprint, use)


def origin_of(job: Job, checkpoint: Checkpoint) -> tuple[Path, str | None]:
    """Return the folder of the run that a checkpoint is from, and its id if the command or the file gives that."""
    folder = checkpoint.path.parent
    # A typed id comes first: a checkpoint that was saved before MLflow answered doesn't know its run.
    reference = job.config.resume or job.config.checkpoint or ""
    run_id = reference if is_run_id(reference) else checkpoint.training.run_id if checkpoint.training else None
    return folder.parent if folder.name == SAVES else folder, run_id
