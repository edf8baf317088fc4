import json

import pytest

from ops.base.errors import InputError
from ops.plan.initialisers import Init
from runner.graph.overrides import apply
from tests.runner.graph.models import CLASSIFIER, PAIR, build, read

STACK = """
blocks:
  layer:
    inputs: [x]
    args: {size: 4, slope: 1}
    nodes:
      fc: {op: dense, input: x, size: $size}
      act: {op: formula, input: fc, formula: x * sigmoid($slope * x)}
  tower:
    inputs: [x]
    args: {width: 3, height: 2}
    nodes:
      layers: {block: layer, input: x, size: $width, slope: 1.5, repeat: $height}
nodes:
  a: {block: tower, input: point, height: 3}
  b: {block: tower, input: point, share: a}
"""


def changed(text, **overrides):
    model = read(text)
    for key, value in overrides.items():
        apply(model, key.replace("__", "."), value)
    return model


def test_order_is_free_and_shapes_are_inferred():
    model = read(CLASSIFIER)
    model["nodes"] = dict(reversed(model["nodes"].items()))
    graph = build(model)
    assert list(graph.nodes) == ["embed", "norm", "rnn", "pool", "logits", "loss"]
    assert graph.nodes["logits"].parameters["weight"].shape == (3, 5)
    assert (list(graph.fields), list(graph.outputs)) == (["words", "label"], ["logits"])
    assert [node.path for node in graph.needed_for(["norm"])] == ["embed", "norm"]


def test_several_losses_and_chosen_outputs():
    graph = build("""
    outputs: [hidden, guess]
    nodes:
      hidden: {op: dense, inputs: [point], size: 4}
      guess: {op: dense, input: hidden, size: label.classes}
      classify: {op: cross_entropy, input: guess, target: label}
      rebuild: {op: mse, input: hidden, target: point, weight: 0.25}
    """)
    assert [(node.path, node.op.weight) for node in graph.losses] == [("classify", 1), ("rebuild", 0.25)]
    assert graph.outputs == ("hidden", "guess")


def test_a_shared_block_inherits_arguments_and_overrides():
    graph = build(changed(PAIR, left__embed__size=9, left__rnn__frozen=True))
    assert graph.nodes["both"].inputs == ("left.pool", "right.pool")
    assert graph.nodes["right.embed"].inputs == ("other",)
    assert graph.nodes["right.embed"].op.size == 9
    rnn = graph.nodes["right.rnn"]
    assert (rnn.op.size, rnn.weight_name("U_i"), rnn.frozen) == (6, "left.rnn.U_i", True)


def test_reuse_is_not_sharing():
    graph = build(changed(PAIR, right__share=None))
    assert (graph.nodes["right.rnn"].share, graph.nodes["right.rnn"].op.size) == (None, 5)


def test_blocks_nest_repeat_and_share():
    graph = build(STACK)
    assert graph.outputs == ("a.layers.2.act", "b.layers.2.act")
    assert graph.nodes["b.layers.1.fc"].inputs == ("b.layers.0.act",)
    assert graph.nodes["b.layers.1.fc"].share == "a.layers.1.fc"
    assert graph.nodes["b.layers.2.act"].op.formula == "x * sigmoid(1.5 * x)"


def test_overrides_reach_every_copy_or_one():
    graph = build(changed(STACK, a__layers__fc__bias=False, a__layers__1__fc__size=7, a__layers__2__size=2))
    for use in "ab":
        copies = [graph.nodes[f"{use}.layers.{index}.fc"].op for index in range(3)]
        assert [(op.size, op.bias) for op in copies] == [(3, False), (7, False), (2, False)]


def test_a_chain_of_shares_leads_to_the_owner():
    graph = build("""
    nodes:
      c: {input: b, share: b}
      b: {input: a, share: a}
      a: {op: dense, input: point, size: 4, frozen: true}
    """)
    assert [(node.share, node.frozen) for node in graph.nodes.values()] == [(None, True), ("a", True), ("a", True)]


def test_changing_the_op_drops_stale_options():
    assert build(changed(CLASSIFIER, rnn__op="dense")).nodes["rnn"].op.size == 5
    assert build(changed(PAIR, left__rnn__op="dense")).nodes["right.rnn"].op.name == "dense"
    with pytest.raises(InputError, match="sise"):
        build(changed(CLASSIFIER, rnn__sise=3, rnn__op="dense"))


def test_an_override_leaves_an_aliased_node_alone():
    node = {"op": "dense", "input": "point", "size": 2}
    model = {"nodes": {"a": node, "b": node}}
    apply(model, "a.size", 3)
    assert [node.op.size for node in build(model).nodes.values()] == [3, 2]


def test_init_for_matrices_by_pattern_and_by_name():
    model = changed(CLASSIFIER, rnn__init={"U_i": 2, "U_*": "orthogonal", "kind": "he"}, logits__init="glorot")
    apply(model, "logits.init.bias", 0.5)
    nodes = build(model).nodes
    init = nodes["rnn"].init
    assert (init["U_i"], init["U_f"], init["W_i"]) == (Init("constant", value=2), Init("orthogonal"), Init("he"))
    assert "b_f" not in init
    assert nodes["logits"].init == {"weight": Init("glorot"), "bias": Init("constant", value=0.5)}


def test_frozen_and_init_of_a_block_reach_its_nodes():
    nodes = build(changed(PAIR, left__frozen=True, left__init="he", left__embed__frozen=False)).nodes
    assert [nodes[f"right.{name}"].frozen for name in ("embed", "rnn")] == [False, True]
    assert nodes["left.rnn"].init["W_i"] == Init("he")


CELL = "{state: [h], matrices: [W], equations: {h: %s(W @ x + prev.h)}}"


def test_cells_come_from_the_model_then_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "conf/cell/lstm.yaml"
    file.parent.mkdir(parents=True)
    file.write_text(CELL % "relu")
    stored = build(CLASSIFIER).to_mapping()
    assert "tanh" in build(f"{CLASSIFIER}cells: {{lstm: {CELL % 'tanh'}}}").nodes["rnn"].op.cell.equations["h"]

    file.write_text("state: [h]\nmatrices: [W]\nequations:\n  h: tanh(W @ y)\n")
    assert "relu" in build(stored).nodes["rnn"].op.cell.equations["h"]
    with pytest.raises(InputError, match=r"conf/cell/lstm.yaml:4: "):
        build(CLASSIFIER)


@pytest.mark.parametrize("text", [CLASSIFIER, PAIR, STACK])
def test_the_stored_form_builds_the_same_graph(text):
    graph = build(text)
    stored = json.loads(json.dumps(graph.to_mapping()))
    again = build(stored)
    assert (again.to_mapping(), list(again.nodes), again.blocks) == (stored, list(graph.nodes), graph.blocks)


@pytest.mark.parametrize(("key", "value"), [("a.layers.fc.size", 3), ("b.layers.act.op", "tanh"), ("a.frozen", True)])
def test_an_override_means_the_same_before_and_after_storing(key, value):
    written, stored = read(STACK), build(STACK).to_mapping()
    for model in (written, stored):
        apply(model, key, value)
    assert build(stored).to_mapping() == build(written).to_mapping()


def test_overrides_on_the_stored_form():
    stored = build(STACK).to_mapping()
    apply(stored, "a.layers.1.act.formula", "tanh(x)")
    apply(stored, "a.height", 3)
    assert build(stored).nodes["a.layers.1.act"].op.formula == "tanh(x)"
    with pytest.raises(InputError, match="already expanded"):
        apply(stored, "a.height", 4)
    with pytest.raises(InputError, match="Did you mean 'a.layers.1.fc'"):
        apply(stored, "a.layers.1.fcc.size", 4)


@pytest.mark.parametrize(
    ("override", "value", "key", "words"),
    [
        ("logits.input", "bot", "", ["'logits' reads 'bot'", "Did you mean 'both'?"]),
        ("logits.input", "left.rn", "", ["Did you mean 'left.rnn'?"]),
        ("logits.input", ["left", "right"], "", ["takes 1 input"]),
        ("logits.input", "words", "", ["'logits'", "embedding"]),
        ("logits.op", "dence", "", ["'logits'", "Did you mean 'dense'?"]),
        ("logits.sise", 3, "", ["'logits'", "Did you mean 'size'?"]),
        ("logits.cell", "lstm", "", ["cell: null"]),
        ("logits.size", "big", "", ["'logits'", "whole number"]),
        ("logits.size", 0, "", ["'logits'", "at least 1"]),
        ("logits.size", "lable.classes", "", ["Did you mean 'label.classes'?"]),
        ("logits.target", "label", "", ["not a loss"]),
        ("logits.frozen", 2, "", ["true or false"]),
        ("logits.init", "glorrot", "logits.init.kind", ["Did you mean 'glorot'?"]),
        ("logits.init.wieght", 0, "", ["Did you mean 'weight'?"]),
        ("logits.init", {"kind": "normal", "value": 2}, "", ["set scale"]),
        ("logits.share", "left", "", ["can't share"]),
        ("logits.share", "nobody", "", ["doesn't exist"]),
        ("logits.share", "left.embed", "", ["'logits'", "[3, 12]", "[7, 4]"]),
        ("logit.size", 3, "logit", ["Did you mean 'logits'?"]),
        ("both.init", "he", "", ["no matrices"]),
        ("both.input", ["left", "logits"], "logits.input", ["cycle", "'both' reads 'logits' reads 'both'"]),
        ("both.input", ["left", "loss"], "", ["reads the loss"]),
        ("loss.target", "lable", "", ["Did you mean 'label'?"]),
        ("loss.target", "both", "", ["must hold classes"]),
        ("left.block", "encodr", "", ["Did you mean 'encoder'?"]),
        ("left.sise", 3, "", ["Did you mean 'size'?"]),
        ("left.size", -1, "", ["'left.rnn'", "at least 1"]),
        ("left.cell", "lstn", "", ["'left.rnn'", "Did you mean 'lstm'?"]),
        ("left.rn.size", 3, "left.rn", ["Did you mean 'rnn'?"]),
        ("left.rnn.sise", 3, "", ["'left.rnn'", "Did you mean 'size'?"]),
        ("left.rnn.input", "both", "", ["only through its `inputs`"]),
        ("left.rnn", 3, "", ["mapping"]),
        ("left.input", "wrds", "", ["Did you mean 'words'?"]),
        ("left.input", ["words", "other"], "", ["takes 1 input"]),
        ("left.share", "right", "", ["circle"]),
        ("left.repeat", 0, "", ["repeat must be"]),
        ("right.size", 3, "right.share", ["'right.rnn'", "'left.rnn'", "[3, 4]", "[6, 4]"]),
        ("right.frozen", True, "", ["set frozen there"]),
        ("right.init", "he", "", ["set init there"]),
        ("right.rnn.init", "he", "", ["set init there"]),
        ("label", {"op": "relu", "input": "both"}, "", ["name of a data field"]),
    ],
)
def test_errors_give_the_key_the_node_and_a_way_out(override, value, key, words):
    model = read(PAIR)
    apply(model, override, value)
    with pytest.raises(InputError) as caught:
        build(model)
    assert caught.value.key == f"model.nodes.{key or override}"
    assert all(word in caught.value.message for word in words), caught.value.message


@pytest.mark.parametrize(
    ("old", "new", "key", "words"),
    [
        ("$size", "$sise", "blocks.encoder.nodes.rnn.size", "Did you mean 'size'?"),
        ("input: embed", "input: embd", "blocks.encoder.nodes.rnn.input", "Did you mean 'embed'?"),
        ("args:", "arg:", "blocks.encoder.arg", "Did you mean 'args'?"),
        ("cell: lstm}", "cell: lstm, pool: 1}", "blocks.encoder.nodes.pool", "Rename one"),
        ("\nnodes:", "\nnode:", "node", "Did you mean 'nodes'?"),
        ("  both:", "  a.b:", "nodes.a.b", "holds a dot"),
        ("{op: concat", "{opp: concat", "nodes.both.opp", "Did you mean 'op'?"),
        (", size: label.classes", "", "nodes.logits", "needs the option 'size'"),
        (", target: label", "", "nodes.loss", "needs a `target`"),
    ],
)
def test_errors_in_the_file(old, new, key, words):
    with pytest.raises(InputError) as caught:
        build(PAIR.replace(old, new))
    assert (caught.value.key, words in caught.value.message) == (f"model.{key}", True), caught.value.message


def test_a_long_chain_needs_no_recursion():
    nodes = {f"n{index}": {"op": "relu", "input": f"n{index - 1}" if index else "point"} for index in range(3000)}
    assert list(build({"nodes": dict(reversed(nodes.items()))}).nodes) == list(nodes)


def nested(depth, copies, argument="$a"):
    blocks = {"b0": {"inputs": ["x"], "args": {"a": 1}, "nodes": {"n": {"op": "relu", "input": "x"}}}}
    for level in range(1, depth):
        use = {"block": f"b{level - 1}", "input": "x", "repeat": copies, "a": argument}
        blocks[f"b{level}"] = {"inputs": ["x"], "args": {"a": 1}, "nodes": {"n": use}}
    return {"blocks": blocks, "nodes": {"top": {"block": f"b{depth - 1}", "input": "point"}}}


def deep_list(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (nested(40, None), "deeper than the limit"),
        (nested(20, 9), "10,000 nodes"),
        (nested(20, None, "$a" * 9), "limit"),
        (nested(20, None, ["$a"] * 9), "limit"),
        ({"nodes": {"a": {"op": "relu", "input": deep_list(5000)}}}, "limit"),
        ({"blocks": {"b": {"nodes": {"n": {"block": "b"}}}}, "nodes": {"n": {"block": "b"}}}, "contains itself"),
    ],
)
def test_limits(model, words):
    with pytest.raises(InputError, match=words):
        build(model)


def test_names_in_a_change_are_those_of_the_block():
    graph = build(changed(PAIR, left__pool__input="embed"))
    assert [graph.nodes[f"{use}.pool"].inputs for use in ("left", "right")] == [("left.embed",), ("right.embed",)]


@pytest.mark.parametrize(("part", "path"), [("expanded", "b.layers"), ("nodes", "b.layers.2.act")])
def test_a_stored_form_with_a_part_missing_is_refused(part, path):
    stored = build(STACK).to_mapping()
    del stored[part][path], stored["outputs"]
    with pytest.raises(InputError, match="block"):
        build(stored)
