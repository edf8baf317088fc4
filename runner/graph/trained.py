"""The graph that a checkpoint holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.upgrade import upgraded_model
from runner.graph.assemble import assemble
from runner.graph.ensemble import ensemble_of, stored_size
from runner.graph.graph import Graph
from runner.store.checkpoint import Checkpoint, load_checkpoint


def open_trained(folder: Path, key: str | None = None) -> tuple[Checkpoint, Graph]:
    """`key` is the setting that named the checkpoint. Keys inside its config mean nothing to the caller's user."""
    try:
        checkpoint = load_checkpoint(folder)
        return checkpoint, stored_graph(checkpoint)
    except InputError as error:
        raise InputError(error.message, key) from None
    except OSError as error:
        raise InputError(f"can't open the checkpoint {folder}: {error.strerror}.", key) from None


def stored_graph(checkpoint: Checkpoint) -> Graph:
    def refuse(*_: object) -> NoReturn:
        raise InputError(f"the model stored in {checkpoint.path} is damaged.")

    # Only a hand-made file could hold cuts, and one could name its own checkpoint without end.
    model = checkpoint.config.get("model")
    if not isinstance(model, dict) or not isinstance(model.get("nodes"), dict):
        refuse()
    graph = assemble(upgraded_model(model), checkpoint.schema.shapes, checkpoint.schema.entries, refuse)
    graph = ensemble_of(graph, stored_size(checkpoint.config))
    check_weights(graph, checkpoint.weights, "Has the node's op changed?")
    return graph


def check_weights(graph: Graph, arrays: Mapping[str, Array], advice: str) -> None:
    expected = {
        node.weight_name(name): each.shape for node in graph.nodes.values() for name, each in node.parameters.items()
    }
    stored = {name: array.shape for name, array in arrays.items()}
    for name in expected | stored:
        if expected.get(name) != stored.get(name):
            here, there = (list(shapes[name]) if name in shapes else "absent" for shapes in (expected, stored))
            raise InputError(
                f"the weight {name} is {there} in the checkpoint, but would be {here} in this model. {advice}",
                f"model.nodes.{name.rpartition('.')[0]}",
            )
