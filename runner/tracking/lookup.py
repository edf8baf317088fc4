"""From an MLflow run id to a folder that holds the run's checkpoint."""

import re
import tempfile
from pathlib import Path

from ops.base.errors import InputError
from runner.base.secrets import without_credentials
from runner.tracking import journal, store
from runner.tracking.config import TrackingConfig
from runner.tracking.database import sqlite_file
from runner.tracking.record import FOLDER_TAG, KEY_TAG

ARTIFACT = "checkpoint"


def run_folder(config: TrackingConfig, run_id: str) -> Path:
    """Return the run's output folder if this machine has it, or else download its checkpoint."""
    address = config.address
    missing = f"can't get the run {run_id!r} from MLflow at {without_credentials(address)}"
    advice = "Check the id and tracking.uri, or give the run's folder instead."
    if not re.fullmatch(r"\w+", run_id) or ((file := sqlite_file(address)) and not file.exists()):
        raise InputError(f"{missing}: there is no such run. {advice}")
    try:
        client = store.open_client(address)
        run = client.get_run(run_id)
        if folder := run.data.tags.get(FOLDER_TAG):
            # The folder may since have been used for another run.
            start = journal.training_start(Path(folder))
            if start and (start["key"] == run.data.tags.get(KEY_TAG) or start["run_id"] == run_id):
                return Path(folder)
        if not client.list_artifacts(run_id, ARTIFACT):
            raise LookupError("its folder is not on this machine, and it logged no checkpoint")
        downloads = Path("outputs", "downloads", run_id).absolute()
        downloads.mkdir(parents=True, exist_ok=True)
        # A new folder each time, as the run may have been resumed since the last download.
        return Path(client.download_artifacts(run_id, ARTIFACT, tempfile.mkdtemp(dir=downloads)))
    except Exception as error:  # MLflow passes on whatever its database, HTTP and storage libraries raise
        raise InputError(f"{missing}: {store.describe_failure(error)}. {advice}") from error
