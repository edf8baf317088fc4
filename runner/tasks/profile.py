"""Time each node.

node=PATH           show only this node or block
profile.repeats=N   also profile.source=true, which prints the compiler's stages and the generated kernels
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ops.network.network import Network, NodeProfile
from runner.base.console import print_table, say, show_compiling
from runner.config.task import Task
from runner.isolation.config import ProfileConfig
from runner.jobs.job import Job
from runner.jobs.models import chosen_checkpoint, first_batch, model_and_data
from runner.store.results import Result
from runner.tracking.tracker import Tracker

COLUMNS = ("node", "op", "forward ms", "backward ms", "share", "GFLOP/s", "memory MB")


@dataclass(frozen=True)
class Options:
    profile: ProfileConfig = field(default_factory=ProfileConfig)


def run(job: Job, result: Result) -> None:
    config = job.config
    show_compiling()
    model, dataset = model_and_data(config, chosen_checkpoint(job))
    nodes = list(model.graph.nodes.values())
    shown = model.graph.under(config.node, "node") if config.node else nodes
    batch = first_batch(config, model, dataset)
    network = Network(nodes, model.parameters, threads=config.threads, seed=config.seed)
    profiles = network.profile(batch, config.options.profile.repeats)

    whole = list(profiles.values())
    rows = [[node.path, node.op.name, *_figures([profiles[node.path]], whole)] for node in shown]
    rows.append(["whole model", "", *_figures(whole, whole)])
    if config.options.profile.source:
        for node in shown:
            if stages := node.op.stages(node.input_shapes):
                say(f"# {node.path}: stages\n{stages}\n")
            for name, source in network.sources(node.path).items():
                say(f"# {node.path}: {name}\n{source}")
    print_table(COLUMNS, rows)
    say(f"One batch of {batch.items:,} items on {config.threads} thread(s), without the optimiser or batching.")

    for path, profile in profiles.items():
        result.metrics[f"profile/{path}/forward_s"] = profile.forward_s
        result.metrics[f"profile/{path}/backward_s"] = profile.backward_s
    # Only now, so that loading MLflow doesn't compete with what is timed.
    tags = {"task": "profile", "sweep": job.sweep}
    tracker = Tracker.start(config.tracking, job.folder, job.run_name or "profile", config.name, tags=tags)
    tracker.provenance(job.command, None)
    tracker.table("profile", COLUMNS, rows)
    tracker.finish("finished")
    result.run_id = tracker.run_id


def _figures(profiles: Sequence[NodeProfile], whole: Sequence[NodeProfile]) -> list[str]:
    forward, backward = sum(p.forward_s for p in profiles), sum(p.backward_s for p in profiles)
    flops, seconds = sum(p.flops for p in profiles), forward + backward
    return [
        f"{forward * 1e3:.3f}",
        f"{backward * 1e3:.3f}",
        f"{seconds / (sum(p.forward_s + p.backward_s for p in whole) or 1):.0%}",
        f"{flops / seconds / 1e9:.1f}" if flops and seconds else "-",
        f"{sum(p.bytes for p in profiles) / 1e6:.2f}",
    ]


TASK = Task(run, reads=("model", "data", "batching", "checkpoint", "node"), options=Options)
