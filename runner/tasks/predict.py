"""task=predict: labels the examples in a file, or one typed as `prompt=`."""

from pathlib import Path

from ops.errors import InputError
from runner.data import predictions
from runner.tasks.job import Job, Result
from runner.training.console import note
from runner.training.display import show_compiling
from runner.training.predicting import Predictor
from runner.training.setup import required_checkpoint


def run(job: Job, result: Result) -> None:
    config, checkpoint = job.config, required_checkpoint(job)
    if bool(config.input) == bool(config.prompt):
        raise InputError("task=predict needs either input=FILE or prompt=TEXT.")
    source, output = (Path(name).expanduser() if name else None for name in (config.input, config.output))
    if output:
        predictions.check_output(output, source if source and source.exists() else None)
    show_compiling()
    predictor = Predictor(checkpoint, config)
    unlabelled = predictor.read(source) if source else predictor.read_texts([config.prompt or ""])
    for line in unlabelled.notes:
        note(line)
    predictions.write(output, unlabelled, predictor.predict(unlabelled.examples))
    if output:
        note(f"Wrote predictions for {unlabelled.examples.count:,} examples to {output}.")
