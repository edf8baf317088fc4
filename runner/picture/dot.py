"""A diagram in Graphviz's language."""

import html

from pygraphviz import AGraph

from runner.picture.diagram import COLOURS, MEANINGS, Box, Diagram

FONT = "Helvetica,Arial,DejaVu Sans,sans-serif"
CODE_FONT = "Liberation Mono,Menlo,Courier New,monospace"
STATE = {"color": "#1c64b4", "fontcolor": "#1c64b4"}
FRAME = {"labeljust": "l", "labelloc": "t", "style": "rounded", "color": "#5a9e67", "fontcolor": "#2b6b38"}
FRAME["bgcolor"] = "#f7fcf8"
ARROWS = {
    "data": {"weight": "4"},
    "target": {"style": "dashed"},
    "forward": STATE,
    "backward": STATE | {"dir": "back"},
    "both": STATE | {"dir": "both"},
}


def to_graphviz(diagram: Diagram, frames: bool = True) -> AGraph:
    dot = AGraph(name="model", directed=True, strict=False)
    dot.graph_attr.update(fontname=FONT, fontsize="10", ranksep="0.3", nodesep="0.3", pad="0.15", newrank="true")
    dot.graph_attr["label"] = _caption(diagram)
    dot.node_attr.update(shape="box", style="filled,rounded", fontname=FONT, fontsize="10", color="#687078")
    dot.node_attr.update(margin="0.1,0.03", height="0.3")
    dot.edge_attr.update(fontname=FONT, fontsize="9", color="#495057", arrowsize="0.7")
    clusters = _clusters(dot, diagram) if frames else {}
    for box in diagram.boxes:
        style = {"tensor": "filled", "shared": "filled,rounded,dashed"}.get(box.kind, "filled,rounded")
        clusters.get(box.frame, dot).add_node(box.id, label=_label(box), fillcolor=COLOURS[box.kind], style=style)
        if box.loop:
            dot.add_edge(box.id, box.id, label=f"< {_text(box.loop).replace(' of the ', ' of the<BR/> ')}>", **STATE)
    frame_of = {box.id: box.frame for box in diagram.boxes}
    for row in diagram.rows if frames else ():
        clusters.get(frame_of[row[0]], dot).add_subgraph(name=f"row_{row[0]}", rank="same").add_nodes_from(row)
    for arrow in diagram.arrows:
        label = {"label": f"< {_text(arrow.label)} >"} if arrow.label else {}
        dot.add_edge(arrow.start, arrow.end, **label, **ARROWS[arrow.kind])
    return dot


def _clusters(dot: AGraph, diagram: Diagram) -> dict[str | None, AGraph]:
    clusters: dict[str | None, AGraph] = {None: dot}
    for name, frame in diagram.frames.items():  # each comes after its parent
        title, *rest = map(_text, frame.lines)
        label = "".join(f'{line}<BR ALIGN="LEFT"/>' for line in [f"<B>{title}</B>", *rest])
        clusters[name] = clusters[frame.parent].add_subgraph(name=name, label=f"<{label}>", **FRAME)
    return clusters


def _text(text: str) -> str:
    # Graphviz expands \N and \G even in HTML labels, and rejects an empty element.
    return html.escape(text).replace("\\", "\\\\").replace("]", "&#93;") or " "


def _label(box: Box) -> str:
    rows = [f'<FONT POINT-SIZE="12"><B>{_text(box.title)}</B></FONT>', *map(_text, box.lines)]
    cells = [f"<TR><TD>{row}</TD></TR>" for row in rows]
    if box.code:
        code = "".join(f'{_text(line)}<BR ALIGN="LEFT"/>' for line in box.code)
        font = f'<FONT FACE="{CODE_FONT}" POINT-SIZE="9">{code}</FONT>'
        cells.append(f'<TR><TD BGCOLOR="white" CELLPADDING="5">{font}</TD></TR><TR><TD HEIGHT="2"></TD></TR>')
    return _table("".join(cells))


def _caption(diagram: Diagram) -> str:
    kinds = [kind for kind in MEANINGS if any(box.kind == kind for box in diagram.boxes)]
    key = "".join(f'<TD BGCOLOR="{COLOURS[kind]}"> {MEANINGS[kind]} </TD>' for kind in kinds)
    lines = [f'<TR><TD COLSPAN="{len(kinds)}">{_text(line)}</TD></TR>' for line in ["", *diagram.caption]]
    return _table(f"{''.join(lines)}<TR>{key}</TR>")


def _table(rows: str) -> str:
    return f'<<TABLE BORDER="0" CELLSPACING="1" CELLPADDING="1">{rows}</TABLE>>'
