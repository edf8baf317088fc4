"""A diagram as a Mermaid flowchart."""

import re

from runner.picture.diagram import COLOURS, Diagram

LINKS = {"data": "-->", "target": "-.->", "forward": "==>", "backward": "==>", "both": "<==>"}


def to_mermaid(diagram: Diagram) -> str:
    lines = ["flowchart TD", *_members(diagram, None, "  ")]
    lines += [f'  {box.id} ==>|"{_text(box.loop)}"| {box.id}' for box in diagram.boxes if box.loop]
    for arrow in diagram.arrows:
        start, end = (arrow.end, arrow.start) if arrow.kind == "backward" else (arrow.start, arrow.end)
        label = f'|"{_text(arrow.label)}"|' if arrow.label else ""
        lines.append(f"  {start} {LINKS[arrow.kind]}{label} {end}")
    lines += [f"  classDef {kind}Box fill:{colour},stroke:#687078,color:#000" for kind, colour in COLOURS.items()]
    return "\n".join(lines) + "\n"


def _members(diagram: Diagram, frame: str | None, indent: str) -> list[str]:
    lines = []
    for box in diagram.boxes:
        if box.frame == frame:
            label = "<br/>".join([f"<b>{_text(box.title)}</b>", *map(_text, [*box.lines, *box.code])])
            shape = f'["{label}"]' if box.kind == "tensor" else f'("{label}")'
            lines.append(f"{indent}{box.id}{shape}:::{box.kind}Box")
    for name, inner in diagram.frames.items():
        if inner.parent == frame:
            title = _text(", ".join(inner.lines))
            lines.append(f'{indent}subgraph {name}["{title}"]')
            lines += [*_members(diagram, name, indent + "  "), f"{indent}end"]
    return lines


def _text(text: str) -> str:
    """Escape all but harmless characters, since Mermaid reads labels as HTML and as Markdown."""
    return re.sub(r"[^\w ,.=()→…]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"#{ord(match[0])};", text)
