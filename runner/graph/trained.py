"""A checkpoint, opened together with its graph."""

from dataclasses import dataclass
from pathlib import Path

from ops.errors import InputError
from runner.graph.build import build_graph
from runner.graph.graph import Graph
from runner.training.checkpoint import Checkpoint, load_checkpoint


@dataclass(frozen=True)
class Trained:
    checkpoint: Checkpoint
    graph: Graph


def open_trained(folder: Path, key: str | None = None) -> Trained:
    """`key` is the setting that named the checkpoint. Keys inside its config mean nothing to the caller's user."""
    try:
        checkpoint = load_checkpoint(folder)
        model = checkpoint.config.get("model")
        specs = model.get("nodes") if isinstance(model, dict) else None
        # Only a hand-made file could hold blocks or cuts, and a cut could name its own checkpoint without end.
        if not isinstance(specs, dict) or any(
            not isinstance(spec, dict) or "checkpoint" in spec for spec in specs.values()
        ):
            raise InputError(f"the model stored in {folder} is damaged.")
        stored = {key: value for key, value in checkpoint.config["model"].items() if key != "blocks"}
        graph = build_graph(stored, checkpoint.schema.shapes)
    except InputError as error:
        raise InputError(error.message, key) from None
    except OSError as error:
        raise InputError(f"can't open the checkpoint {folder}: {error.strerror}.", key) from None
    for node in graph.nodes.values():
        for name, parameter in node.parameters.items():
            array = checkpoint.weights.get(node.weight_name(name))
            if array is None or array.shape != parameter.shape:
                needed = f"{node.weight_name(name)!r} of shape {list(parameter.shape)}"
                raise InputError(f"{folder} lacks the weight {needed}. Has the op {node.op.name!r} changed?", key)
    return Trained(checkpoint, graph)
