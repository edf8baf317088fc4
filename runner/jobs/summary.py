"""A run's scores and next commands, on the screen."""

from __future__ import annotations

from collections.abc import Mapping

from runner.base.console import say
from runner.base.paths import command_line, shown
from runner.inference.model import Model
from runner.jobs.job import Job
from runner.tracking.pages import number_text


def print_scores(metrics: Mapping[str, float]) -> None:
    """A table with a column for each split."""
    splits = list(dict.fromkeys(key.split("/", 1)[0] for key in metrics))
    names = list(dict.fromkeys(key.split("/", 1)[1] for key in metrics))
    width = max(map(len, names), default=0)
    say(" " * width + "".join(f"{split:>11}" for split in splits))
    for name in names:
        values = (metrics.get(f"{split}/{name}") for split in splits)
        say(name.ljust(width) + "".join(_cell(value) for value in values))


def command_for(job: Job, *arguments: str) -> str:
    """A command that the user can paste. A stored config never loads plug-ins, so it names them again."""
    plugins = [f"plugins=[{','.join(map(str, job.config.plugins))}]"] if job.config.plugins else []
    return command_line(*arguments, *plugins)


def resume_command(job: Job) -> str:
    return command_for(job, f"resume={shown(job.folder)}")


def print_next_commands(job: Job, model: Model, link: str | None, more: str) -> None:
    folder = shown(job.folder)
    use = ("task=sample", "prompt=The ") if model.can_sample else ("task=predict", "input=FILE")
    say(f"\nThe model is in {folder}. Next:")
    say(f"  {command_for(job, use[0], f'checkpoint={folder}', use[1])}")
    say(f"  {command_for(job, 'task=evaluate', f'checkpoint={folder}')}")
    say(f"  {command_for(job, f'resume={folder}', more)}")
    if link:
        say(f"  {link}")


def _cell(value: float | None) -> str:
    if value is None:
        return " " * 11
    return f"{value:11.4f}" if abs(value) < 1e4 else f" {number_text(value):>10}"
