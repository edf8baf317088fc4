"""Train a model (the default).

checkpoint=RUN      start a new run from these weights
rerun=RUN           start a new run with that run's whole config
resume=RUN          continue a run; with -m, a sweep
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.console import say, show_compiling
from runner.config.stored import WRITTEN_MODEL, write_model
from runner.config.task import Task
from runner.inference.metrics import metric_named
from runner.inference.search.config import SEARCH_KEYS
from runner.jobs.job import Job
from runner.jobs.reporting.tracked import begin, origin_of, tracked
from runner.store.checkpoint import Checkpoint, list_checkpoints, load_checkpoint, read_run
from runner.store.folder import RunFolder, claim
from runner.store.last import last_unless_refused
from runner.store.results import Result
from runner.tracking.tracker import Tracker


def run(job: Job, result: Result) -> None:
    config = job.config
    source = job.checkpoint_folder
    resumed = source if config.resume else None
    if not job.ranks.leads:
        return _follow(job)
    for key, other in {"checkpoint": None if resumed else source, "rerun": config.rerun}.items():
        if other and job.folder.resolve() in (Path(other).resolve(), Path(other).resolve().parent):
            raise InputError("a new run needs a folder of its own. To continue this one, use resume=.", key)
    result.objective_name = f"valid/{config.trainer.monitor}"
    result.maximise = metric_named(config.trainer.monitor).higher_is_better
    with claim(job.folder, resumed) as folder, ExitStack() as starting:
        earlier = (read_run(resumed) or {}) if resumed else {}
        start = earlier.get("start") if resumed else str(source) if source else None
        if not resumed:
            folder.describe(config.stored(), start)
        starting.enter_context(last_unless_refused(job.folder))
        result.status = "failed"
        try:
            with tracked(job, result) as tracker:
                _train(job, result, folder, tracker, earlier, start)
        except KeyboardInterrupt:
            result.status = "interrupted"
        finally:
            if result.steps and folder.latest:  # it has work to its name, so it is the last run however it ended
                starting.close()


def _follow(job: Job) -> None:
    from runner.jobs.training_setup import follow

    source = job.checkpoint_folder
    if source and job.config.resume:
        saved = load_checkpoint(source, "last") if list_checkpoints(source) else None
        follow(job, saved, (read_run(source) or {}).get("start"))
    else:
        follow(job, None, str(source) if source else None)


def _train(
    job: Job, result: Result, folder: RunFolder, tracker: Tracker, earlier: Mapping[str, Any], start: str | None
) -> None:
    """MLflow hears of the run only when it has been accepted, or when a new one fails."""
    # Imported only now, so that a run killed in its first second can be resumed.
    from runner.jobs.reporting.summary import resume_command
    from runner.jobs.training import prepare, train
    from runner.jobs.training_setup import set_up
    from runner.training.resuming import warn_of_changed_data

    resumed = job.checkpoint_folder if job.config.resume else None
    saved = _latest_save(resumed, folder) if resumed else None
    identity = {
        "run_id": origin_of(job, saved)[1] if saved else None,
        "continues": resumed if resumed and resumed.is_dir() else None,
        "resume": resume_command(job),
    }
    show_compiling()
    try:
        training = set_up(job, folder, saved, start)
        prepare(job, training, folder, tracker)
    except BaseException as error:
        if not (resumed or isinstance(error, InputError)):
            begin(job, tracker, job.config.name, **identity)
            tracker.provenance(job.command, None)
        raise
    stored = training.trainer.model.config or {}
    folder.describe(stored, start)
    if not resumed:
        write_model(job.folder, job.config.model)
    elif resumed.resolve() != job.folder.resolve():
        (job.folder / WRITTEN_MODEL).unlink(missing_ok=True)  # it would be an earlier run's
    if job.config.rerun and list_checkpoints(Path(job.config.rerun)):
        warn_of_changed_data(load_checkpoint(job.config.rerun, quiet=True), training.dataset.fingerprints)
    begin(job, tracker, job.config.name, **identity)
    if resumed and _steps_differ(earlier.get("config") or (saved.config if saved else {}), stored):
        tracker.rewind(training.trainer.step)
    del saved  # and its memory
    train(job, result, training, folder, tracker)


def _steps_differ(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Else the steps since the last save come out as they did, and what was logged of them stands."""
    if now["trainer"]["max_seconds"] or "max_seconds" in str(now["stages"]):  # the rates go by the clock
        return True
    return any(before.get(section) != now[section] for section in ("optimizer", "schedule", "trainer", "stages"))


def _latest_save(resumed: Path, folder: RunFolder) -> Checkpoint | None:
    if not list_checkpoints(resumed):
        say("The run was stopped before its first save, so it starts again.")
        return None
    saved = load_checkpoint(resumed, "last")
    if resumed.is_dir():
        folder.latest = folder.path / saved.path.relative_to(resumed)
    return saved


TASK = Task(
    run,
    reads=(
        "model",
        "data",
        "batching",
        "optimizer",
        "schedule",
        "trainer",
        "stages",
        "precision",
        "checkpoint",
        "resume",
        "rerun",
        *SEARCH_KEYS,
    ),
)
