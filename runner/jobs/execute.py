"""Runs one job: its task, then its result file and exit status, however the task ends."""

import os
import traceback
from dataclasses import replace
from pathlib import Path

from ops.base.errors import InputError, RunError
from runner.base.console import note
from runner.base.plugins import load_plugins
from runner.base.secrets import scrub
from runner.config.compose import Request
from runner.config.draft import Draft
from runner.config.task import Tasks
from runner.jobs.job import Job
from runner.store import results
from runner.store.results import Result

SUCCESS, FAILURE, BAD_INPUT = 0, 1, 2


def make_job(request: Request, folder: Path, tasks: Tasks) -> Job:
    config = request.config(tasks)
    return Job(tasks[config.task], config, folder, ["run", *request.words], request.checkpoint_folder)


def execute(job: Job, draft: Draft, config_subfolder: str | None) -> tuple[int, Result]:
    earlier = results.read_result(job.folder)
    result, status = Result(), FAILURE
    try:
        if earlier:  # were this run killed, the old file would claim that it finished
            results.write_result(job.folder, replace(earlier, status="interrupted"))
        load_plugins(job.config.plugins)
        if config_subfolder and not (earlier and job.config.resume):
            results.write_config(job.folder / config_subfolder, job.config.to_mapping(), job.command[1:])
        job.task.run(job, result)
        status = SUCCESS if result.status == "finished" else FAILURE
    except KeyboardInterrupt:
        if result.status != "interrupted":
            note("Interrupted.")
        result.status = "interrupted"
    except Exception as error:
        status, result.error = report(error, draft)
        result.status = "failed"
    # A refused attempt to resume has changed nothing, so the run's own result stands.
    refused = status == BAD_INPUT and job.config.resume is not None and earlier is not None
    try:
        results.write_result(job.folder, earlier if refused and earlier else result)
    except RunError as error:
        if result.status != "failed":
            status, result.error = report(error)
            result.status = "failed"
    return status, result


def report(error: Exception, draft: Draft | None = None) -> tuple[int, str]:
    """Tells the user, and returns the exit status and the message. Only a bug gets a traceback."""
    status = FAILURE
    if isinstance(error, InputError):
        status, message = BAD_INPUT, (draft or Draft()).explain(error)
    elif isinstance(error, RunError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "out of memory. Try a smaller batching.size, or a smaller model."
    elif isinstance(error, BrokenPipeError):  # as in `run ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return status, "the output was closed."
    elif isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    else:
        note(scrub("".join(traceback.format_exception(error))))
        message = f"unexpected {type(error).__name__}, a fault in Treadle or in a plug-in: {error}"
    note(f"Error: {scrub(message)}")
    return status, scrub(message)
