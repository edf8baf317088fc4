"""Decides what a command line asks for: one job, a sweep, or a look at the config.

If `mpiexec` or `srun` started the command on several processes, rank 0 prints for them all.
"""

import os
import signal
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

from ops.base.errors import InputError
from ops.base.ranks import ALONE, Ranks
from runner.base.console import warn
from runner.base.process.interrupts import Stopped, handling
from runner.base.process.mpi import EndedByRankZero, MpiRanks, launched_ranks
from runner.base.secrets import scrub
from runner.cli.flags import Flags, parse_flags
from runner.config.arguments import Argument
from runner.config.command import CommandLine, open_command
from runner.config.hydra_settings import HydraSettings
from runner.jobs.errors import FAILURE, SUCCESS, describe, is_bug, report
from runner.jobs.launch import launch, record_refusal
from runner.sweeps.plan import find_sweep, words_to_resume
from runner.tasks import TASKS

RUN_DIR = "hydra.run.dir="
FOR_SWEEPS = ("hydra.sweep.", "hydra.sweeper", "hydra.launcher", "hydra/sweeper", "hydra/launcher")


def run_command(words: list[str]) -> int:
    """Run a command line, on every rank if MPI started it, and return the exit status."""
    if (count := launched_ranks()) == 1:
        return _reporting(words, lambda: _dispatch(words, ALONE))
    try:
        ranks = MpiRanks(count)
    except InputError as error:
        return report(error)
    return run_on_all_ranks(ranks, lambda: _dispatch(words, ranks), partial(_reporting, words))


def _reporting(words: list[str], run: Callable[[], int]) -> int:
    """Call `run`, and turn its error into a message and an exit status."""
    try:
        return run()
    except Exception as error:
        named = [word for word in words if word.startswith(RUN_DIR) and "${" not in word]
        if isinstance(error, InputError) and named and (folder := Argument.parse(named[-1]).value()):
            record_refusal(Path(folder), describe(error))
        return report(error)


def _dispatch(words: list[str], ranks: Ranks) -> int:
    flags = parse_flags(words)
    if flags.given.keys() & {"--cfg", "--info", "--shell-completion"}:
        return _show(flags)
    multirun = "--multirun" in flags.given or "hydra.mode=multirun" in map(str.lower, flags.words)
    resumed = find_sweep(flags.words, multirun)
    with open_command(words_to_resume(resumed, flags.words) if resumed else flags.words, TASKS) as command:
        if multirun or resumed or HydraSettings(command.without_axes()).implies_sweep:
            if ranks.count > 1:
                raise InputError("ranks share one run, and this is a sweep. Start it without mpiexec or srun.")
            from runner.sweeps.sweep import run_sweep

            _warn_of(command, ("hydra.run.",), "is for a single run. A sweep's folder is hydra.sweep.dir.")
            return run_sweep(command, resumed)
        _warn_of(command, FOR_SWEEPS, "is for a sweep, and has no effect without -m.")
        return SUCCESS if launch(command, ranks=ranks)[1].status == "finished" else FAILURE


def _show(flags: Flags) -> int:
    from runner.cli import show

    given = flags.given
    is_completion = "--shell-completion" in flags.given
    with open_command([word for word in flags.words if not is_completion or word[0] == "-"], TASKS) as command:
        command = command.without_axes() if "--multirun" in given else command
        if is_completion:
            show.complete(command, [word for word in flags.words if word[0] != "-"])
        elif "--cfg" in given:
            show.show_config(command, given["--cfg"], given.get("--package"), "--resolve" in given)
        else:
            show.show_info(command, given["--info"])
    return SUCCESS


def _warn_of(command: CommandLine, starts: tuple[str, ...], problem: str) -> None:
    """Hydra accepts these in either mode, and scripts count on that."""
    if idle := [argument.key for argument in command.arguments if argument.key.startswith(starts)]:
        warn(f"{idle[0]} {problem}")


def run_on_all_ranks(ranks: MpiRanks, run: Callable[[], int], reporting: Callable[[Callable[[], int]], int]) -> int:
    """Run a command on every rank, and return one exit status for all.

    `reporting` turns the errors of `run` into a message and an exit status.
    """
    status = FAILURE
    try:
        status = reporting(run) if ranks.leads else _silently(ranks, run)
    finally:
        with handling(lambda *_: None, signal.SIGINT, signal.SIGTERM):
            status = ranks.end(status)
    return status


def _silently(ranks: MpiRanks, run: Callable[[], int]) -> int:
    try:
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            return run()
    except (Stopped, EndedByRankZero):  # rank 0 knows
        pass
    except KeyboardInterrupt:
        ranks.tell_failure("it was interrupted.", bad_input=False)
    except SystemExit:
        ranks.tell_failure("a plug-in made it exit.", bad_input=False)
    except Exception as error:
        trace = f"\n{scrub(traceback.format_exc()).rstrip()}" if is_bug(error) else ""
        ranks.tell_failure(describe(error) + trace, isinstance(error, InputError))
    return FAILURE
