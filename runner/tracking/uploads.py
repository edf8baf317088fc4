"""Sends a run's files, and its exported models, to the artifact store."""

import logging
import tempfile
from pathlib import Path, PurePosixPath

from runner.tracking import database, store
from runner.tracking.journal import Event
from runner.tracking.record import KEY_TAG, STEP_TAG, RunRecord


def inside(folder: Path, path: str) -> Path | None:
    """A journal may be someone else's, so it can name nothing outside its own run."""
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
    """Those in the same folder. A store that forbids deleting keeps them."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    try:
        for path in set(stored_beside(record, name)) - {name}:
            get_artifact_repository(record.read().info.artifact_uri, tracking_uri=address).delete_artifacts(path)
    except Exception as error:
        logging.getLogger(__name__).warning("The files before %s stay: %s", name, store.describe_failure(error))


def upload_model(record: RunRecord, source: Path, event: Event, address: str) -> str:
    """As `mlflow.pyfunc.log_model` would, for a model that is already saved. Returns its id."""
    from mlflow.entities import LoggedModelOutput

    client, run = record.client, record.read()
    experiment, tags = run.info.experiment_id, {KEY_TAG: str(int(event["time"])), STEP_TAG: str(event["step"])}
    begun = f"source_run_id = '{record.run_id}' AND tags.`{KEY_TAG}` = '{tags[KEY_TAG]}'"
    model = next(iter(client.search_logged_models([experiment], begun)), None) or client.create_logged_model(
        experiment, event["name"], record.run_id, tags
    )
    database.keep_artifacts_local(address, model.artifact_location)
    client.log_model_artifacts(model.model_id, str(source))
    client.finalize_logged_model(model.model_id, "READY")
    if model.model_id not in [output.model_id for output in (run.outputs.model_outputs if run.outputs else [])]:
        client.log_outputs(record.run_id, [LoggedModelOutput(model.model_id, event["step"])])
    return str(model.model_id)
