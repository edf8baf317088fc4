"""A plain layered layout, for machines without Graphviz. It has no frames: titles hold whole paths."""

import statistics
import unicodedata
from dataclasses import dataclass, field

from runner.picture.diagram import COLOURS, Arrow, Box, Diagram

FONT_SIZE = 12
LETTER = 7.3  # the width of a letter in a monospaced font of that size
LINE = 16
GAP = 34
PADDING = 8
MAX_WAYPOINTS = 20_000

Point = tuple[float, float]


@dataclass
class Sketch:
    """Shapes that both SVG and PNG can draw, with y going down."""

    width: float
    height: float
    lines: list[tuple[list[Point], bool]] = field(default_factory=list)  # and whether it is dashed
    heads: list[list[Point]] = field(default_factory=list)
    rectangles: list[tuple[Point, Point, str]] = field(default_factory=list)  # corners and colour
    texts: list[tuple[Point, str, bool]] = field(default_factory=list)  # left end of the baseline, and whether bold


@dataclass(eq=False)
class _Slot:
    """A box, or the point where a long arrow passes through a layer."""

    box: Box | None
    above: list["_Slot"] = field(default_factory=list)
    x: float = 0.0  # of its centre
    top: float = 0.0
    layer_height: float = 0.0

    @property
    def texts(self) -> list[str]:
        box = self.box
        return [box.title, *box.lines, *([f"reads {box.loop}"] if box.loop else []), *box.code] if box else []

    @property
    def width(self) -> float:
        return max(map(_width, self.texts)) + 2 * PADDING if self.box else 0.0

    @property
    def height(self) -> float:
        return len(self.texts) * LINE + PADDING if self.box else self.layer_height


def sketch(diagram: Diagram) -> Sketch:
    ranks = _ranks(diagram)
    slots = {box.id: _Slot(box) for box in diagram.boxes}
    layers: list[list[_Slot]] = [[] for _ in range(max(ranks.values()) + 1)]
    for name, slot in slots.items():
        layers[ranks[name]].append(slot)
    routes, waypoints = [], 0
    for arrow in diagram.arrows:
        between = range(ranks[arrow.start] + 1, ranks[arrow.end]) if waypoints < MAX_WAYPOINTS else range(0)
        route = [slots[arrow.start], *(_Slot(None) for _ in between), slots[arrow.end]]
        waypoints += len(between)
        for rank, slot in zip(between, route[1:]):
            layers[rank].append(slot)
        if ranks[arrow.start] < ranks[arrow.end]:
            for upper, lower in zip(route, route[1:]):
                lower.above.append(upper)
        routes.append((arrow, route))

    result = _place(layers, diagram.caption)
    for arrow, route in routes:
        _draw_arrow(result, arrow, route)
    for box, slot in zip(diagram.boxes, slots.values()):
        left = slot.x - slot.width / 2
        result.rectangles.append(((left, slot.top), (left + slot.width, slot.top + slot.height), COLOURS[box.kind]))
        for index, text in enumerate(slot.texts):
            x = left + PADDING if index >= len(slot.texts) - len(box.code) else slot.x - _width(text) / 2
            result.texts.append(((x, slot.top + (index + 1) * LINE), text, index == 0))
    return result


def _width(text: str) -> float:
    return LETTER * sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _ranks(diagram: Diagram) -> dict[str, int]:
    """Each box goes below all that it reads, and a field just above its first reader."""
    arrows = [arrow for arrow in diagram.arrows if arrow.kind in ("data", "target")]
    below: dict[str, list[str]] = {box.id: [] for box in diagram.boxes}
    unmet = dict.fromkeys(below, 0)
    for arrow in arrows:
        below[arrow.start].append(arrow.end)
        unmet[arrow.end] += 1
    sources = [name for name, count in unmet.items() if not count]
    ranks, ready = dict.fromkeys(below, 0), list(sources)
    while unmet:
        name = ready.pop() if ready else next(iter(unmet))  # drawing shared weights once can make a cycle
        del unmet[name]
        for lower in below[name]:
            if lower in unmet:
                ranks[lower] = max(ranks[lower], ranks[name] + 1)
                unmet[lower] -= 1
                if not unmet[lower]:
                    ready.append(lower)
    return ranks | {name: min((ranks[lower] for lower in below[name]), default=1) - 1 for name in sources}


def _place(layers: list[list[_Slot]], caption: list[str]) -> Sketch:
    top = float(PADDING * 2)
    for layer in layers:
        wishes = {slot: statistics.fmean(upper.x for upper in slot.above) for slot in layer if slot.above}
        layer.sort(key=lambda slot: wishes.get(slot, float("inf")))
        right, height = 0.0, max((slot.height for slot in layer), default=0)
        for slot in layer:
            slot.x, slot.top, slot.layer_height = right + slot.width / 2, top, height
            right += slot.width + GAP * 1.5
        shift = statistics.fmean(wish - slot.x for slot, wish in wishes.items()) if wishes else 0
        for slot in layer:
            slot.x += shift
        top += height + GAP
    slots = [slot for layer in layers for slot in layer]
    left = min(slot.x - slot.width / 2 for slot in slots) - 2 * PADDING
    for slot in slots:
        slot.x -= left
    width = max(*(slot.x + slot.width / 2 for slot in slots), *(_width(line) + 2 * PADDING for line in caption))
    result = Sketch(width + 2 * PADDING, top + len(caption) * LINE)
    result.texts += [((2 * PADDING, top + index * LINE), line, False) for index, line in enumerate(caption)]
    return result


def _draw_arrow(result: Sketch, arrow: Arrow, route: list[_Slot]) -> None:
    first, last = route[0], route[-1]
    if first.top == last.top:
        y = first.top + min(first.height, last.height) / 2
        points = [(first.x + first.width / 2, y), (last.x - last.width / 2, y)]
    else:
        points = [(first.x, first.top + first.height), (first.x, first.top + first.layer_height)]
        points += [(slot.x, y) for slot in route[1:-1] for y in (slot.top, slot.top + slot.layer_height)]
        reach = last.width / 3
        points.append((last.x + max(-reach, min(reach, (points[-1][0] - last.x) / 3)), last.top))
    if arrow.kind == "backward":
        points.reverse()
    result.lines.append((points, arrow.kind == "target"))
    tail, tip = complex(*points[-2]), complex(*points[-1])
    step = (tip - tail) / (abs(tip - tail) or 1)
    result.heads.append([(corner.real, corner.imag) for corner in (tip, tip - step * (8 + 3j), tip - step * (8 - 3j))])
    if arrow.kind == "both":
        result.heads.append([(tail.real + tip.real - x, y) for x, y in result.heads[-1]])
    if arrow.label:
        middle = (tail + tip) / 2
        result.texts.append(((middle.real - _width(arrow.label) / 2, middle.imag - 4), arrow.label, False))
