"""What a run leaves behind: its scores and next commands on the screen, and its artifacts in MLflow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ops.plan.structure import Batch
from runner.base.console import say, warn
from runner.base.paths import command_line, shown
from runner.data.load import Dataset
from runner.inference.evaluation import Evaluation
from runner.inference.model import Model
from runner.inference.scoring import Classes, Numbers
from runner.jobs.job import Job
from runner.store.checkpoint import MODEL, SAVES
from runner.tracking.figures import draw_confusion
from runner.tracking.tracker import Tracker

WORST = 50
MOST_CONFUSED_CLASSES = 1000  # the matrix is their square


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


def print_next_commands(job: Job, model: Model, link: str | None, more: str) -> None:
    folder = shown(job.folder)
    use = ("task=sample", "prompt=The ") if model.can_sample else ("task=predict", "input=FILE")
    say(f"\nThe model is in {folder}. Next:")
    say(f"  {command_for(job, use[0], f'checkpoint={folder}', use[1])}")
    say(f"  {command_for(job, 'task=evaluate', f'checkpoint={folder}')}")
    say(f"  {command_for(job, f'resume={folder}', more)}")
    if link:
        say(f"  {link}")


def log_checkpoint(tracker: Tracker, folder: Path, latest: Path | None) -> None:
    if (folder / MODEL).is_file():
        tracker.file(folder / MODEL, f"checkpoint/{MODEL}")
    if latest:
        tracker.file(latest, f"checkpoint/{SAVES}/{latest.name}")


def log_errors(tracker: Tracker, model: Model, dataset: Dataset, evaluation: Evaluation) -> None:
    """The worst predictions, and the confusion matrix."""
    heads = model.heads
    for head in heads:
        scorer = evaluation.scorers[head.node.path]
        prefix = f"{evaluation.split}/{head.node.path}" if len(heads) > 1 else evaluation.split
        if isinstance(scorer, Classes | Numbers) and (worst := scorer.worst(WORST)):
            rows = [[dataset.describe(evaluation.split, head.level, row), *rest] for row, *rest in worst]
            columns = ["input", "target", "predicted", "probability" if isinstance(scorer, Classes) else "error"]
            tracker.table(f"{prefix}/worst_predictions", columns, rows)
        if isinstance(scorer, Classes) and len(scorer.labels) <= MOST_CONFUSED_CLASSES:
            tracker.figure(
                f"{prefix}/confusion", partial(draw_confusion, labels=scorer.labels, matrix=scorer.confusion())
            )


def log_picture(tracker: Tracker, model: Model) -> None:
    with _optional("the graph's picture"):
        from runner.picture.config import DrawConfig
        from runner.picture.diagram import make_diagram
        from runner.picture.render import render

        tracker.bytes("graph.svg", render(make_diagram(model.graph, DrawConfig(cells=True)), "svg"))


def log_isolation_configs(tracker: Tracker, model: Model, batch: Batch | None, folder: Path) -> None:
    """They wait until training has freed its memory."""
    if batch is not None:
        with _optional("the isolation configs"):
            from runner.isolation.capture import write_configs

            write_configs(model.graph, model.parameters, batch, folder / "isolation")
    if (folder / "isolation").is_dir():
        tracker.file(folder / "isolation", "isolation")


@contextmanager
def _optional(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # No extra may turn a run into a failure.
        warn(f"couldn't log {what}: {error}")


def _cell(value: float | None) -> str:
    if value is None:
        return " " * 11
    return f"{value:11.4f}" if abs(value) < 1e5 else f"{value:11.3g}"
