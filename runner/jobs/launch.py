"""A command that is a single job: its folder, and Hydra's callbacks, environment and working directory around it."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core import utils as hydra_utils
from hydra.core.hydra_config import HydraConfig
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from ops.base.errors import InputError, RunError
from ops.base.ranks import ALONE, Ranks
from runner.base.console import note
from runner.base.paths import shown
from runner.config.command import Command, open_command
from runner.config.compose import compose
from runner.config.hydra_state import hydra_errors, plugged_in
from runner.config.interpolation import escaped
from runner.config.loader import Loader, job_config
from runner.config.request import Request
from runner.config.task import Tasks
from runner.jobs.agreement import require_same_program, share_cores
from runner.jobs.execute import execute, make_job
from runner.jobs.job import Given, Job
from runner.store import results
from runner.store.checkpoint import is_run
from runner.store.claims import Backup, claimed
from runner.store.results import Result

OUTPUTS = "outputs"


def run_job(words: list[str], tasks: Tasks, given: Given | None = None) -> tuple[Job, Result]:
    """Run a job for a Python caller. It raises what the job raises, and leaves none of Hydra's state behind."""
    with open_command(words, tasks) as command:
        return launch(command, given)


def launch(command: Command, given: Given | None = None, ranks: Ranks = ALONE) -> tuple[Job, Result]:
    request = compose(command)
    if ranks.count > 1:
        share_cores(request.draft, ranks)
    chosen = request.hydra.folder("run.dir", request.draft) or _resumed_folder(request)
    config = request.config(request.resolved(chosen or Path(OUTPUTS)))  # bad config leaves no empty folder behind
    request.refuse_unread(config)
    if ranks.count > 1:
        if not command.tasks[config.task].trains:
            raise InputError(f"only training is shared among ranks. Run task={config.task} without mpiexec or srun.")
        require_same_program(ranks, config)  # and `last` means the same to all, since no run has started yet
    parts: dict[str, Any] = {"given": given or {}, "ranks": ranks}
    if not ranks.leads:
        return _follow(replace(make_job(request, request.resolved(Path(OUTPUTS)), Path(os.devnull)), **parts))
    backup = Backup()
    if chosen and is_run(chosen) and not command.tasks[config.task].trains:
        chosen /= config.task
        note(f"{shown(chosen.parent)} holds a training run, so this task's folder is {shown(chosen)}.")
        backup.add(chosen)
    folder = results.make_folder(chosen, OUTPUTS)
    try:
        with claimed(folder):
            is_plain = not request.hydra.is_needed(request.draft)
            return _run(request, folder, None, parts) if is_plain else _run_in_hydra(request, folder, parts)
    except InputError:
        backup.restore()
        raise


def _follow(job: Job) -> tuple[Job, Result]:
    with plugged_in(job.config.plugins):
        job.tasks[job.config.task].run(job, result := Result())
    return job, result


def _run(request: Request, folder: Path, section: DictConfig | None, parts: dict[str, Any]) -> tuple[Job, Result]:
    """Make the job and execute it. `parts` are the fields of the job that no config gives."""
    draft = request.resolved(folder, section)
    job = replace(make_job(request, draft, folder), **parts)
    return job, execute(job, request, draft, section)


def _run_in_hydra(request: Request, folder: Path, parts: dict[str, Any]) -> tuple[Job, Result]:
    command, ended = request.hydra.command, []

    def task_function(_: DictConfig) -> float | None:
        ended.append(_run(request, folder, HydraConfig.get(), parts))  # type: ignore[arg-type]
        if (result := ended[0][1]).status != "finished":
            raise RunError(f"the job was {result.status}.")  # so that callbacks don't take it for complete
        return result.objective

    hydra_utils.setup_globals()
    whole = job_config(request, folder)
    whole.hydra.mode, whole.hydra.run.dir = RunMode.RUN, escaped(str(folder))
    callbacks = request.hydra.callbacks(request.draft, whole.hydra)
    callbacks.on_run_start(config=whole, config_name=command.library.primary)
    with hydra_errors("hydra"):
        context = HydraContext(Loader(command), callbacks)
        outcome = hydra_utils.run_job(task_function, whole, "hydra.run.dir", None, context)
    callbacks.on_run_end(config=whole, config_name=command.library.primary, job_return=outcome)
    if not ended:
        raise outcome._return_value  # its public twin would print the overrides too
    return ended[0]


def _resumed_folder(request: Request) -> Path | None:
    """Return the folder of a resumed run, which goes on there so that its work stays in one place."""
    folder = request.checkpoint_folder
    in_place = request.draft.get("resume") is not None and folder and folder.is_dir() and os.access(folder, os.W_OK)
    return folder if in_place else None


def record_refusal(folder: Path, message: str) -> None:
    """Write a failed result.json, since a script that named the output folder looks for one after a bad config."""
    with suppress(InputError, RunError):
        if not results.holds_work(folder):
            with claimed(results.make_folder(folder, OUTPUTS)):
                results.write_result(folder, Result("failed", error=message))
