"""Explains training that has blown up."""

from collections.abc import Mapping
from pathlib import Path

from ops.base.arrays import Array
from ops.network.network import Network
from ops.plan.structure import Batch
from runner.graph.graph import Graph

REMEDIES = "A lower optimizer.lr, schedule.warmup or trainer.clip_norm=1 often helps."
GROWTH = {"training": 20, "validation": 1000}  # times the first loss; validation's targets may be on another scale


def describe_growth(first_loss: float | None, training: float | None, validation: float | None) -> str | None:
    """Say why training seems to have diverged, given its last losses, although every number stayed finite."""
    for what, loss in {"training": training, "validation": validation}.items():
        if first_loss is not None and loss is not None and loss > GROWTH[what] * max(first_loss, 1.0):
            course = f"the loss was {first_loss:.3g} at first, and the {what} loss ended at {loss:.3g}"
            return f"training diverged: {course}. {REMEDIES}"
    return None


def find_cause(
    graph: Graph, failed: Network, carried: Mapping[str, Array] | None, batches: list[Batch], step: int, folder: Path
) -> str:
    """Name the first node that isn't finite on whole `batches`. `carried` is None if they failed in evaluation."""
    from runner.isolation.blame import blame

    # An evaluator's network keeps few values, and training's would wait for the other ranks.
    alone = Network(failed.nodes.values(), failed.weights, failed.compute, failed.seed)
    alone.clock = failed.clock
    alone.set_state(carried or {})
    return blame(graph, failed.weights, alone, batches, step, folder, carried is not None)
