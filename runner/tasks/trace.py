"""Draw a node or an equation over a text.

checkpoint=RUN      a run's output folder, its MLflow run id, or `last`
node=PATH           such as rnn.f, for a cell's equation f
prompt=TEXT         the text
output=FILE         .svg or .png
trace.units=N       how many of the units that vary most; or a list of units
"""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ops.base.atomic import replacing
from ops.base.errors import InputError
from runner.base.console import say, show_compiling
from runner.base.paths import shown
from runner.config.task import Task
from runner.jobs.job import Job
from runner.jobs.models import required_model
from runner.picture.trace import draw_trace, most_variable_units
from runner.store.results import Result
from runner.tracking.figures import figure_png, figure_svg

FORMATS = {".svg": figure_svg, ".png": figure_png}
MOST_TOKENS = 1000
MOST_UNITS = 64


@dataclass(frozen=True)
class TraceConfig:
    units: int | list[int] = 12  # how many units to draw, or which

    def __post_init__(self) -> None:
        if not 1 <= (self.units if isinstance(self.units, int) else len(self.units)) <= MOST_UNITS:
            raise InputError(f"a picture shows 1 to {MOST_UNITS} units.", "units")


@dataclass(frozen=True)
class Options:
    trace: TraceConfig = field(default_factory=TraceConfig)


def run(job: Job, result: Result) -> None:
    config = job.config
    model = required_model(job)
    units = job.config.options.trace.units
    if not config.node or not config.prompt:
        raise InputError("task=trace needs node=PATH, such as node=rnn.f, and prompt=TEXT.")
    output = Path(config.output).expanduser().absolute() if config.output else job.folder / "trace.svg"
    if output.suffix.lower() not in FORMATS:
        raise InputError(f"end {config.output} with {' or '.join(FORMATS)}.", "output")
    show_compiling()
    predictor = model.predictor(config.node)
    fields = model.schema.fields
    shape = model.graph.shape(predictor.shown[config.node])
    text = predictor.read([config.prompt])
    read = [name for node in predictor.nodes for name in node.inputs if name in fields]
    words = [
        (name, each) for name in read if (each := fields[name].vocabulary) and fields[name].shape.level == shape.level
    ]
    if not words or shape.level.parent is None or len(shape.dims) != 1:
        raise InputError(f"{config.node!r} is {shape}, and a trace needs numbers for each token of a text.", "node")
    if isinstance(units, list) and not all(0 <= unit < shape.width for unit in units):
        raise InputError(f"{config.node!r} has the units 0 to {shape.width - 1}.", "trace.units")
    name, vocabulary = words[0]
    if not 0 < len(tokens := vocabulary.decode(text.examples.values[name])) <= MOST_TOKENS:
        raise InputError(f"a trace needs a text of 1 to {MOST_TOKENS:,} tokens.", "prompt")
    values = predictor.run(text.examples)[config.node].values
    chosen = units if isinstance(units, list) else most_variable_units(values, units)
    draw = partial(draw_trace, path=config.node, tokens=tokens, values=values, units=chosen)
    with replacing(output) as picture:
        picture.write_bytes(FORMATS[output.suffix.lower()](draw))
    say(f"The picture is in {shown(output)}")


TASK = Task(run, reads=("model", "data", "batching", "checkpoint", "node", "prompt", "output"), options=Options)
