"""Label the examples in a file.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
input=FILE          the examples; or prompt=TEXT for one
output=FILE         by default, the terminal
"""

from pathlib import Path

from ops.base.errors import InputError
from runner.base.console import note, show_compiling
from runner.config.task import Task
from runner.data import predictions
from runner.jobs.job import Job
from runner.jobs.models import required_checkpoint, trained_model
from runner.store.results import Result


def run(job: Job, result: Result) -> None:
    config, checkpoint = job.config, required_checkpoint(job)
    if bool(config.input) == bool(config.prompt):
        raise InputError("task=predict needs either input=FILE or prompt=TEXT.")
    source, output = (Path(name).expanduser() if name else None for name in (config.input, config.output))
    if output:
        predictions.check_output(output, source if source and source.exists() else None)
    show_compiling()
    model = trained_model(config, checkpoint)
    unlabelled = model.read(source or [config.prompt or ""])
    for line in unlabelled.notes:
        note(line)
    predictions.write(output, unlabelled, model.predict_examples(unlabelled.examples))
    if output:
        note(f"Wrote predictions for {unlabelled.examples.count:,} examples to {output}.")


TASK = Task(run, reads=("model", "data", "batching", "checkpoint", "input", "prompt", "output", "node"))
