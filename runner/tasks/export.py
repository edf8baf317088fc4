"""Write a model for MLflow to serve, as ONNX, or in Hugging Face's layout.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
output=FOLDER       by default, model/ in the output folder
output=NAME.onnx    ONNX; with node=PATH, of that node's values
layout=huggingface  a fine-tuned model for transformers, with its adapters merged
precision=int8      the MLflow model predicts in int8
"""

import dataclasses
import json
import shlex
from pathlib import Path
from typing import Literal

from ops.base.errors import InputError
from runner.base.console import say, warn
from runner.base.paths import shown
from runner.base.secrets import without_credentials
from runner.config.task import Task
from runner.export.hugging_face import export_hugging_face
from runner.export.mlflow_model import REQUEST, SCRIPT, export_model
from runner.export.onnx_model import export_onnx
from runner.jobs.job import Job
from runner.jobs.models import required_checkpoint, required_model, trained_model
from runner.jobs.reporting.tracked import origin_of, tracked
from runner.store.checkpoint import MODEL
from runner.store.results import Result
from runner.tracking.journal import training_start
from runner.tracking.store import is_server

LONGEST_BODY = 400  # characters of a request that is shown whole


@dataclasses.dataclass(frozen=True)
class Options:
    layout: Literal["mlflow", "huggingface"] = "mlflow"  # the layout of an exported folder


def run(job: Job, result: Result) -> None:
    config = job.config
    is_onnx = Path(config.output or "").suffix.lower() == ".onnx"
    if config.precision == "int8" and (is_onnx or config.options.layout != "mlflow"):
        raise InputError("only an MLflow export takes precision=int8. Other exports are in float32.", "precision")
    if config.output and is_onnx:
        if config.options.layout != Options.layout:
            raise InputError(f"layout={config.options.layout} is for a folder, and not for an ONNX file.", "output")
        _write_onnx(job, Path(config.output).expanduser().resolve())
    elif config.node:
        raise InputError("only an ONNX export takes node=. Add output=NAME.onnx.", "node")
    elif config.options.layout == "huggingface":
        _write_for_transformers(job)
    else:
        _write_for_mlflow(job, result)


def _write_for_transformers(job: Job) -> None:
    target = Path(job.config.output).expanduser().resolve() if job.config.output else job.folder / "model"
    if Path.cwd().is_relative_to(target):
        raise InputError(f"{shown(target)} is the working directory, or holds it. Name a new folder.", "output")
    export = export_hugging_face(required_model(job), target)
    if export.left_out:
        warn(f"this layout has no place for the weights of {', '.join(export.left_out)}, so they are left out.")
    if export.threshold is not None:
        warn(
            f"Treadle predicts the second class where its probability is above {export.threshold:.6g}. "
            "This layout has no place for that threshold, so apply it to get the same labels."
        )
    say(f"Wrote {shown(target)}. Load it with:\n  {export.load}({shown(target)!r})")


def _write_onnx(job: Job, target: Path) -> None:
    if target.is_dir():
        raise InputError(f"{shown(target)} is a folder. Name a file for the model.", "output")
    graph, difference = export_onnx(required_model(job), target, job.config.node)
    say(f"Wrote {shown(target)}.")
    for kind, ports in (("input", graph.inputs), ("output", graph.outputs)):
        for name, port in ports.items():
            optional = "" if port.default is None else ", optional"
            say(f"  {kind:6} {name}: {port.dtype.__name__} [{', '.join(map(str, port.dims))}]{optional}")
    if difference is None:
        warn("the export was not checked, as onnxruntime is not installed.")
    else:
        say(f"On made-up input, ONNX Runtime agrees with Treadle to {difference:.0e}.")


def _write_for_mlflow(job: Job, result: Result) -> None:
    config = job.config
    checkpoint = required_checkpoint(job)
    target = Path(config.output).expanduser().resolve() if config.output else job.folder / "model"
    replaceable = target.is_dir() and ((target / SCRIPT).is_file() or not any(target.iterdir()))
    if (target.exists() and not replaceable) or Path.cwd().is_relative_to(target):
        raise InputError(f"{shown(target)} is in use for something else. Name a new folder for the model.", "output")
    model = trained_model(config, checkpoint)
    stored = checkpoint.config | {part: config.to_mapping()[part] for part in ("data", "batching")}
    checkpoint = dataclasses.replace(checkpoint, config=stored | {"model": model.graph.to_mapping()})
    with tracked(job, result) as tracker:
        plugins = [Path(plugin).expanduser() for plugin in config.plugins]
        # The server's processor may lack bfloat16, but any runs int8.
        example = export_model(checkpoint, plugins, target, "int8" if config.precision == "int8" else "float32")
        folder, run_id = origin_of(job, checkpoint)
        tracker.begin(f"export {config.name}", config.name, task="export", run_id=run_id, continues=folder, guest=True)
        tracker.model(target, config.name, checkpoint.step, kept=checkpoint.path.name == MODEL)
    if tracker.model_id:
        say(f"Logged it to the run {tracker.run_id}, ready to register: models:/{tracker.model_id}")
    # A checkpoint never chooses the server, as it may be someone else's.
    home = (training_start(folder) or {}).get("uri", "")
    if is_server(home) and home.rstrip("/") != without_credentials(config.tracking.address).rstrip("/"):
        say(f"It was trained in a run at {home}. To log it there, add tracking.uri={home}")
    serve = ["mlflow", "models", "serve", "--model-uri", shown(target), "--env-manager", "local", "--port", "5001"]
    say(f"Wrote an MLflow model to {shown(target)}. Serve it, and ask it, with:\n  {shlex.join(serve)}")
    body = json.dumps({"dataframe_records": example[:1]})
    body = (
        shlex.quote(body)
        if len(body) < LONGEST_BODY and len(example) == 1
        else shlex.quote(f"@{shown(target / REQUEST)}")
    )
    say(f"  curl http://127.0.0.1:5001/invocations -H 'Content-Type: application/json' -d {body}")


TASK = Task(run, reads=("model", "data", "batching", "precision", "checkpoint", "output", "node"), options=Options)
