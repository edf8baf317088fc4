import io
from xml.etree import ElementTree

import pytest
from PIL import Image
from rich.console import Console

from runner.picture.diagram import DrawConfig, make_diagram
from runner.picture.render import render
from runner.picture.summary import summary_table, totals
from tests.runner.graph.models import PAIR, build

NAMES = ['a"b', "<script>alert(1)</script>", "x\\N\\", "[bold]&amp;", "}; n0 -> n1 [", "`*é*` %% 中", "]]>"]


@pytest.fixture(params=["layered", "grid"])
def layout(request, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no `dot`
    if request.param == "grid":
        monkeypatch.setattr("runner.picture.render.MOST_LAYERED_BOXES", 0)
    return request.param


def diagram(**options):
    return make_diagram(build(PAIR), DrawConfig(**options))


def boxes(**options):
    return {box.title: box for box in diagram(**options).boxes}


def odd_graph():
    blocks = {name: {"inputs": ["in"], "nodes": {name: {"op": "relu", "input": "in"}}} for name in NAMES}
    nodes = {name: {"op": "dense", "input": "point", "size": 2} for name in NAMES}
    return build({"blocks": blocks, "nodes": nodes | {f"{name}!": {"block": name, "input": name} for name in NAMES}})


def test_boxes_give_shapes_and_count_shared_weights_once():
    found = boxes()
    assert found["left.embed"].lines == ["embedding(size=4)", "[words, id of 7] → [words, 4]", "28 parameters"]
    assert "same weights as left.embed" in found["right.embed"].lines
    assert totals(build(PAIR)).startswith(f"{28 + 4 * 6 * (4 + 6 + 1) + 3 * 13} parameters")


def test_depth_closes_blocks():
    found = boxes(depth=0)
    assert set(found) == {"words", "other", "label", "left", "right", "both", "logits", "loss"}
    assert "same weights as left" in found["right"].lines


@pytest.mark.parametrize("depth", [None, 0])
def test_shared_weights_drawn_once(depth):
    drawn = diagram(shared="once", depth=depth)
    titles = {box.id: box.title for box in drawn.boxes}
    assert not any(title.startswith("right") for title in titles.values())
    assert ("other", "left") in {(titles[arrow.start], titles[arrow.end][:4]) for arrow in drawn.arrows}
    assert b"also used as right" in render(drawn, "dot")


def test_cells_open_and_unroll():
    assert not boxes()["left.rnn"].code
    assert any(line.startswith("h = ") for line in boxes(cells=True)["left.rnn"].code)
    drawn = diagram(unroll=3)
    assert sum(box.title.startswith("lstm, step") for box in drawn.boxes) == 6
    assert [arrow.label for arrow in drawn.arrows if arrow.kind == "forward"] == ["h, c"] * 4


def test_names_stay_text_in_svg(layout):
    content = render(make_diagram(odd_graph(), DrawConfig(cells=True)), "svg")
    assert (b'class="cluster"' in content) == (layout == "layered")
    elements = list(ElementTree.fromstring(content).iter())
    assert not any(element.tag.endswith("script") for element in elements)
    assert set(NAMES) <= {element.text for element in elements if element.tag.endswith("text")}


def test_names_stay_text_in_mermaid_and_the_table():
    text = render(make_diagram(odd_graph(), DrawConfig()), "mermaid").decode()
    assert all(line.count('"') in (0, 2) for line in text.splitlines())
    assert not any(mark in text for mark in ("<script", "`", "%%", "&", "\\"))
    console = Console(file=io.StringIO(), width=300)
    console.print(summary_table(odd_graph()))
    assert all(name in console.file.getvalue() for name in NAMES)


def test_png(layout):
    image = Image.open(io.BytesIO(render(diagram(cells=True, unroll=2, tensors=True), "png")))
    assert image.format == "PNG" and len(image.convert("L").getcolors()) > 10


def test_a_model_too_tangled_for_layers_is_still_drawn(capfd):
    nodes = {"n0": {"op": "dense", "input": "point", "size": 2}}
    nodes |= {f"n{n}": {"op": "add", "input": [f"n{n - 1}", "n0"]} for n in range(1, 400)}
    assert b">n399<" in render(make_diagram(build({"nodes": nodes}), DrawConfig()), "svg")
    assert capfd.readouterr().err == ""
