"""Score a checkpoint, or a pretrained model as it was published.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
split=NAME          train, valid or test; by default the last two
input=FILE          a labelled file, in place of a split
parses=gold         for a model that parses: score it on the gold trees alone
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ops.base.errors import InputError
from runner.base.console import note, show_compiling, warn
from runner.base.options import parse
from runner.base.paths import shown
from runner.config.task import Task
from runner.data.config import DataConfig
from runner.data.load import Dataset
from runner.data.overlap import check_held_out
from runner.inference.evaluation import Evaluation
from runner.inference.metrics import metric_named
from runner.inference.model import Model
from runner.inference.search.config import SEARCH_KEYS
from runner.jobs.job import Job
from runner.jobs.models import chosen_checkpoint, data_for_published, data_to_evaluate, required_model, trained_model
from runner.jobs.reporting import artifacts
from runner.jobs.reporting.importance import Importance
from runner.jobs.reporting.summary import print_scores
from runner.jobs.reporting.tracked import begin, log_dataset, origin_of, tracked
from runner.store.checkpoint import Checkpoint, read_config
from runner.store.results import Result
from runner.tracking.links import MONITOR_TAG, best_key, monitor_tag
from runner.training.resuming import warn_of_changed_data


@dataclass(frozen=True)
class Options:
    split: Literal["train", "valid", "test"] | None = None


def run(job: Job, result: Result) -> None:
    config = job.config
    chosen = config.options.split
    splits = [chosen] if chosen else ["valid", "test"]
    if config.input:
        if chosen:
            raise InputError("give split= or input=, not both. A file's scores are named test/METRIC.", "split")
        config, splits = replace(config, data=replace(config.data, test=config.input)), ["test"]
    show_compiling()
    checkpoint = chosen_checkpoint(job)
    if checkpoint:
        model = trained_model(config, checkpoint)
        dataset = data_to_evaluate(config, checkpoint, splits)
    else:
        model = required_model(job)
        dataset = data_for_published(config, model.schema, splits)
    found = {split: dataset.splits[split] for split in splits if split in dataset.splits}
    if not found:
        raise InputError(
            f"the data has no {' or '.join(splits)} split. Give a labelled file as input=, or split=train."
        )
    if checkpoint:
        stored = parse(DataConfig, read_config(job.checkpoint_folder or checkpoint.path)["data"], "data")
        if config.data == stored:
            warn_of_changed_data(checkpoint, dataset.fingerprints)
        result.metrics |= _stored_scores(checkpoint, dataset, list(found), bool(config.input))
        if result.metrics and config.precision not in ("float32", "auto"):
            warn(f"stored scores don't show what precision={config.precision} changes. Give other rows as input=FILE.")
        result.steps = checkpoint.step
    unseen = {split: each for split, each in found.items() if f"{split}/loss" not in result.metrics}
    for split in sorted(unseen.keys() - {"train"}):
        advice = "Finish its run with resume=, or score other rows with input=FILE." if split in dataset.drawn else None
        check_held_out(model.schema, split, unseen[split], advice)
    evaluator = model.evaluator(unseen)
    evaluations = [evaluator.evaluate(split) for split in unseen]
    for evaluation in evaluations:
        result.metrics |= evaluation.checked_metrics()
    if not result.metrics:
        raise InputError("no row has a label to score against. To label the rows, use task=predict.")
    result.objective_name = f"{next(iter(found))}/{config.trainer.monitor}"
    result.objective = result.metrics.get(result.objective_name)
    result.maximise = result.objective is not None and metric_named(config.trainer.monitor).higher_is_better
    print_scores(result.metrics, model)
    importance = Importance(evaluator, job)
    if evaluations:
        importance.measure(evaluations[-1].split)
    importance.print()
    _log_scores(job, result, checkpoint, model, dataset, evaluations, importance)


def _stored_scores(checkpoint: Checkpoint, dataset: Dataset, splits: list[str], is_new_file: bool) -> dict[str, float]:
    """Return the run's own scores for the splits that the model has trained on since."""
    scores: dict[str, float] = {}
    for split in splits:
        stored = {name: score for name, score in checkpoint.scores.items() if name.startswith(f"{split}/")}
        is_the_same = checkpoint.fingerprints.get(split) == dataset.fingerprints[split]
        if stored and (is_the_same or (split in dataset.drawn and not is_new_file)):
            note(
                f"The model has trained on the {split} rows, so these are the scores that its run got without doing so."
            )
            scores |= stored
    return scores


TASK = Task(
    run,
    reads=(
        "model",
        "data",
        "batching",
        "precision",
        "trainer.monitor",
        "checkpoint",
        "input",
        "tracking",
        *SEARCH_KEYS,
    ),
    options=Options,
)


def _log_scores(
    job: Job,
    result: Result,
    checkpoint: Checkpoint | None,
    model: Model,
    dataset: Dataset,
    evaluations: Sequence[Evaluation],
    importance: Importance,
) -> None:
    """Log a run of its own, linked to the one that trained the model. A published model has no checkpoint."""
    data = replace(job.config.data, test=job.config.input or job.config.data.test)
    with tracked(job, result) as tracker:
        begin(job, tracker, f"evaluate {Path(job.config.input).name if job.config.input else job.config.name}")
        tracker.params({"checkpoint": shown(checkpoint.path)} if checkpoint else {}, typed=job.swept)
        tracker.provenance(job.command, dataset.fingerprint)
        log_dataset(tracker, data, dataset.fingerprint, "eval")
        if checkpoint:
            tracker.source(*origin_of(job, checkpoint), checkpoint.step)
        tracker.metrics(result.metrics, result.steps)
        if job.sweep and result.objective is not None and (name := result.objective_name or "").startswith("valid/"):
            tracker.metrics({best_key(name): result.objective}, result.steps)
            tracker.tags({MONITOR_TAG: monitor_tag(name, result.maximise)})
        importance.log(tracker)
        for evaluation in evaluations:
            artifacts.log_review(tracker, model, dataset, evaluation, brief=bool(job.sweep))
