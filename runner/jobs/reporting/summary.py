"""A run's scores and next commands, on the screen."""

from __future__ import annotations

from collections.abc import Mapping

from ops.layers.cross_entropy import THRESHOLD
from runner.base.console import say, warn
from runner.base.paths import command_line, shown
from runner.inference.baselines import is_no_better
from runner.inference.heads import Head
from runner.inference.model import Model
from runner.inference.scorecard import positive_class
from runner.jobs.job import Job
from runner.tracking.pages import number_text


def print_scores(metrics: Mapping[str, float], model: Model) -> None:
    """Print a table with a column for each split, and what is needed to read it."""
    splits = list(dict.fromkeys(key.split("/", 1)[0] for key in metrics))
    names = list(dict.fromkeys(key.split("/", 1)[1] for key in metrics))
    parts = [f"{loss.path}/loss" for loss in model.graph.losses]
    if splits and sum(bool(metrics.get(f"{splits[-1]}/{part}")) for part in parts) < 2:
        names = [name for name in names if name not in parts]  # the others, such as a penalty, count only in training
    width = max(map(len, names), default=0)
    say(" " * width + "".join(f"{split:>11}" for split in splits))
    for name in names:
        values = (metrics.get(f"{split}/{name}") for split in splits)
        say(name.ljust(width) + "".join(_cell(value) for value in values))
    for head in model.heads:
        _print_positive_class(head, model)
    for split in splits:
        if is_no_better(metrics, split):
            warn(
                f"on the {split} split the model is no better than the baseline, which predicts the same for every row."
            )


def _print_positive_class(head: Head, model: Model) -> None:
    field = model.schema.fields[head.target]
    if field.vocabulary is None or field.shape.classes != 2 or field.shape.level.parent is not None:
        return
    positive = positive_class(field)
    rule = ""
    if THRESHOLD in head.node.parameters:
        threshold = float(model.parameters[head.node.weight_name(THRESHOLD)].get()[0])
        rule = f", predicted from a probability of {threshold if positive else 1 - threshold:.3g}"
    whose = f" of {head.target!r}" if len(model.heads) > 1 else ""
    say(f"The positive class{whose} is {field.vocabulary.entries[positive]!r}{rule}.")


def command_for(job: Job, *arguments: str) -> str:
    """Return a command that the user can paste. A stored config never loads plug-ins, so it names them again."""
    plugins = [f"plugins=[{','.join(map(str, job.config.plugins))}]"] if job.config.plugins else []
    return command_line(*arguments, *plugins)


def resume_command(job: Job) -> str:
    return command_for(job, f"resume={shown(job.folder)}")


def print_next_commands(job: Job, model: Model, link: str | None, more: str | None) -> None:
    folder = shown(job.folder)
    use = ("task=sample", "prompt=The ") if model.can_sample else ("task=predict", "input=FILE")
    say(f"\nThe model is in {folder}. Next:")
    say(f"  {command_for(job, use[0], f'checkpoint={folder}', use[1])}")
    say(f"  {command_for(job, 'task=evaluate', f'checkpoint={folder}')}")
    if more:
        say(f"  {command_for(job, f'resume={folder}', more)}")
    if link:
        say(f"  {link}")


def _cell(value: float | None) -> str:
    if value is None:
        return " " * 11
    return f"{value:11.4f}" if abs(value) < 1e4 else f" {number_text(value):>10}"
