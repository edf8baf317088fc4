"""task=export: writes a checkpoint as an MLflow model, ready to serve."""

import dataclasses
import shlex
from pathlib import Path

from ops.errors import InputError
from runner.config.paths import shown
from runner.tasks.job import Job, Result
from runner.tracking.export import SCRIPT, export_model
from runner.training.console import say
from runner.training.setup import build_model, required_checkpoint


def run(job: Job, result: Result) -> None:
    config, checkpoint = job.config, required_checkpoint(job)
    target = Path(config.output).expanduser().resolve() if config.output else job.folder / "model"
    replaceable = target.is_dir() and ((target / SCRIPT).is_file() or not any(target.iterdir()))
    if (target.exists() and not replaceable) or Path.cwd().is_relative_to(target):
        raise InputError(f"{shown(target)} is in use for something else. Name a new folder for the model.", "output")
    setup = build_model(config, checkpoint, with_data=False)
    stored = checkpoint.config | {part: config.to_mapping()[part] for part in ("data", "batching")}
    checkpoint = dataclasses.replace(checkpoint, config=stored | {"model": setup.graph.to_mapping()})
    export_model(checkpoint, [Path(plugin).expanduser() for plugin in config.plugins], target)
    serve = ["mlflow", "models", "serve", "--model-uri", shown(target), "--env-manager", "local", "--port", "5001"]
    say(f"Wrote an MLflow model to {shown(target)}. Serve it, and ask it, with:\n  {shlex.join(serve)}")
    say(
        "  curl http://127.0.0.1:5001/invocations -H 'Content-Type: application/json' "
        """-d '{"inputs": {"text": ["your text"]}}'"""
    )
