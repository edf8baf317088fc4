"""Decides what a command line asks for: one job, a sweep, or a look at the config."""

from pathlib import Path

from ops.base.errors import InputError
from runner.base.console import warn
from runner.cli.flags import Flags, parse_flags
from runner.config.arguments import Argument
from runner.config.command import Command, open_command
from runner.config.hydra_settings import HydraSettings
from runner.jobs.execute import FAILURE, SUCCESS, describe, report
from runner.jobs.launch import launch, record_refusal
from runner.sweeps.plan import find_sweep, words_to_resume
from runner.tasks import TASKS

RUN_DIR = "hydra.run.dir="
FOR_SWEEPS = ("hydra.sweep.", "hydra.sweeper", "hydra.launcher", "hydra/sweeper", "hydra/launcher")


def run_command(words: list[str]) -> int:
    try:
        flags = parse_flags(words)
        if flags.given.keys() & {"--cfg", "--info", "--shell-completion"}:
            return _show(flags)
        return _run(flags)
    except Exception as error:
        named = [word for word in words if word.startswith(RUN_DIR) and "${" not in word]
        if isinstance(error, InputError) and named and (folder := Argument.parse(named[-1]).value()):
            record_refusal(Path(folder), describe(error))
        return report(error)


def _run(flags: Flags) -> int:
    multirun = "--multirun" in flags.given or "hydra.mode=multirun" in map(str.lower, flags.words)
    resumed = find_sweep(flags.words, multirun)
    with open_command(words_to_resume(resumed, flags.words) if resumed else flags.words, TASKS) as command:
        if multirun or resumed or HydraSettings(command.without_axes()).implies_sweep:
            from runner.sweeps.sweep import run_sweep

            _warn_of(command, ("hydra.run.",), "is for a single run. A sweep's folder is hydra.sweep.dir.")
            return run_sweep(command, resumed)
        _warn_of(command, FOR_SWEEPS, "is for a sweep, and has no effect without -m.")
        return SUCCESS if launch(command)[1].status == "finished" else FAILURE


def _show(flags: Flags) -> int:
    from runner.cli import show

    given, is_completion = flags.given, "--shell-completion" in flags.given
    with open_command([word for word in flags.words if not is_completion or word[0] == "-"], TASKS) as command:
        command = command.without_axes() if "--multirun" in given else command
        if is_completion:
            show.complete(command, [word for word in flags.words if word[0] != "-"])
        elif "--cfg" in given:
            show.show_config(command, given["--cfg"], given.get("--package"), "--resolve" in given)
        else:
            show.show_info(command, given["--info"])
    return SUCCESS


def _warn_of(command: Command, starts: tuple[str, ...], problem: str) -> None:
    """Hydra accepts these in either mode, and scripts count on that."""
    if idle := [argument.key for argument in command.arguments if argument.key.startswith(starts)]:
        warn(f"{idle[0]} {problem}")
