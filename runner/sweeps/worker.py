"""One job of a sweep, in whichever process runs it: skipped if finished, resumed if begun, and stoppable."""

import copy
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from ops.base.errors import InputError, RunError
from runner.base.console import say
from runner.base.paths import within
from runner.base.process.cores import default_threads
from runner.base.process.interrupts import handling, interrupt
from runner.config.compose import compose
from runner.config.composed import ComposedConfig
from runner.config.interpolation import escaped
from runner.config.loader import Loader, job_config
from runner.config.raw import RawConfig
from runner.config.stored import stored_config
from runner.jobs.errors import describe, report
from runner.jobs.launch import execute, make_job
from runner.jobs.pruning import Cutoffs, Pruner
from runner.store import claims
from runner.store.checkpoint import is_run
from runner.sweeps import signals
from runner.sweeps.axes import label, swept
from runner.sweeps.inputs import input_digests, record_inputs
from runner.sweeps.plan import SweepJob

NUMBER = "hydra.job.num="
SUBDIR = "hydra.sweep.subdir="


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


@dataclass
class Worker(Loader):
    """What Hydra's launcher takes to each job: it loads the job's config, and it is the task function."""

    folder: Path  # the sweep's
    sweep: str
    sharing: int = 1  # how many jobs share the cores
    threads: int | None = None
    cutoffs: Cutoffs | None = None  # by which the jobs are pruned
    home: tuple[str, int] = field(default_factory=_this_process)

    @property
    def stop_file(self) -> Path:
        return self.folder / ".stop"  # a file, since it must reach jobs on other machines

    def words_for(self, sweep_job: SweepJob) -> list[str]:
        place = [f"{NUMBER}{sweep_job.number}", f"{SUBDIR}{os.path.relpath(sweep_job.folder, self.folder)}"]
        return [argument.word for argument in sweep_job.differences] + place

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        if self.home != _this_process():
            os.chdir(self.command.project.folder)
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # if an idle worker dies, joblib kills the rest as they save
        if self.stop_file.exists():
            claims.wait_for_jobs(self.folder)  # an error here makes joblib kill them too
            raise RunError("the sweep was stopped.")
        with within(self.command.project):
            sweep_job, composed = self._open(sweep_overrides)
            config = job_config(composed, sweep_job.folder, num=sweep_job.number, id=str(sweep_job.number))
        config.hydra.mode = RunMode.MULTIRUN
        config.hydra.sweep.dir = escaped(str(self.folder))
        config.hydra.sweep.subdir = escaped(os.path.relpath(sweep_job.folder, self.folder))
        with open_dict(config.hydra.runtime):  # a launcher may send the config on to another process
            config.hydra.runtime.sweep_overrides = escaped(list(sweep_overrides))
        return config

    def __call__(self, config: DictConfig) -> float | None:
        section: Any = copy.deepcopy(HydraConfig.get())
        OmegaConf.set_readonly(section, False)
        with within(self.command.project):
            sweep_job, composed = self._open(list(section.runtime.sweep_overrides))
            section.job.num = sweep_job.number  # the launcher counts only the jobs that were still to do
            error = None
            with self._surroundings(sweep_job), claims.claimed_in_turn(sweep_job.folder):
                if not sweep_job.is_done(pruning=self.cutoffs is not None):
                    error = self._run(sweep_job, composed, section)
        announce(sweep_job)
        result = sweep_job.result()
        if error or not result or result.status not in ("finished", "pruned"):
            raise error or RunError("the job didn't finish.")
        return result.objective

    def _open(self, words: list[str]) -> tuple[SweepJob, ComposedConfig]:
        place = {
            start: word.removeprefix(start) for word in words for start in (NUMBER, SUBDIR) if word.startswith(start)
        }
        own = [word for word in words if not word.startswith((NUMBER, SUBDIR))]
        differences = self.command.with_arguments([]).with_words(own).arguments
        command = self.command.with_values(differences)
        return SweepJob(differences, int(place[NUMBER]), self.folder / place[SUBDIR]), compose(command)

    def _run(self, sweep_job: SweepJob, composed: ComposedConfig, section: DictConfig) -> Exception | None:
        """Returns its error, in a form that can be pickled."""
        try:
            raw = composed.resolved(sweep_job.folder, section)
            raw.values.setdefault("threads", self.threads or default_threads(self.sharing))
            config = composed.config(raw)
            record_inputs(sweep_job.folder, input_digests(config, composed.checkpoint_folder))
            if is_run(sweep_job.folder) and self.command.tasks[config.task].trains:
                composed, raw = (
                    replace(composed, checkpoint_folder=sweep_job.folder),
                    _resuming(sweep_job.folder, raw),
                )
            job = make_job(composed, raw, sweep_job.folder)
            name, group = (label(sweep_job.differences, repeats) or job.config.name for repeats in (True, False))
            job = replace(job, sweep=self.sweep, run_name=name, group=group, swept=swept(sweep_job.differences))
            if self.cutoffs:
                job = replace(job, callbacks=[Pruner(self.cutoffs, job.folder)])
            if execute(job, composed, raw, section).status == "failed":
                sweep_job.fail("a check failed.")
        except Exception as error:
            report(error)
            sweep_job.fail(describe(error))
            return (InputError if isinstance(error, InputError) else RunError)(describe(error))
        return None

    @contextmanager
    def _surroundings(self, sweep_job: SweepJob) -> Iterator[None]:
        def is_unfinished() -> bool:
            result = sweep_job.result()
            return (result is None or result.status == "interrupted") and not self.stop_file.exists()

        with ExitStack() as stack:
            if is_home := self.home == _this_process():
                say(f"\nStarting {label(sweep_job.differences) or 'the job'}")
            else:  # it shares the terminal with others, and so prints to a file
                stack.enter_context(signals.ending_with_parent())
                stack.enter_context(signals.saving_before_requeue(is_unfinished))
                log = stack.enter_context(claims.open_log(sweep_job.folder))
                stack.enter_context(redirect_stdout(log))
                stack.enter_context(redirect_stderr(log))
            with suppress(KeyboardInterrupt), handling(interrupt, signal.SIGINT, signal.SIGTERM), ExitStack() as inner:
                if not is_home:
                    inner.enter_context(signals.watching(self.stop_file))
                yield
            if is_home and is_unfinished():
                self.stop_file.touch()


def announce(sweep_job: SweepJob) -> None:
    if result := sweep_job.result():
        has_score = result.status == "finished" and result.objective is not None
        detail = result.error or (f"{result.objective_name} {result.objective:.4f}" if has_score else "")
        print(
            f"{result.status.capitalize()}: {label(sweep_job.differences) or 'the job'}  {detail}".rstrip(), flush=True
        )


def _resuming(folder: Path, given: RawConfig) -> RawConfig:
    """Return the config that the job began with, since the files that it came from may have changed."""
    raw = stored_config(folder, resuming=True)
    raw.values |= {key: given.values[key] for key in ("plugins", "data_root") if key in given.values}
    raw.values |= {"resume": str(folder), "tracking": given.get("tracking")}
    raw.origins |= given.origins
    return raw
