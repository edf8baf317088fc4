"""Runs one job: its task, then its result file, however the task ends."""

import os
import traceback
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ops.base.errors import InputError, RunError
from runner.base.console import note
from runner.base.paths import project
from runner.base.secrets import scrub
from runner.config.draft import Draft, leaves
from runner.config.hydra_state import plugged_in
from runner.config.request import Request
from runner.jobs.job import Job
from runner.jobs.outputs import check_output
from runner.jobs.published import with_published_task
from runner.jobs.tracked import cause_of
from runner.store import results
from runner.store.claims import Backup
from runner.store.results import Result
from runner.tracking.config import SQLITE

SUCCESS, FAILURE, BAD_INPUT = 0, 1, 2
INPUT_FILES = ("data.train", "data.valid", "data.test", "input", "prompt_file", "isolation_file")
NODE_FILES = ("checkpoint", "pretrained")


def make_job(request: Request, draft: Draft, folder: Path) -> Job:
    """`draft` is the request's, resolved."""
    if Path.cwd() != project().folder:
        _anchor_inputs(request, draft)
    config = request.config(draft)
    try:
        config = with_published_task(config)
    except InputError as error:
        raise draft.explain(error) from None
    return Job(request.hydra.command.tasks, config, folder, ["run", *request.words], request.checkpoint_folder)


def execute(job: Job, request: Request, draft: Draft, section: DictConfig | None) -> Result:
    """The caller holds the folder's claim. An error is recorded and raised; an interruption is only recorded."""
    subfolder = request.hydra.output_subdir(request.draft)
    earlier, result = results.read_result(job.folder), Result()
    backup = Backup(results.record_paths(job.folder, subfolder)) if results.holds_work(job.folder) else None
    try:
        if earlier:  # were this run killed, the old file would claim that it finished
            results.write_result(job.folder, replace(earlier, status="interrupted"))
        with plugged_in(job.config.plugins):
            if subfolder and not (earlier and job.config.resume):
                results.write_config(job.folder / subfolder, job.config.to_mapping(), job.command[1:], _plain(section))
            check_output(job)
            job.tasks[job.config.task].run(job, result)
    except KeyboardInterrupt:
        if result.status != "interrupted":
            note("Interrupted.")
        result.status = "interrupted"
    except Exception as raised:
        error = draft.explain(raised) if isinstance(raised, InputError) else raised
        if backup and isinstance(error, InputError) and not result.steps:
            backup.restore()  # it was refused, so the folder's own result stands
        else:
            with suppress(RunError):
                results.write_result(job.folder, replace(result, status="failed", error=describe(error)))
        raise error from error.__cause__
    results.write_result(job.folder, result)
    return result


def describe(error: Exception) -> str:
    return scrub(cause_of(Draft().explain(error) if isinstance(error, InputError) else error))


def is_bug(error: Exception) -> bool:
    return not isinstance(error, InputError | RunError | MemoryError | OSError)


def report(error: Exception) -> int:
    """Tells the user, and returns the exit status. Only a bug gets a traceback."""
    if isinstance(error, BrokenPipeError):  # as in `run ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return FAILURE
    if is_bug(error):
        note(scrub("".join(traceback.format_exception(error))))
    note(f"Error: {describe(error)}")
    return BAD_INPUT if isinstance(error, InputError) else FAILURE


def _anchor_inputs(request: Request, draft: Draft) -> None:
    """hydra.job.chdir moves what a job writes. What it reads, and the store that it logs to, stay in the project."""

    def anchored(path: Any) -> Any:
        return str(project().folder / path) if isinstance(path, str) and (project().folder / path).exists() else path

    in_nodes = [key for key, _ in leaves(draft.get("model"), "model") if key.rpartition(".")[2] in NODE_FILES]
    for key in (key for key in (*INPUT_FILES, *in_nodes) if draft.get(key)):
        parent, _, name = key.rpartition(".")
        draft.get(parent)[name] = anchored(draft.get(key))
    if isinstance(plugins := draft.get("plugins"), list):
        draft.values["plugins"] = [anchored(plugin) for plugin in plugins]
    with chdir(project().folder):
        address = request.config(draft).tracking.address
    if address.startswith(SQLITE):
        draft.set("tracking.uri", address, draft.origin("tracking.uri") or "tracking.uri", interpolate=False)


def _plain(section: DictConfig | None) -> Any:
    return None if section is None else scrub({"hydra": OmegaConf.to_container(section, enum_to_str=True)})
