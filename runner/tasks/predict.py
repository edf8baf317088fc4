"""Label the examples in a file, or continue its series.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
input=FILE          the examples; or prompt=TEXT for one
output=FILE         by default, the terminal
beam=N              for output sequences; also n_best=, length_penalty= and max_length=
parses=gold         for a model that parses: use the input's trees
node=PATH           write that node's values, also as .npy or .npz
"""

from pathlib import Path

from ops.base.errors import InputError
from runner.base.console import note, show_compiling
from runner.config.task import Task
from runner.data import predictions
from runner.inference.search.config import SEARCH_KEYS
from runner.jobs.job import Job
from runner.jobs.models import required_model
from runner.store.results import Result


def run(job: Job, result: Result) -> None:
    config, model = job.config, required_model(job)
    if bool(config.input) == bool(config.prompt):
        raise InputError("task=predict needs either input=FILE or prompt=TEXT.")
    source, output = (Path(name).expanduser() if name else None for name in (config.input, config.output))
    show_compiling()
    predictor = model.predictor(config.node)
    if output and not (predictor.writes_arrays(output) and output != source):
        predictions.check_output(output, source if source and source.exists() else None)
    count = predictor.write(source or [config.prompt or ""], output)
    if output:
        note(f"Wrote predictions for {count:,} {'series' if config.data.horizon else 'examples'} to {output}.")


TASK = Task(
    run,
    reads=("model", "data", "batching", "precision", "checkpoint", "input", "prompt", "output", "node", *SEARCH_KEYS),
)
