"""Hands jobs to Hydra's launcher, whichever it is, and deals with a stop, and with a process that dies."""

import copy
import os
import signal
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from ops.base.errors import InputError
from runner.base.console import note, say
from runner.base.process.cores import usable_cores
from runner.base.process.interrupts import handling
from runner.config.hydra_state import hydra_errors, import_from_project
from runner.jobs.pruning import Cutoffs
from runner.store import claims
from runner.sweeps import cluster
from runner.sweeps.plan import SweepJob
from runner.sweeps.worker import Worker


def instantiate_plugin(
    kind: type[Sweeper] | type[Launcher], master: DictConfig, context: HydraContext, task_function: Any
) -> Any:
    """Make the sweeper or the launcher that a config names: an installed one, or the user's own."""
    name = kind.__name__.lower()
    plugins = Plugins.instance()
    import_from_project()
    with hydra_errors(f"hydra.{name}"):
        target = str(OmegaConf.select(master.hydra, f"{name}._target_"))
        if target in plugins.class_name_to_class and plugins.is_in_toplevel_plugins_module(target):
            make = plugins.instantiate_sweeper if kind is Sweeper else plugins.instantiate_launcher
            return make(hydra_context=context, task_function=task_function, config=master)
        if not isinstance(plugin := instantiate(master.hydra[name]), kind):
            raise InputError(f"hydra.{name}._target_ must name a subclass of Hydra's {kind.__name__}, unlike {target}.")
        plugin.setup(hydra_context=context, task_function=task_function, config=master)  # type: ignore[attr-defined]
        return plugin


class JobLauncher:
    def __init__(self, master: DictConfig, callbacks: Any, worker: Worker, uri: str | None) -> None:
        self._master = master
        self._callbacks = callbacks
        self._worker = worker
        self._uri = uri
        self._settings: dict[str, Any] = dict(master.hydra.launcher)
        self._kind = str(self._settings.get("_target_")).rpartition(".")[2]
        if "submitit_folder" in self._settings:
            self._worker = replace(worker, command=cluster.without_secrets(worker.command, uri))
            self._worker.threads = self._settings.get("cpus_per_task") if self._kind == "LocalLauncher" else None

    def launch(self, jobs: list[SweepJob], cutoffs: Cutoffs | None) -> int:
        """Run the jobs, pruning them by any `cutoffs`. Return how many were refused as bad input."""
        self._worker.cutoffs = cutoffs
        workers = self._workers(len(jobs))
        if workers > 1:
            say(f"Running {len(jobs)} jobs, {workers} at a time. Each prints to the {claims.LOG} in its folder.")
        with handling(self._stop, signal.SIGINT, signal.SIGTERM):
            returns = self._launch(jobs, workers)
        if self._worker.stop_file.exists():
            raise KeyboardInterrupt
        return sum(isinstance(outcome._return_value, InputError) for outcome in returns)

    def _workers(self, jobs: int) -> int:
        """Return how many jobs share a machine's cores. Under Slurm, a job counts the cores that it is given."""
        asked = jobs if self._kind == "LocalLauncher" else self._settings.get("n_jobs") or 1
        return max(1, min(jobs, asked if asked > 0 else usable_cores() + 1 + asked))

    def _stop(self, number: int, frame: object) -> None:
        if self._worker.stop_file.exists() and number == signal.SIGINT:
            raise KeyboardInterrupt
        self._worker.stop_file.touch()
        os.write(2, b"\nStopping once the jobs have saved. Ctrl-C again stops at once.\n")

    def _launch(self, jobs: list[SweepJob], workers: int, alone: bool = False) -> list[JobReturn]:
        for job in jobs:
            claims.forget_start(job.folder)
        master = copy.deepcopy(self._master)
        worker = replace(self._worker, sharing=workers)
        if self._kind == "JoblibLauncher":
            master.hydra.launcher.n_jobs = workers  # it would start a process for each, however few the jobs
        launcher = instantiate_plugin(Launcher, master, HydraContext(worker, self._callbacks), worker)
        overrides = [worker.words_for(job) for job in jobs]
        try:
            if "submitit_folder" not in self._settings:
                return list(launcher.launch(overrides, jobs[0].number))
            with cluster.submitting(jobs, worker.stop_file, self._uri):
                return list(launcher.launch(overrides, jobs[0].number))
        except cluster.EndedEarly:
            return []
        except Exception as error:
            if worker.stop_file.exists():
                return []
            if not isinstance(error, BrokenExecutor) and not any(claims.has_started(job.folder) for job in jobs):
                raise InputError(f"the launcher failed: {error} Check the hydra.launcher settings.") from error
        return self._recover([job for job in jobs if not _has_ended(job)], workers, alone)

    def _recover(self, jobs: list[SweepJob], workers: int, alone: bool) -> list[JobReturn]:
        """Resume each job that was running in a pool of its own, after a worker's death has broken the pool."""
        suspects = [job for job in jobs if claims.has_started(job.folder)]
        if alone or not suspects:
            for job in jobs:
                job.fail(f"its process died, perhaps for lack of memory. See {job.folder / claims.LOG}.")
            return []
        note("A worker died. The jobs that were running go on one at a time.")
        returns = [outcome for job in suspects for outcome in self._launch([job], workers, alone=True)]
        rest = [job for job in jobs if job not in suspects]
        return returns + (self._launch(rest, workers) if rest else [])


def _has_ended(job: SweepJob) -> bool:
    return (result := job.result()) is not None and result.status != "interrupted"
