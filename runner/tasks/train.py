"""Train a model (the default).

checkpoint=RUN      start a new run from these weights
resume=RUN          continue a run; with -m, a sweep
"""

from contextlib import ExitStack
from pathlib import Path

from ops.base.errors import InputError, RunError
from runner.base.console import say
from runner.config.locate import is_run_id
from runner.config.task import Task
from runner.jobs.job import Job
from runner.store.checkpoint import Checkpoint, list_checkpoints, load_checkpoint, read_run
from runner.store.folder import RunFolder, claim
from runner.store.last import last_unless_refused
from runner.store.results import Result
from runner.tracking.tracker import Tracker
from runner.training.config import higher_is_better


def run(job: Job, result: Result) -> None:
    config, source = job.config, job.checkpoint_folder
    resumed = source if config.resume else None
    if source and not resumed and job.folder.resolve() in (source.resolve(), source.resolve().parent):
        raise InputError("a new run needs a folder of its own. To continue this one, use resume=.", "checkpoint")
    result.objective_name = f"valid/{config.trainer.monitor}"
    result.maximise = higher_is_better(config.trainer.monitor)
    with claim(job.folder, resumed) as folder, ExitStack() as starting:
        earlier = (read_run(resumed) or {}) if resumed else {}
        start = earlier.get("start") if resumed else str(source) if source else None
        if not resumed:
            folder.describe(config.stored(), start)
        starting.enter_context(last_unless_refused(job.folder))
        saved = _latest_save(resumed, folder) if resumed else None
        tracker = Tracker.start(
            config.tracking,
            job.folder,
            job.run_name or config.name,
            config.name,
            run_id=_run_to_continue(config.resume, saved),
            tags={"sweep": job.sweep, "group": job.group},
            continues=resumed if resumed and resumed.is_dir() else None,
        )
        result.status = "failed"
        try:
            # Imported only now, so that a run killed in its first second is already on record.
            from runner.jobs.session import Session

            session = Session(job, result, folder, tracker, saved or (load_checkpoint(start) if start else None), start)
            del saved
            session.run()
        except KeyboardInterrupt:
            result.status = "interrupted"
        except (InputError, RunError) as error:
            tracker.tags({"error": str(error)})
            raise
        finally:
            if result.steps and folder.latest:  # it has work to its name, so it is the last run however it ended
                starting.close()
            tracker.finish(result.status)
            result.run_id = tracker.run_id


def _run_to_continue(reference: str | None, saved: Checkpoint | None) -> str | None:
    """A typed id comes first: a checkpoint that was saved before MLflow answered doesn't know its run."""
    if reference and is_run_id(reference):
        return reference
    return saved.training.run_id if saved and saved.training else None


def _latest_save(resumed: Path, folder: RunFolder) -> Checkpoint | None:
    if not list_checkpoints(resumed):
        say("The run was stopped before its first save, so it starts again.")
        return None
    saved = load_checkpoint(resumed, "last")
    if resumed.is_dir():
        folder.latest = folder.path / saved.path.relative_to(resumed)
    return saved


TASK = Task(run, reads=("model", "data", "batching", "optimizer", "schedule", "trainer", "checkpoint", "resume"))
