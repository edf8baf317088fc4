"""A diagram as the bytes of a file. pygraphviz holds Graphviz, so no `dot` has to be installed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from runner.picture.diagram import Diagram
from runner.picture.dot import to_graphviz
from runner.picture.mermaid import to_mermaid

# Past these, the layered layout takes minutes, and can't be interrupted.
MOST_LAYERED_BOXES = 500
MOST_ROWS_CROSSED = 2000
GRID = {"packmode": "array_it4", "pack": "30", "splines": "line", "outputorder": "edgesfirst"}


def render(diagram: Diagram, format: str) -> bytes:
    if format == "mermaid":
        return to_mermaid(diagram).encode()
    if format == "dot":
        return str(to_graphviz(diagram).to_string()).encode()
    layered = len(diagram.boxes) <= MOST_LAYERED_BOXES and _rows_crossed(diagram) <= MOST_ROWS_CROSSED
    graph = to_graphviz(diagram, frames=layered)
    if not layered:
        graph.graph_attr.update(GRID)
    if format == "png":
        graph.graph_attr.update(dpi="120", size="64,64")
    with _quiet():
        return bytes(graph.draw(format=format, prog="dot" if layered else "osage"))


def _rows_crossed(diagram: Diagram) -> int:
    """Count the rows that all the arrows cross. The layout has to place a point for each crossing."""
    sources: dict[str, list[str]] = {box.id: [] for box in diagram.boxes}
    order = {box.id: place for place, box in enumerate(diagram.boxes)}
    arrows = [sorted((arrow.start, arrow.end), key=order.__getitem__) for arrow in diagram.arrows]
    for start, end in arrows:
        sources[end].append(start)
    row: dict[str, int] = {}
    for box in sources:
        row[box] = 1 + max((row.get(source, 0) for source in sources[box]), default=0)
    return sum(row[end] - row[start] for start, end in arrows)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence standard error, where the wheel's Fontconfig complains of each newer setting on the system."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
