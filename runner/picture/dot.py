"""A diagram in Graphviz's language."""

import html

import graphviz

from runner.picture.diagram import COLOURS, MEANINGS, Box, Diagram

FONT = "Helvetica,Arial,DejaVu Sans,sans-serif"
CODE_FONT = "Liberation Mono,Menlo,Courier New,monospace"
STATE = {"color": "#1c64b4", "fontcolor": "#1c64b4"}
ARROWS = {
    "data": {"weight": "4"},
    "target": {"style": "dashed"},
    "forward": STATE,
    "backward": STATE | {"dir": "back"},
    "both": STATE | {"dir": "both"},
}


def to_dot(diagram: Diagram) -> str:
    dot = graphviz.Digraph("model")
    dot.attr(
        label=_caption(diagram), fontname=FONT, fontsize="10", ranksep="0.3", nodesep="0.3", pad="0.15", newrank="true"
    )
    dot.attr("node", shape="box", style="filled,rounded", fontname=FONT, fontsize="10", color="#687078")
    dot.attr("node", margin="0.1,0.03", height="0.3")
    dot.attr("edge", fontname=FONT, fontsize="9", color="#495057", arrowsize="0.7")
    _fill(dot, diagram, None)
    for box in diagram.boxes:
        if box.loop:
            dot.edge(box.id, box.id, f"< {_text(box.loop).replace(' of the ', ' of the<BR/> ')}>", **STATE)
    for arrow in diagram.arrows:
        dot.edge(arrow.start, arrow.end, f"< {_text(arrow.label)} >" if arrow.label else None, **ARROWS[arrow.kind])
    return str(dot.source)


def _fill(dot: graphviz.Digraph, diagram: Diagram, frame: str | None) -> None:
    boxes = {box.id: box for box in diagram.boxes if box.frame == frame}
    for box in boxes.values():
        style = {"tensor": "filled", "shared": "filled,rounded,dashed"}.get(box.kind)
        dot.node(box.id, _label(box), fillcolor=COLOURS[box.kind], style=style)
    for row in diagram.rows:
        if row[0] in boxes:
            with dot.subgraph(graph_attr={"rank": "same"}) as same:
                for name in row:
                    same.node(name)
    for name, inner in diagram.frames.items():
        if inner.parent == frame:
            with dot.subgraph(name=name) as cluster:
                title, *rest = map(_text, inner.lines)
                label = "".join(f'{line}<BR ALIGN="LEFT"/>' for line in [f"<B>{title}</B>", *rest])
                cluster.attr(label=f"<{label}>", labeljust="l", labelloc="t", style="rounded")
                cluster.attr(color="#5a9e67", fontcolor="#2b6b38", bgcolor="#f7fcf8")
                _fill(cluster, diagram, name)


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
