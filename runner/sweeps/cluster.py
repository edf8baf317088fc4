"""What Hydra's submitit launcher leaves undone: keeping passwords out of its files, and seeing every job to its end."""

import copy
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override

from runner.base.console import say
from runner.base.secrets import scrub
from runner.config.command import CommandLine
from runner.store import claims
from runner.sweeps.plan import SweepJob

URI = "tracking.uri"


class EndedEarly(Exception):
    """Some jobs were cancelled or killed. They are marked as failed, and the others have ended."""


def without_secrets(command: CommandLine, uri: str | None) -> CommandLine:
    """Remove secrets from a command, as submitit stores it in a file. A password goes through the environment."""
    command = command.with_arguments(a.with_text(scrub(a.text)) if a.text else a for a in command.arguments)
    command = copy.deepcopy(command).with_words([f"{URI}=null"] if uri != scrub(uri) else [])
    for file in filter(None, command.library.files.values()):
        file.values = scrub(file.values)
    return command


@contextmanager
def submitting(planned: list[SweepJob], stop_file: Path, uri: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        jobs = stack.enter_context(_submitted_jobs())
        stack.enter_context(env_override({"MLFLOW_TRACKING_URI": uri} if uri and uri != scrub(uri) else {}))
        stack.enter_context(_cancelling_on_stop(jobs, planned, stop_file))
        try:
            yield
        except Exception:
            if not jobs:
                raise
            for sweep_job, job in zip(planned, jobs):  # the launcher gives up at the first job that has no result
                job.wait()
                result = sweep_job.result()
                if (result is None or result.status == "interrupted") and not stop_file.exists():
                    sweep_job.fail(f"job {job.job_id} was ended early. See {job.paths.stdout.parent}.")
            raise EndedEarly from None


@contextmanager
def _submitted_jobs() -> Iterator[list[Any]]:
    """Collect submitit's jobs as the launcher submits them, since it doesn't return them."""
    from submitit import AutoExecutor

    jobs: list[Any] = []

    def map_array(executor: Any, *arguments: Any) -> list[Any]:
        jobs.extend(super(AutoExecutor, executor).map_array(*arguments))
        say(f"Submitted {len(jobs)} jobs: {', '.join(job.job_id for job in jobs)}.")
        return jobs

    AutoExecutor.map_array = map_array  # type: ignore[method-assign, assignment]
    try:
        yield jobs
    finally:
        del AutoExecutor.map_array


@contextmanager
def _cancelling_on_stop(jobs: list[Any], planned: list[SweepJob], stop_file: Path) -> Iterator[None]:
    """Cancel the queued jobs once the stop file exists. Those that are running see the file, and save."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(1):
            if jobs and stop_file.exists():
                for sweep_job, job in zip(planned, jobs):
                    if not claims.has_started(sweep_job.folder) and not job.done():
                        job.cancel(check=False)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
