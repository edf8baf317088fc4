"""A diagram as the bytes of a file, laid out by Graphviz's `dot` where that is installed."""

import io
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from runner.picture.diagram import Diagram
from runner.picture.dot import to_dot
from runner.picture.layered import FONT_SIZE, Point, Sketch, sketch
from runner.picture.mermaid import to_mermaid

# Past these, dot takes minutes.
MAX_DOT_BOXES = 500
DOT_SECONDS = 20
MAX_PNG_SIDE = 8000
INK = "#495057"


def render(diagram: Diagram, format: str) -> bytes:
    if format in ("dot", "mermaid"):
        return (to_dot if format == "dot" else to_mermaid)(diagram).encode()
    return _run_dot(diagram, format) or (_svg if format == "svg" else _png)(sketch(diagram))


def _run_dot(diagram: Diagram, format: str) -> bytes | None:
    if not (program := shutil.which("dot")) or len(diagram.boxes) > MAX_DOT_BOXES:
        return None
    command = [program, f"-T{format}", *(["-Gdpi=120", "-Gsize=64,64"] if format == "png" else [])]
    try:
        source = to_dot(diagram).encode()
        return subprocess.run(command, input=source, capture_output=True, check=True, timeout=DOT_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def _svg(drawing: Sketch) -> bytes:
    def add(tag: str, **attributes: object) -> ElementTree.Element:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        return ElementTree.SubElement(root, tag, named)

    def path(points: list[Point]) -> str:
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)

    width, height = f"{drawing.width:.0f}", f"{drawing.height:.0f}"
    root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", width=width, height=height)
    root.attrib |= {"viewBox": f"0 0 {width} {height}", "font-family": "monospace", "font-size": str(FONT_SIZE)}
    add("rect", width=width, height=height, fill="white")
    for points, dashed in drawing.lines:
        add("polyline", points=path(points), fill="none", stroke=INK, stroke_dasharray="5,3" if dashed else "none")
    for points in drawing.heads:
        add("polygon", points=path(points), fill=INK)
    for (x, y), (right, bottom), colour in drawing.rectangles:
        add(
            "rect",
            x=round(x),
            y=round(y),
            width=round(right - x),
            height=round(bottom - y),
            rx=5,
            fill=colour,
            stroke=INK,
        )
    for (x, y), text, bold in drawing.texts:
        add("text", x=round(x), y=round(y), font_weight="bold" if bold else "normal").text = text
    return bytes(ElementTree.tostring(root, encoding="utf-8"))


def _png(drawing: Sketch) -> bytes:
    import matplotlib  # for its fonts, and it brings Pillow
    from PIL import Image, ImageDraw, ImageFont

    scale = min(1.5, MAX_PNG_SIDE / max(drawing.width, drawing.height))

    def scaled(*points: Point) -> list[Point]:
        return [(x * scale, y * scale) for x, y in points]

    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    names, size = ("DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf"), max(1, FONT_SIZE * scale)
    fonts = [ImageFont.truetype(folder / name, size) for name in names]
    image = Image.new("RGB", (round(drawing.width * scale) + 1, round(drawing.height * scale) + 1), "white")
    pen = ImageDraw.Draw(image)
    for points, dashed in drawing.lines:
        pen.line(scaled(*points), "#adb5bd" if dashed else INK, 2)
    for points in drawing.heads:
        pen.polygon(scaled(*points), INK)
    for corner, opposite, colour in drawing.rectangles:
        pen.rectangle(scaled(corner, opposite), colour, INK)
    for point, text, bold in drawing.texts:
        pen.text(scaled(point)[0], text, "black", fonts[bold], anchor="ls")
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()
