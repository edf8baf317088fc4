"""What `task=evaluate` logs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runner.base.paths import shown
from runner.data.load import Dataset
from runner.inference.evaluation import Evaluation
from runner.inference.model import Model
from runner.jobs.job import Job
from runner.jobs.reporting import artifacts
from runner.jobs.reporting.importance import Importance
from runner.jobs.reporting.tracked import begin, log_dataset, origin_of, tracked
from runner.store.checkpoint import Checkpoint
from runner.store.results import Result
from runner.tracking.links import MONITOR_TAG, best_key, monitor_tag


def log_scores(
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
