"""Hands jobs to Hydra's launcher, whichever it is, and deals with a stop, and with a process that dies."""

import copy
import os
import signal
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from ops.base.errors import InputError
from runner.base.console import note, say
from runner.base.cores import usable_cores
from runner.base.interrupts import handling
from runner.store import claims
from runner.sweeps import cluster
from runner.sweeps.plan import Ticket
from runner.sweeps.plugins import set_up
from runner.sweeps.worker import Worker


class Launching:
    def __init__(self, master: DictConfig, callbacks: Any, worker: Worker, uri: str | None) -> None:
        self._master, self._callbacks, self._worker, self._uri = master, callbacks, worker, uri
        self._settings: dict[str, Any] = dict(master.hydra.launcher)
        self._kind = str(self._settings.get("_target_")).rpartition(".")[2]
        if "submitit_folder" in self._settings:
            self._worker = replace(worker, command=cluster.without_secrets(worker.command, uri))
            self._worker.threads = self._settings.get("cpus_per_task") if self._kind == "LocalLauncher" else None

    def launch(self, tickets: list[Ticket]) -> int:
        """Returns how many jobs were refused as bad input."""
        workers = self._workers(len(tickets))
        if workers > 1:
            say(f"Running {len(tickets)} jobs, {workers} at a time. Each prints to the {claims.LOG} in its folder.")
        with handling(self._stop, signal.SIGINT, signal.SIGTERM):
            returns = self._launch(tickets, workers)
        if self._worker.stop_file.exists():
            raise KeyboardInterrupt
        return sum(isinstance(outcome._return_value, InputError) for outcome in returns)

    def _workers(self, jobs: int) -> int:
        """How many jobs share a machine's cores. Under Slurm, a job counts those that it is given."""
        wanted = jobs if self._kind == "LocalLauncher" else self._settings.get("n_jobs") or 1
        return max(1, min(jobs, wanted if wanted > 0 else usable_cores() + 1 + wanted))

    def _stop(self, number: int, frame: object) -> None:
        if self._worker.stop_file.exists() and number == signal.SIGINT:
            raise KeyboardInterrupt
        self._worker.stop_file.touch()
        os.write(2, b"\nStopping once the jobs have saved. Ctrl-C again stops at once.\n")

    def _launch(self, tickets: list[Ticket], workers: int, alone: bool = False) -> list[JobReturn]:
        for ticket in tickets:
            claims.forget_start(ticket.folder)
        master, worker = copy.deepcopy(self._master), replace(self._worker, sharing=workers)
        if self._kind == "JoblibLauncher":
            master.hydra.launcher.n_jobs = workers  # it would start a process for each, however few the jobs
        launcher = set_up(Launcher, master, HydraContext(worker, self._callbacks), worker)
        jobs = [worker.words_for(ticket) for ticket in tickets]
        try:
            if "submitit_folder" not in self._settings:
                return list(launcher.launch(jobs, tickets[0].number))
            with cluster.submitting(tickets, worker.stop_file, self._uri):
                return list(launcher.launch(jobs, tickets[0].number))
        except cluster.EndedEarly:
            return []
        except Exception as error:
            if worker.stop_file.exists():
                return []
            if not isinstance(error, BrokenExecutor) and not any(claims.has_started(t.folder) for t in tickets):
                raise InputError(f"the launcher failed: {error} Check the hydra.launcher settings.") from error
        return self._recover([ticket for ticket in tickets if not _has_ended(ticket)], workers, alone)

    def _recover(self, tickets: list[Ticket], workers: int, alone: bool) -> list[JobReturn]:
        """One death takes a whole pool with it. Each job that was running gets a pool to itself, and resumes."""
        suspects = [ticket for ticket in tickets if claims.has_started(ticket.folder)]
        if alone or not suspects:
            for ticket in tickets:
                ticket.fail(f"its process died, perhaps for lack of memory. See {ticket.folder / claims.LOG}.")
            return []
        note("A worker died. The jobs that were running go on one at a time.")
        returns = [outcome for ticket in suspects for outcome in self._launch([ticket], workers, alone=True)]
        rest = [ticket for ticket in tickets if ticket not in suspects]
        return returns + (self._launch(rest, workers) if rest else [])


def _has_ended(ticket: Ticket) -> bool:
    return (result := ticket.result()) is not None and result.status != "interrupted"
