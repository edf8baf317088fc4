"""Takes a command line to a finished job: compose its config, lock its folder, run its task and write its result."""

import os
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core import utils as hydra_utils
from hydra.core.hydra_config import HydraConfig
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from ops.base.errors import InputError, RunError
from ops.base.ranks import ALONE, Ranks
from runner.base.console import note
from runner.base.paths import project, shown
from runner.base.secrets import scrub
from runner.config.command import CommandLine, open_command
from runner.config.compose import compose
from runner.config.composed import ComposedConfig
from runner.config.hydra_state import hydra_errors, plugged_in
from runner.config.interpolation import escaped
from runner.config.loader import Loader, job_config
from runner.config.raw import RawConfig, leaves
from runner.config.task import Tasks
from runner.jobs.agreement import divide_cores, require_same_program
from runner.jobs.errors import describe
from runner.jobs.job import Given, Job
from runner.jobs.outputs import check_output
from runner.jobs.published import with_published_task
from runner.store import results
from runner.store.checkpoint import is_run
from runner.store.claims import Backup, claimed
from runner.store.results import Result
from runner.tracking.config import SQLITE

OUTPUTS = "outputs"
INPUT_FILES = ("data.train", "data.valid", "data.test", "input", "prompt_file", "isolation_file")
NODE_FILES = ("checkpoint", "pretrained")


def run_job(words: list[str], tasks: Tasks, given: Given | None = None) -> tuple[Job, Result]:
    """Run a job for a Python caller. It raises what the job raises, and leaves none of Hydra's state behind."""
    with open_command(words, tasks) as command:
        return launch(command, given)


def launch(command: CommandLine, given: Given | None = None, ranks: Ranks = ALONE) -> tuple[Job, Result]:
    """Run the one job that a command line describes. `given` has rows that take the place of data files."""
    composed = compose(command)
    if ranks.count > 1:
        divide_cores(composed.raw, ranks)
    chosen = composed.hydra.folder("run.dir", composed.raw) or _resumed_folder(composed)
    config = composed.config(composed.resolved(chosen or Path(OUTPUTS)))  # bad config leaves no empty folder behind
    composed.refuse_unread(config)
    if ranks.count > 1:
        if not command.tasks[config.task].trains:
            raise InputError(f"only training is shared among ranks. Run task={config.task} without mpiexec or srun.")
        require_same_program(ranks, config)  # and `last` means the same to all, since no run has started yet
    parts: dict[str, Any] = {"given": given or {}, "ranks": ranks}
    if not ranks.leads:
        return _follow(replace(make_job(composed, composed.resolved(Path(OUTPUTS)), Path(os.devnull)), **parts))
    backup = Backup()
    if chosen and is_run(chosen) and not command.tasks[config.task].trains:
        chosen /= config.task
        note(f"{shown(chosen.parent)} holds a training run, so this task's folder is {shown(chosen)}.")
        backup.add(chosen)
    folder = results.make_folder(chosen, OUTPUTS)
    try:
        with claimed(folder):
            is_plain = not composed.hydra.is_needed(composed.raw)
            return _run(composed, folder, None, parts) if is_plain else _run_in_hydra(composed, folder, parts)
    except InputError:
        backup.restore()
        raise


def make_job(composed: ComposedConfig, raw: RawConfig, folder: Path) -> Job:
    """Return the job that a config describes, given its resolved values."""
    if Path.cwd() != project().folder:
        _anchor_inputs(composed, raw)
    config = composed.config(raw)
    try:
        config = with_published_task(config)
    except InputError as error:
        raise raw.explain(error) from None
    return Job(composed.hydra.command.tasks, config, folder, ["run", *composed.words], composed.checkpoint_folder)


def execute(job: Job, composed: ComposedConfig, raw: RawConfig, section: DictConfig | None) -> Result:
    """Run the job's task and write its result. The caller holds the folder's lock.

    An error is recorded and raised. An interruption is only recorded.
    """
    subfolder = composed.hydra.output_subdir(composed.raw)
    earlier = results.read_result(job.folder)
    result = Result()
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
        error = raw.explain(raised) if isinstance(raised, InputError) else raised
        if backup and isinstance(error, InputError) and not result.steps:
            backup.restore()  # it was refused, so the folder's own result stands
        else:
            with suppress(RunError):
                results.write_result(job.folder, replace(result, status="failed", error=describe(error)))
        raise error from error.__cause__
    results.write_result(job.folder, result)
    return result


def _follow(job: Job) -> tuple[Job, Result]:
    with plugged_in(job.config.plugins):
        job.tasks[job.config.task].run(job, result := Result())
    return job, result


def _run(
    composed: ComposedConfig, folder: Path, section: DictConfig | None, parts: dict[str, Any]
) -> tuple[Job, Result]:
    """Make the job and execute it. `parts` are the fields of the job that no config gives."""
    raw = composed.resolved(folder, section)
    job = replace(make_job(composed, raw, folder), **parts)
    return job, execute(job, composed, raw, section)


def _run_in_hydra(composed: ComposedConfig, folder: Path, parts: dict[str, Any]) -> tuple[Job, Result]:
    command = composed.hydra.command
    ended = []

    def task_function(_: DictConfig) -> float | None:
        ended.append(_run(composed, folder, HydraConfig.get(), parts))  # type: ignore[arg-type]
        if (result := ended[0][1]).status != "finished":
            raise RunError(f"the job was {result.status}.")  # so that callbacks don't take it for complete
        return result.objective

    hydra_utils.setup_globals()
    whole = job_config(composed, folder)
    whole.hydra.mode = RunMode.RUN
    whole.hydra.run.dir = escaped(str(folder))
    callbacks = composed.hydra.callbacks(composed.raw, whole.hydra)
    callbacks.on_run_start(config=whole, config_name=command.library.primary)
    with hydra_errors("hydra"):
        context = HydraContext(Loader(command), callbacks)
        outcome = hydra_utils.run_job(task_function, whole, "hydra.run.dir", None, context)
    callbacks.on_run_end(config=whole, config_name=command.library.primary, job_return=outcome)
    if not ended:
        raise outcome._return_value  # its public twin would print the overrides too
    return ended[0]


def _resumed_folder(composed: ComposedConfig) -> Path | None:
    """Return the folder of a resumed run, which goes on there so that its work stays in one place."""
    folder = composed.checkpoint_folder
    in_place = composed.raw.get("resume") is not None and folder and folder.is_dir() and os.access(folder, os.W_OK)
    return folder if in_place else None


def record_refusal(folder: Path, message: str) -> None:
    """Write a failed result.json, since a script that named the output folder looks for one after a bad config."""
    with suppress(InputError, RunError):
        if not results.holds_work(folder):
            with claimed(results.make_folder(folder, OUTPUTS)):
                results.write_result(folder, Result("failed", error=message))


def _anchor_inputs(composed: ComposedConfig, raw: RawConfig) -> None:
    """hydra.job.chdir moves what a job writes. What it reads, and the store that it logs to, stay in the project."""

    def anchored(path: Any) -> Any:
        return str(project().folder / path) if isinstance(path, str) and (project().folder / path).exists() else path

    in_nodes = [key for key, _ in leaves(raw.get("model"), "model") if key.rpartition(".")[2] in NODE_FILES]
    for key in (key for key in (*INPUT_FILES, *in_nodes) if raw.get(key)):
        parent, _, name = key.rpartition(".")
        raw.get(parent)[name] = anchored(raw.get(key))
    if isinstance(plugins := raw.get("plugins"), list):
        raw.values["plugins"] = [anchored(plugin) for plugin in plugins]
    with chdir(project().folder):
        address = composed.config(raw).tracking.address
    if address.startswith(SQLITE):
        raw.set("tracking.uri", address, raw.origin("tracking.uri") or "tracking.uri", interpolate=False)


def _plain(section: DictConfig | None) -> Any:
    return None if section is None else scrub({"hydra": OmegaConf.to_container(section, enum_to_str=True)})
