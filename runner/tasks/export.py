"""Write a model that MLflow can serve, and log it to its run.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
output=FOLDER       by default, model/ in the output folder
"""

import dataclasses
import shlex
from pathlib import Path

from ops.base.errors import InputError
from runner.base.console import say
from runner.base.paths import shown
from runner.base.secrets import without_credentials
from runner.config.task import Task
from runner.export.mlflow_model import SCRIPT, export_model
from runner.jobs.job import Job
from runner.jobs.models import required_checkpoint, trained_model
from runner.jobs.tracked import origin_of, tracked
from runner.store.results import Result
from runner.tracking.journal import training_start
from runner.tracking.store import is_server


def run(job: Job, result: Result) -> None:
    config, checkpoint = job.config, required_checkpoint(job)
    target = Path(config.output).expanduser().resolve() if config.output else job.folder / "model"
    replaceable = target.is_dir() and ((target / SCRIPT).is_file() or not any(target.iterdir()))
    if (target.exists() and not replaceable) or Path.cwd().is_relative_to(target):
        raise InputError(f"{shown(target)} is in use for something else. Name a new folder for the model.", "output")
    model = trained_model(config, checkpoint)
    stored = checkpoint.config | {part: config.to_mapping()[part] for part in ("data", "batching")}
    checkpoint = dataclasses.replace(checkpoint, config=stored | {"model": model.graph.to_mapping()})
    with tracked(job, result) as tracker:
        export_model(checkpoint, [Path(plugin).expanduser() for plugin in config.plugins], target)
        folder, run_id = origin_of(job, checkpoint)
        tracker.begin(f"export {config.name}", config.name, task="export", run_id=run_id, continues=folder, guest=True)
        tracker.model(target, "model", checkpoint.step)
    if tracker.model_id:
        say(f"Logged it to the run {tracker.run_id}, ready to register: models:/{tracker.model_id}")
    # A checkpoint never chooses the server, as it may be someone else's.
    home = (training_start(folder) or {}).get("uri", "")
    if is_server(home) and home.rstrip("/") != without_credentials(config.tracking.address).rstrip("/"):
        say(f"It was trained in a run at {home}. To log it there, add tracking.uri={home}")
    serve = ["mlflow", "models", "serve", "--model-uri", shown(target), "--env-manager", "local", "--port", "5001"]
    say(f"Wrote an MLflow model to {shown(target)}. Serve it, and ask it, with:\n  {shlex.join(serve)}")
    say(
        "  curl http://127.0.0.1:5001/invocations -H 'Content-Type: application/json' "
        """-d '{"inputs": {"text": ["your text"]}}'"""
    )


TASK = Task(run, reads=("model", "data", "batching", "checkpoint", "output"))
