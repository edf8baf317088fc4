"""Decides what a command line asks for: one job, a sweep, or a look at the config."""

import contextlib
import os
from pathlib import Path

from ops.base.errors import InputError, RunError, suggest
from runner.base.paths import list_configs
from runner.base.yaml_files import to_yaml
from runner.config.arguments import Argument, parse_arguments
from runner.config.compose import Request, compose
from runner.config.files import Library
from runner.config.hydra_settings import HydraSettings
from runner.config.schema import every_option
from runner.jobs.execute import SUCCESS, execute, make_job, report
from runner.store import results
from runner.store.results import Result
from runner.sweeps.plan import find_sweep, sweep_parameters
from runner.tasks import TASKS

FLAGS = ("--help", "--multirun", "--cfg", "--version")


def run_command(words: list[str], multirun: bool) -> int:
    arguments: list[Argument] = []
    try:
        words, show = _take_flags(words)
        arguments = parse_arguments(words)
        multirun |= any(a.key == "hydra.mode" and str(a.text).upper() == "MULTIRUN" for a in arguments)
        library = Library()
        settings = HydraSettings(library, arguments) if not multirun else None
        if show:
            fixed = [argument for argument in arguments if not (multirun and argument.sweep())]
            request = compose(library, fixed)
            values = request.config(TASKS).to_mapping()
            print(to_yaml(values | every_option(request.draft.values, TASKS) | values), end="")
            return SUCCESS
        if settings is None or sweep_parameters(settings, arguments) or find_sweep(arguments, multirun):
            from runner.sweeps.sweep import run_sweep

            return run_sweep(library, arguments, multirun)
        request = compose(library, arguments)
        request.config(TASKS)  # bad config leaves no empty folder behind
        chosen = settings.folder("run.dir", request.draft) or _resumed_folder(request)
        job = make_job(request, results.make_folder(chosen, "outputs"), TASKS)
        return execute(job, request.draft, settings.output_subdir)[0]
    except Exception as error:
        status, message = report(error)
        _record_refusal(arguments, message)
        return status


def _take_flags(words: list[str]) -> tuple[list[str], bool]:
    """The other words, and whether --cfg was given."""
    rest, show = [], False
    for word in words:
        if word in ("-c", "--cfg", "--cfg=job") or (show and word in ("job", "--resolve")):
            show = True
        elif word.startswith("-"):
            hint = f" Write it as {word.lstrip('-')}, with no dashes." if "=" in word else suggest(word, FLAGS)
            raise InputError(f"there is no flag {word}.{hint}")
        elif "=" not in word and (word in TASKS or word in list_configs("experiment")):
            raise InputError(f"write {'task' if word in TASKS else '+experiment'}={word}.")
        else:
            rest.append(word)
    return rest, show


def _resumed_folder(request: Request) -> Path | None:
    """A run goes on where it was, so that its work stays in one place."""
    folder = request.checkpoint_folder
    in_place = request.draft.get("resume") is not None and folder and folder.is_dir() and os.access(folder, os.W_OK)
    return folder if in_place else None


def _record_refusal(arguments: list[Argument], message: str) -> None:
    """A script that named the output folder looks for result.json there, even after a bad config."""
    texts = {argument.key: argument.value() for argument in arguments if argument.key == "hydra.run.dir"}
    if (folder := texts.get("hydra.run.dir")) and "${" not in folder and not results.read_result(Path(folder)):
        with contextlib.suppress(RunError):
            results.write_result(Path(folder), Result("failed", error=message))
