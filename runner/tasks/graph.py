"""Draw the model.

output=FILE         .svg, .png, .dot or .mmd
graph.depth=N       how many levels of blocks to open
"""

from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console

from ops.base.atomic import replacing
from ops.base.errors import InputError
from runner.base.console import say
from runner.base.paths import shown
from runner.config.task import Task
from runner.graph.build import build_graph
from runner.jobs.job import Job
from runner.jobs.models import load_data
from runner.picture.diagram import DrawConfig, make_diagram
from runner.picture.health import read_health
from runner.picture.render import render
from runner.picture.summary import summary_table, totals
from runner.store.checkpoint import load_checkpoint
from runner.store.results import Result

SUFFIXES = {"svg": ".svg", "png": ".png", "dot": ".dot", "mermaid": ".mmd"}
FORMATS = {suffix: name for name, suffix in SUFFIXES.items()} | {".gv": "dot", ".mermaid": "mermaid"}


@dataclass(frozen=True)
class Options:
    graph: DrawConfig = field(default_factory=DrawConfig)


def run(job: Job, result: Result) -> None:
    config = job.config
    drawing = job.config.options.graph
    path, format = _destination(config.output, drawing.format, job.folder)
    # No weights are made, so a model too large for this machine can still be drawn.
    source = load_checkpoint(job.checkpoint_folder) if job.checkpoint_folder else load_data(config)
    graph = build_graph(config.model, source.schema.shapes, source.schema.entries, source.schema.counts)
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(summary_table(graph, drawing.depth))
    say(totals(graph))
    health = read_health(job.checkpoint_folder) if job.checkpoint_folder else {}
    content = render(make_diagram(graph, drawing, health), format)
    with replacing(path) as partial:
        partial.write_bytes(content)
    say(f"The picture is in {shown(path)}")


def _destination(output: str | Path | None, format: str | None, folder: Path) -> tuple[Path, str]:
    if not output:
        return folder / f"graph{SUFFIXES[format or 'svg']}", format or "svg"
    path = Path(output).expanduser().absolute()
    by_suffix = FORMATS.get(path.suffix.lower())
    if path.is_dir():
        raise InputError(f"{output} is a folder. Give a file, such as {Path(output, 'graph.svg')}.", "output")
    if format and by_suffix and format != by_suffix:
        raise InputError(f"{output} names a {by_suffix} file, but graph.format is {format}. Drop one.", "output")
    if not (chosen := format or by_suffix):
        raise InputError(f"end {output} with {', '.join(SUFFIXES.values())}, or set graph.format.", "output")
    return path, chosen


TASK = Task(run, reads=("model", "data", "checkpoint", "output"), options=Options)
