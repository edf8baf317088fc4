import shutil

import numpy as np
import pytest

import treadle
from ops.base.errors import InputError
from runner.graph.start import initial_weights
from tests.runner.graph.models import CLASSIFIER, PAIR, build, make_schema, save


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(model, schema=None):
    schema = schema or make_schema()
    return initial_weights(build(model, schema.shapes), schema, seed=1).arrays()


def test_a_cut_brings_its_weights_and_the_new_checkpoint_stands_alone():
    old = save("old", PAIR)
    model = """
    nodes:
      part: {checkpoint: old, start: other, end: right, input: words, weights: freeze}
      head: {op: dense, input: part, size: 2}
    """
    graph = build(model)
    assert {path: node.frozen for path, node in graph.nodes.items() if node.parameters} == {
        "part.embed": True,
        "part.rnn": True,
        "head": False,
    }
    assert np.array_equal(start(graph.to_mapping())["part.rnn.U_i"], old["left.rnn.U_i"])
    save("new", model)
    shutil.rmtree("old")
    assert np.array_equal(treadle.load("new").weights["part.embed.weight"], old["left.embed.weight"])


@pytest.mark.parametrize(("mode", "owner"), [("share", "a.rnn"), ("clone", None)])
def test_two_cuts_of_one_checkpoint(mode, owner):
    save("old", CLASSIFIER)
    cut = {"checkpoint": "old", "end": "pool", "weights": mode}
    graph = build({"nodes": {"a": cut, "b": cut | {"input": "other"}, "c": {"input": "other", "share": "a"}}})
    assert (graph.nodes["b.rnn"].share, graph.nodes["c.rnn"].share) == (owner, "a.rnn")


def test_sharing_inside_a_cut_is_kept():
    save("old", PAIR)
    assert build("nodes: {a: {checkpoint: old, end: both}}").nodes["a.right_rnn"].share == "a.left_rnn"


WHOLE = "nodes: {a: {checkpoint: old, end: logits}, loss: {op: cross_entropy, input: a, target: label}}"


def test_rows_follow_their_entries_into_new_vocabularies():
    old = save("old", CLASSIFIER)
    new = start(WHOLE, make_schema(words="cqa", labels="zxy"))
    assert np.array_equal(new["a.embed.weight"], old["embed.weight"][[0, 3, 0, 1]])
    assert np.array_equal(new["a.logits.weight"], old["logits.weight"][[2, 0, 1]])
    assert np.array_equal(new["a.logits.bias"], old["logits.bias"][[2, 0, 1]])


def test_what_cannot_be_matched_is_refused():
    save("old", CLASSIFIER)
    with pytest.raises(InputError, match="other classes"):
        start(WHOLE, make_schema(labels="xyw"))
    with pytest.raises(InputError, match="trained with shape"):
        start("nodes: {a: {checkpoint: old, start: pool, end: logits, input: point}}")
    with pytest.raises(InputError, match="data.fields.other.vocabulary=words"):
        start(PAIR, make_schema(other="fedcba"))
    save("hot", CLASSIFIER.replace("size: 4", "one_hot: true"))
    assert start(WHOLE.replace("old", "hot"))
    with pytest.raises(InputError, match="one-hot"):
        start(WHOLE.replace("old", "hot"), make_schema(words="fedcba"))


@pytest.mark.parametrize(
    ("cut", "key", "words"),
    [
        ({"checkpoint": "gone", "end": "rnn"}, "checkpoint", "holds no checkpoint"),
        ({"end": "rn"}, "end", "Did you mean 'rnn'"),
        ({"end": "loss"}, "end", "before the loss"),
        ({"end": "rnn", "start": "pool"}, "start", "never reads"),
        ({"end": "rnn", "start": "embed"}, "input", "takes 1 input"),
        ({"end": "rnn", "weights": "frozen"}, "weights", "Did you mean 'freeze'"),
    ],
)
def test_bad_cuts(cut, key, words):
    save("old", CLASSIFIER)
    with pytest.raises(InputError, match=words) as caught:
        build({"nodes": {"a": {"checkpoint": "old"} | cut}})
    assert caught.value.key == f"model.nodes.a.{key}"


def test_pretrained_vectors_fill_their_rows(tmp_path):
    (tmp_path / "vectors.txt").write_text("b 1 2 3 4\nnot-there 5 6 7 8\n")
    plain, filled = start(CLASSIFIER), start(CLASSIFIER.replace("size: 4", "size: 4, pretrained: vectors.txt"))
    plain["embed.weight"][2] = [1, 2, 3, 4]
    assert np.array_equal(filled["embed.weight"], plain["embed.weight"])
