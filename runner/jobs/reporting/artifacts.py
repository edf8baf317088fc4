"""What a run leaves in MLflow for people to look at, or to go on from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ops.plan.structure import Batch
from runner.base.console import warn
from runner.base.secrets import scrub
from runner.data.load import Dataset
from runner.inference.evaluation import Evaluation
from runner.inference.model import Model
from runner.inference.reviews.figures import draw_confusion
from runner.inference.reviews.review import Review
from runner.jobs.reporting.attention_maps import attention_figures
from runner.picture.health import NodeHealth
from runner.store.checkpoint import MODEL, SAVES
from runner.store.folder import RunFolder
from runner.tracking.pages import Picture, Section, page
from runner.tracking.tracker import Tracker

WORST = 50


@contextmanager
def optional(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # No extra may turn a run into a failure.
        warn(f"couldn't log {what}: {error}")


def graph_picture(model: Model, health: Mapping[str, NodeHealth] | None = None) -> bytes | None:
    with optional("the graph's picture"):
        from runner.picture.diagram import DrawConfig, make_diagram
        from runner.picture.render import render

        return render(make_diagram(model.graph, DrawConfig(cells=True), health), "svg")
    return None


def log_checkpoint(tracker: Tracker, folder: RunFolder) -> None:
    if (folder.path / MODEL).is_file():
        tracker.file(folder.path / MODEL, f"checkpoint/{MODEL}")
    if folder.latest:
        tracker.file(folder.latest, f"checkpoint/{SAVES}/{folder.latest.name}", single=True)


def log_isolation_configs(tracker: Tracker, model: Model, batch: Batch | None, folder: Path) -> None:
    """Given a batch, they are written anew with the weights as they are."""
    if batch is not None:
        with optional("the isolation configs"):
            from runner.isolation.capture import write_configs

            write_configs(model.graph, model.parameters, batch, folder / "isolation")
    if (folder / "isolation").is_dir():
        tracker.file(folder / "isolation", "isolation")


def log_attention_maps(tracker: Tracker, model: Model, batch: Batch) -> None:
    """Pictures of what the model does with the start of a batch."""
    with optional("the pictures of the model at work"):
        for name, draw in attention_figures(model, batch):
            tracker.figure(name, draw)


def log_review(tracker: Tracker, model: Model, dataset: Dataset, evaluation: Evaluation, brief: bool) -> None:
    """The worst predictions and the confusion matrix. Unless `brief`, the other plots, which outlast a short job."""

    def words_of(level: str, example: int) -> list[str]:
        return list(scrub(dataset.words(evaluation.split, level, example)))

    for head in model.heads if tracker.active else ():
        review = evaluation.reviews[head.node.path]
        prefix = f"{evaluation.split}/{head.node.path}" if len(model.heads) > 1 else evaluation.split
        with optional(f"the review of {prefix}"):
            _log_worst(tracker, f"{prefix}/worst_predictions", review, dataset, evaluation.split, review.level)
            if (matrix := review.confusion()) is not None:
                tracker.figure(f"{prefix}/confusion", partial(draw_confusion, labels=review.labels, matrix=matrix))
            for name, draw in () if brief else (*review.figures(), *review.pictures(words_of)):
                tracker.figure(f"{prefix}/{name}", draw)


def _log_worst(tracker: Tracker, name: str, review: Review, dataset: Dataset, split: str, level: str) -> None:
    """As a table to sort and search, and as a page, since the table shows no image and cuts long texts short."""
    if (worst := review.worst(WORST)) is None:
        return
    columns = ["input", "target", "predicted", review.measure, "from"]
    table = []
    shown = []
    for row, *outcome in worst:
        text, place = scrub([dataset.describe(split, level, row), dataset.place(split, level, row)])
        image = dataset.image(split, level, row)
        table.append([text, *outcome, place])
        shown.append([text if image is None else Picture.of_pixels(image), *outcome, place])
    # Also when there are none, so that they replace those from before a resume.
    tracker.table(name, columns, table)
    section = Section("", "" if table else "Every prediction is right.", columns, shown)
    tracker.bytes(f"{name}.html", page(f"The worst predictions on the {split} split", [section]))
