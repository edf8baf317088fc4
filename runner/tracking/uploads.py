"""Sends a run's files, and its exported models, to the artifact store."""

import logging
import re
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from runner.tracking import database, store
from runner.tracking.journal import Event
from runner.tracking.record import FINAL, KEY_TAG, STATUS_TAG, STEP_TAG, RunRecord

REVIEWS = ("train", "valid", "test")  # folders of artifacts about a split's rows
AGGREGATES = ("confusion", "roc", "precision_recall", "calibration", "importance")  # those that show no single row
EXAMPLES = ("isolation", "attention")


def shows_data(name: str) -> bool:
    """Whether an artifact holds rows of the user's data. One about a split does, unless it is known not to."""
    folder = name.partition("/")[0]
    return folder in EXAMPLES or (folder in REVIEWS and PurePosixPath(name).stem not in AGGREGATES)


def inside(folder: Path, path: str) -> Path | None:
    """Return the file if it lies in the run's folder. A journal may be someone else's, and name any path."""
    source = (folder / path).resolve()
    return source if source.is_relative_to(folder) and source.exists() else None


def upload(record: RunRecord, source: Path, name: str) -> None:
    target = PurePosixPath(name)
    if target.is_absolute() or ".." in target.parts:
        return
    if source.is_dir():
        record.client.log_artifacts(record.run_id, str(source), name)
        return
    with tempfile.TemporaryDirectory() as scratch:  # MLflow names an artifact after its file
        (link := Path(scratch, target.name)).symlink_to(source)
        record.client.log_artifact(record.run_id, str(link), folder_of(name) or None)


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def stored_beside(record: RunRecord, name: str) -> list[str]:
    return [entry.path for entry in record.client.list_artifacts(record.run_id, folder_of(name) or None)]


def delete_others(record: RunRecord, name: str, address: str) -> None:
    """Delete the other artifacts in the same folder. A store that forbids deleting keeps them."""
    # The client can't delete an artifact. The repository can, through the interface that MLflow's plug-ins implement.
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    try:
        for path in set(stored_beside(record, name)) - {name}:
            get_artifact_repository(record.read().info.artifact_uri, tracking_uri=address).delete_artifacts(path)
    except Exception as error:
        logging.getLogger(__name__).warning("The files before %s stay: %s", name, store.describe_failure(error))


def upload_model(record: RunRecord, source: Path, event: Event, address: str) -> str:
    """Log a saved model with its scores, as `mlflow.pyfunc.log_model` would, and return its id."""
    from mlflow.entities import LoggedModelOutput

    client = record.client
    run = record.read()
    experiment = run.info.experiment_id
    tags = {KEY_TAG: str(int(event["time"])), STEP_TAG: str(event["step"])}
    name = re.sub(r"[^\w-]", "_", f"{event['name'][:100]}-{record.run_id[:6]}-step-{event['step']}")
    begun = f"source_run_id = '{record.run_id}' AND tags.`{KEY_TAG}` = '{tags[KEY_TAG]}'"
    model = next(iter(client.search_logged_models([experiment], begun)), None) or client.create_logged_model(
        experiment, name, record.run_id, tags
    )
    database.keep_artifacts_local(address, model.artifact_location)
    client.log_model_artifacts(model.model_id, str(source))
    if scores := _scores_of(record, event["step"], event.get("kept", False), model.model_id):
        client.log_batch(record.run_id, metrics=scores)
    client.finalize_logged_model(model.model_id, "READY")
    if model.model_id not in [output.model_id for output in (run.outputs.model_outputs if run.outputs else [])]:
        client.log_outputs(record.run_id, [LoggedModelOutput(model.model_id, event["step"])])
    return str(model.model_id)


def _scores_of(record: RunRecord, step: int, is_kept: bool, model_id: str) -> list[Any]:
    """Return the run's own points that describe the weights of a step, as points of their logged model."""
    from mlflow.entities import Metric

    run = record.read()
    has_final = is_kept and run.data.tags.get(STATUS_TAG) in ("finished", "diverged")
    points = []
    for key in run.data.metrics:
        if key.startswith("valid/"):
            points += [point for point in record.client.get_metric_history(record.run_id, key) if point.step == step]
        elif has_final and key.startswith(FINAL):
            history = record.client.get_metric_history(record.run_id, key)
            points.append(max(history, key=lambda point: (point.step, point.timestamp)))
    return [Metric(point.key, point.value, point.timestamp, point.step, model_id) for point in points]
