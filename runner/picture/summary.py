"""The graph as a table."""

from rich import box
from rich.table import Table
from rich.text import Text

from ops.layers.base import Loss
from runner.graph.graph import Graph
from runner.picture.diagram import twin_blocks
from runner.picture.labels import one_line, op_text, parameter_count, weights_text


def summary_table(graph: Graph, depth: int | None = None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Node", "Op", "Reads", "Output", "Parameters"):
        table.add_column(heading, justify="right" if heading == "Parameters" else "left", overflow="fold")

    def visible(path: str) -> str:
        return path if depth is None else ".".join(path.split(".")[: depth + 1])

    twins = twin_blocks(graph)
    for path in dict.fromkeys(map(visible, graph.nodes)):
        last = graph.nodes[graph.resolve(path)]
        nodes = graph.under(path) if path in graph.blocks else [last]
        op = f"block {graph.blocks[path].name}" if path in graph.blocks else op_text(last)
        reads = dict.fromkeys(visible(name) for node in nodes for name in node.inputs if visible(name) != path)
        weights = weights_text(nodes, twins.get(path) if path in graph.blocks else last.share)
        output = "loss" if isinstance(last.op, Loss) else last.shape
        cells = (path, op, ", ".join(reads), output, weights.replace(" parameters", "").replace("same weights ", ""))
        table.add_row(*(Text(one_line(cell)) for cell in cells))
    return table


def totals(graph: Graph) -> str:
    count = parameter_count(graph.nodes.values())
    frozen = parameter_count(node for node in graph.nodes.values() if node.frozen)
    return f"{count:,} parameters ({count * 4 / 1e6:,.1f} MB): {count - frozen:,} trainable, {frozen:,} frozen."
