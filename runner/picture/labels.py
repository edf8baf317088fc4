"""The words that describe a node, in pictures and in the summary table."""

import dataclasses
import math
from collections.abc import Iterable

from ops.cells.cell import Cell
from ops.network.node import Node
from ops.plan.structure import Shape
from runner.graph.graph import options_of

LONGEST_VALUE = 60


def one_line(text: object, limit: int = 200) -> str:
    """Return the text as one printable line, cut to `limit`."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return plain if len(plain) <= limit else plain[: limit - 1] + "…"


def shape_text(shape: Shape) -> str:
    return f"[{shape.level.name}, structure]" if shape.level.tree and shape.classes == 1 else str(shape)


def op_text(node: Node) -> str:
    """Describe a node's op by its name, its headline options, and those that differ from their defaults."""
    defaults = {option.name: option.default for option in dataclasses.fields(node.op)}
    headlines = {option.name for option in dataclasses.fields(node.op) if option.metadata.get("headline")}
    parts: list[str] = []
    for name, value in options_of(node).items():
        value = value.name if isinstance(value, Cell) else value
        if name in headlines:
            parts.insert(0, one_line(value, LONGEST_VALUE))
        elif value != defaults[name]:
            parts.append(f"{name}={one_line(str(value).lower() if isinstance(value, bool) else value, LONGEST_VALUE)}")
    return f"{node.op.name}({', '.join(parts)})" if parts else node.op.name


def parameter_count(nodes: Iterable[Node], trained_only: bool = False) -> int:
    """Count the parameters. Shared weights count once, and running statistics don't count."""
    sizes = {
        node.weight_name(name): math.prod(parameter.shape)
        for node in nodes
        for name, parameter in node.parameters.items()
        if parameter.kind != "statistic" and not (trained_only and (node.frozen or not parameter.trainable))
    }
    return sum(sizes.values())


def weights_text(nodes: list[Node], owner: str | None) -> str:
    """Describe the nodes' weights. `owner` is the node or block that they share them with."""
    if not (count := parameter_count(nodes)):
        return ""
    frozen = ", frozen" if all(node.frozen for node in nodes if node.parameters) else ""
    return f"same weights as {owner}{frozen}" if owner else f"{count:,} parameters{frozen}"
