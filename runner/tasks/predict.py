"""Label the examples in a file, or continue its series.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
input=FILE          the examples, or a pattern of files; or prompt=TEXT for one
output=FILE         by default, the terminal
beam=N              for output sequences; also n_best=, length_penalty= and max_length=
parses=gold         for a model that parses: use the input's trees
node=PATH           write that node's values, also as .npy or .npz
"""

from pathlib import Path

from ops.base.errors import InputError
from runner.base.console import note, show_compiling
from runner.config.task import Task
from runner.formats.many import matches
from runner.formats.writing import check_output
from runner.inference.predicting import ARRAY_SUFFIXES
from runner.inference.search.config import SEARCH_KEYS
from runner.jobs.job import Job
from runner.jobs.models import required_model
from runner.store.results import Result


def run(job: Job, result: Result) -> None:
    config = job.config
    model = required_model(job)
    if bool(config.input) == bool(config.prompt):
        raise InputError("task=predict needs either input=FILE or prompt=TEXT.")
    source, output = (Path(name).expanduser() if name else None for name in (config.input, config.output))
    show_compiling()
    predictor = model.predictor(config.node)
    if output and (output.suffix.lower() not in ARRAY_SUFFIXES or output == source):
        check_output(output, matches(source) if source else ())
    count = predictor.write(source or [config.prompt or ""], output)
    if output:
        note(f"Wrote {count:,} row{'s' * (count != 1)} of predictions to {output}.")


TASK = Task(
    run,
    reads=("model", "data", "batching", "precision", "checkpoint", "input", "prompt", "output", "node", *SEARCH_KEYS),
)
