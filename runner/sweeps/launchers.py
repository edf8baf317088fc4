"""Runs jobs in sequence, on joblib's workers, or through submitit.

Hydra's launcher plug-ins supply the settings, but not the loop. Theirs stop waiting at the first job that dies, kill
workers before they save, and store the command line with its passwords.
"""

import functools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.console import note, say
from runner.base.cores import default_threads, usable_cores
from runner.base.interrupts import handling
from runner.base.secrets import scrub
from runner.sweeps.worker import LOG, STARTED, ClusterJob, Ticket, run_in_worker, run_ticket

Done = Callable[[Ticket, int | None], None]  # hears of each job as it ends, with its exit status
# submitit's names for the settings that all its executors share. It prefixes the rest with the executor's name.
_COMMON = {"name", "nodes", "tasks_per_node", "gpus_per_node", "cpus_per_task", "mem_gb"}
_COMMON |= {"timeout_min", "stderr_to_stdout"}


class Launcher:
    def __init__(self, settings: dict[str, Any], stop_file: Path) -> None:
        self.kind = str(settings.get("_target_")).rpartition(".")[2].removesuffix("Launcher").lower()
        if self.kind not in ("basic", "joblib", "local", "slurm"):
            raise InputError("hydra/launcher must be basic, joblib, submitit_local or submitit_slurm.")
        if settings.get("n_jobs") == 0:
            raise InputError("hydra.launcher.n_jobs can't be 0. Give the number of workers, or -1 for one a core.")
        self.settings = {key: value for key, value in settings.items() if key != "_target_"}
        self.stop_file = stop_file

    def launch(self, tickets: list[Ticket], done: Done) -> None:
        workers = self._workers(len(tickets))
        if self.kind != "slurm":  # there, a job counts the cores that it is given
            threads = self.settings.get("cpus_per_task") or default_threads(workers)
            for ticket in tickets:
                ticket.request.draft.values.setdefault("threads", threads)
        if self.kind in ("local", "slurm"):
            with self._stoppable():
                self._submit(tickets, done)
        elif self.kind == "joblib" and workers > 1:
            say(f"Running {len(tickets)} jobs, {workers} at a time. Each prints to the {LOG} in its folder.")
            with self._stoppable():
                self._in_parallel(tickets, workers, done)
        else:
            self._in_sequence(tickets, done)
        if self.stop_file.exists():
            raise KeyboardInterrupt

    def _workers(self, jobs: int) -> int:
        wanted = {"basic": 1, "joblib": self.settings.get("n_jobs", -1)}.get(self.kind, jobs)
        return max(1, min(jobs, wanted if wanted > 0 else usable_cores() + 1 + wanted))

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        def stop(number: int, frame: object) -> None:
            if self.stop_file.exists() and number == signal.SIGINT:
                raise KeyboardInterrupt
            self.stop_file.touch()
            os.write(2, b"\nStopping once the jobs have saved. Ctrl-C again stops at once.\n")

        with handling(stop, signal.SIGINT, signal.SIGTERM):
            yield

    def _in_sequence(self, tickets: list[Ticket], done: Done) -> None:
        for ticket in tickets:
            say(f"\nStarting {ticket.name}")
            done(ticket, run_ticket(ticket))
            if (result := ticket.result()) and result.status == "interrupted":
                raise KeyboardInterrupt

    def _in_parallel(self, tickets: list[Ticket], workers: int, done: Done, alone: bool = False) -> None:
        from joblib import Parallel, delayed
        from joblib.externals.loky import BrokenProcessPool

        waiting = dict(enumerate(tickets))
        for ticket in tickets:
            (ticket.folder / STARTED).unlink(missing_ok=True)
        try:
            pool = Parallel(n_jobs=workers, batch_size=1, return_as="generator_unordered")
            for number, status in pool(delayed(_numbered)(*item, os.getpid()) for item in list(waiting.items())):
                done(waiting.pop(number), status)
        except BrokenProcessPool:
            if self.stop_file.exists():
                return
            # One death takes the whole pool with it. Each job that was running gets a pool to itself, and resumes.
            suspects = [ticket for ticket in waiting.values() if (ticket.folder / STARTED).exists()]
            if alone or not suspects:
                for ticket in waiting.values():
                    if not ticket.finished:
                        ticket.fail(f"its process died, perhaps for lack of memory. See {ticket.folder / LOG}.")
                    done(ticket, None)
                return
            note("A worker died. The jobs that were running go on one at a time.")
            for ticket in suspects:
                self._in_parallel([ticket], workers, done, alone=True)
            if rest := [ticket for ticket in waiting.values() if ticket not in suspects]:
                self._in_parallel(rest, workers, done)

    def _submit(self, tickets: list[Ticket], done: Done) -> None:
        import submitit

        settings = dict(self.settings)
        options = {"folder": settings.pop("submitit_folder")}
        if "max_num_timeout" in settings:
            options["slurm_max_num_timeout"] = settings.pop("max_num_timeout")
        try:
            executor = submitit.AutoExecutor(cluster=self.kind, **options)
            executor.update_parameters(**{k if k in _COMMON else f"{self.kind}_{k}": v for k, v in settings.items()})
            with _password_in_environment(tickets):
                jobs = executor.map_array(ClusterJob(), tickets)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"can't submit the jobs: {error} Check the hydra.launcher settings.") from None
        say(f"Submitted {len(jobs)} jobs: {', '.join(job.job_id for job in jobs)}.")
        waiting = list(zip(tickets, jobs))
        while waiting:
            time.sleep(1 if self.kind == "slurm" else 0.2)
            for ticket, job in list(waiting):
                if self.kind == "slurm" and self.stop_file.exists() and not (ticket.folder / STARTED).exists():
                    job.cancel(check=False)
                elif not job.done():
                    continue
                waiting.remove((ticket, job))
                result = ticket.result()
                if (result is None or result.status == "interrupted") and not self.stop_file.exists():
                    ticket.fail(f"job {job.job_id} was ended early. See {job.paths.stdout.parent}.")
                done(ticket, None)


def _numbered(number: int, ticket: Ticket, sweep_pid: int) -> tuple[int, int | None]:
    """Left alone, the workers of a killed sweep would train on unseen, and then take the jobs in joblib's queue."""
    _stop_with(sweep_pid)
    status = run_in_worker(ticket)
    if os.getppid() != sweep_pid:
        os._exit(1)
    return number, status


@functools.cache  # once for each worker
def _stop_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)  # a job saves first, and an idle worker just ends

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _password_in_environment(tickets: list[Ticket]) -> Iterator[None]:
    """submitit stores each job in a file, but hands on the environment without storing it."""
    before = os.environ.get("MLFLOW_TRACKING_URI")
    for ticket in tickets:
        draft = ticket.request.draft
        if (uri := draft.get("tracking.uri")) != scrub(uri):
            os.environ["MLFLOW_TRACKING_URI"] = uri
            draft.remove("tracking.uri")
        draft.values = scrub(draft.values)
    try:
        yield
    finally:
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        if before is not None:
            os.environ["MLFLOW_TRACKING_URI"] = before
