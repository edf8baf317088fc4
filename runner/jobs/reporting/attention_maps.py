"""Pictures of where a model's attention goes, for a few examples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.layers.abilities import MapsAttention, RunsCell
from ops.layers.base import Context
from ops.network.network import Network
from ops.plan.structure import EXAMPLE, Batch, Level, previous_of
from runner.inference.model import Model
from runner.isolation import rows
from runner.isolation.case import weights_of
from runner.tracking.figures import Draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXAMPLES = 3
LONGEST = 24
MOST_NODES = 4
MOST_HEADS = 4
LONGEST_TOKEN = 14


class Map(NamedTuple):
    path: str
    probabilities: Array  # [heads, queries, keys]
    queries: Sequence[str]
    keys: Sequence[str]


def attention_figures(model: Model, batch: Batch) -> Iterator[tuple[str, Draw]]:
    """A figure for each of the batch's first examples, cut short. Of many nodes it shows some from first to last."""
    nodes = [node for node in model.graph.nodes.values() if isinstance(node.op, MapsAttention)]
    nodes = [node for node in nodes if not isinstance(node.op, RunsCell) or node.op.cell.attends]
    nodes = [nodes[index] for index in np.linspace(0, len(nodes) - 1, min(len(nodes), MOST_NODES)).round().astype(int)]
    if not nodes:
        return
    read = [name for node in nodes for name in node.inputs]
    network = Network(model.graph.needed_for(node.path for node in nodes), model.parameters, keep=read)
    fields = {name: shape for name, shape in network.shapes.items() if name not in network.nodes}
    # A decoder's row is labelled with the token that it writes, so that its map is an alignment.
    written = {name: shape for name, shape in model.graph.fields.items() if previous_of(name) in fields}
    fields = written | fields
    for example in range(min(EXAMPLES, batch.layouts[EXAMPLE.name].rows)):
        one, _ = rows.select(batch, fields, [example], longest=LONGEST)
        network.forward(one)
        maps = []
        for node in nodes:
            assert isinstance(node.op, MapsAttention)
            inputs = list(map(network.value, node.inputs))
            context = Context(node.input_shapes, one.layouts)
            for probabilities in node.op.attention_maps(inputs, weights_of(node, model.parameters), context)[:1]:
                tokens = (_tokens(model, one, node.input_shapes[end].level) for end in (0, -1))
                maps += [Map(node.path, probabilities[:MOST_HEADS], *tokens)] if probabilities.size else []
        if maps:
            yield f"attention/example-{example + 1}", partial(_draw, maps=maps)


def _tokens(model: Model, batch: Batch, level: Level) -> list[str]:
    for name, ids in sorted(batch.values.items(), key=lambda item: previous_of(item[0]) not in batch.values):
        field = model.schema.fields[name]
        if field.vocabulary and field.shape.level == level:
            return [_visible(token) for token in field.vocabulary.decode(ids)]
    return [str(place + 1) for place in range(batch.layouts[level.name].rows)]


def _visible(token: str) -> str:
    return (token.replace(" ", "·") if token.isprintable() else repr(token)[1:-1])[:LONGEST_TOKEN]


def _draw(figure: Figure, maps: Sequence[Map]) -> None:
    heads = max(len(each.probabilities) for each in maps)
    figure.set_size_inches(2.8 * heads, 3.3 * len(maps))
    figure.subplots_adjust(wspace=0.06, hspace=0.35)
    for row, (path, probabilities, queries, keys) in enumerate(maps):
        for head, square in enumerate(probabilities):
            axes = figure.add_subplot(len(maps), heads, row * heads + head + 1)
            axes.imshow(square, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
            axes.set_title(f"{path}, head {head + 1}", size=8)
            axes.set(xticks=[], yticks=[])  # ticks take far longer to draw than plain text
            for place, key in enumerate(keys[: square.shape[1]]):
                axes.text(place, len(square) - 0.3, key, size=7, ha="center", va="top", rotation=90 * (len(key) > 2))
            for place, query in enumerate(queries[: len(square)] if head == 0 else ()):
                axes.text(-0.8, place, query, size=7, ha="right", va="center")
