"""Time each node.

node=PATH           show only this node or block
profile.repeats=N   also profile.source=true, which prints the compiler's stages and the generated kernels
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from ops.base.errors import InputError
from ops.layers.abilities import IsCompiled
from ops.network.network import Network, NodeProfile
from ops.network.node import Node
from ops.network.optimizer import Optimizer
from ops.plan.compute import Compute, chosen_precision
from ops.runtime.timing import ThreadUse, thread_use
from runner.base.console import print_table, say, show_compiling
from runner.batching import Batcher
from runner.config.schema import Config
from runner.config.task import Task
from runner.data.load import Dataset
from runner.inference.model import Model
from runner.jobs.job import Job
from runner.jobs.models import chosen_checkpoint, first_batch, model_and_data
from runner.store.results import Result
from runner.tracking.tracker import Tracker

COLUMNS = ("node", "op", "forward ms", "backward ms", "share", "GFLOP/s", "memory MB")
STEPS_PER_REPEAT = 5


@dataclass(frozen=True)
class ProfileConfig:
    repeats: int = 10  # how many times to time each node
    source: bool = False  # also print the generated kernels

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise InputError(f"repeats must be at least 1, not {self.repeats}.", "repeats")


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
    network = _network(config, model, nodes)
    profiles = network.profile(batch, config.options.profile.repeats)

    whole = list(profiles.values())
    rows = [[node.path, node.op.name, *_figures([profiles[node.path]], whole)] for node in shown]
    rows.append(["whole model", "", *_figures(whole, whole)])
    if config.options.profile.source:
        for node in shown:
            if isinstance(node.op, IsCompiled):
                stages = node.op.stages(node.input_shapes)
                say(f"# {node.path}: stages\n{stages}\n")
            for name, source in network.sources(node.path).items():
                say(f"# {node.path}: {name}\n{source}")
    print_table(COLUMNS, rows)
    say(
        f"One batch of {batch.items:,} items on {config.threads} thread(s), unfused, without the optimiser or batching."
    )
    if config.threads > 1 and model.graph.losses:
        use = _whole_steps(config, model, dataset)
        say(f"Of a whole step, {use.serial:.1%} is serial, and threads wait for each other in {use.waiting:.1%}.")
        result.metrics |= {"profile/serial": use.serial, "profile/waiting": use.waiting}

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


def _network(config: Config, model: Model, nodes: Sequence[Node]) -> Network:
    compute = Compute(config.threads, chosen_precision(config.precision, training=True))
    return Network(nodes, model.parameters, compute, config.seed, padded=config.batching.chosen.pads)


def _whole_steps(config: Config, model: Model, dataset: Dataset) -> ThreadUse:
    """As training takes them, with batching and updates, but at a rate of zero."""
    nodes = model.graph.needed_for(node.path for node in model.graph.losses)
    batcher = Batcher(config.batching, dataset.splits["train"], nodes, config.seed)
    batches = itertools.chain.from_iterable(batcher.epoch(epoch, picking=True) for epoch in itertools.count())
    network = _network(config, model, nodes)
    optimizer = Optimizer(config.optimizer, model.parameters, nodes, config.threads, config.trainer.clip_norm)
    network.prepare(batcher.largest(), True)

    def take(steps: int) -> None:
        for step, batch in enumerate(itertools.islice(batches, steps)):
            optimizer.train(network, [batch], step, 0.0)
        optimizer.finish()

    model.parameters.zero_gradients()
    take(2)
    return thread_use(config.threads, lambda: take(STEPS_PER_REPEAT * config.options.profile.repeats))


def _figures(profiles: Sequence[NodeProfile], whole: Sequence[NodeProfile]) -> list[str]:
    forward, backward = sum(p.forward_s for p in profiles), sum(p.backward_s for p in profiles)
    flops = sum(p.flops for p in profiles)
    seconds = forward + backward
    return [
        f"{forward * 1e3:.3f}",
        f"{backward * 1e3:.3f}",
        f"{seconds / (sum(p.forward_s + p.backward_s for p in whole) or 1):.0%}",
        f"{flops / seconds / 1e9:.1f}" if flops and seconds else "-",
        f"{sum(p.bytes for p in profiles) / 1e6:.2f}",
    ]


TASK = Task(
    run,
    reads=("model", "data", "batching", "optimizer", "trainer.clip_norm", "precision", "checkpoint", "node"),
    options=Options,
)
