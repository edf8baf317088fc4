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
    output = Path(config.output) if config.output else None
    if output and config.input and output.resolve() == Path(config.input).resolve():
        raise InputError("output would overwrite the input file. Choose another name.", "output")
    show_compiling()
    predictor = Predictor(checkpoint, config)
    unlabelled = predictor.read(Path(config.input)) if config.input else predictor.read_texts([config.prompt or ""])
    for line in unlabelled.notes:
        note(line)
    predictions.write(output, unlabelled, predictor.predict(unlabelled.examples))
    if output:
        note(f"Wrote predictions for {unlabelled.examples.count:,} examples to {output}.")
