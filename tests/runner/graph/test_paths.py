"""Equations as paths, and states that start from nodes."""

import numpy as np
import pytest

import treadle
from ops.base.errors import InputError
from ops.runtime import cpu
from runner.graph.start import initial_weights
from tests.ops.harness import check, random_batch
from tests.runner.graph.models import CLASSIFIER, FIELDS, build, make_schema, save

TWO = """
nodes:
  embed: {op: embedding, input: words, size: 3}
  first: {op: recurrence, input: embed, cell: lstm, size: 2, direction: both}
  second: {op: recurrence, input: first.f, cell: lstm, size: 4, initial: {h: point, c: first.c}}
  out: {op: add, input: [second.c, second.i]}
"""


@pytest.fixture(autouse=True)
def uncompiled_in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cpu, "INTERPRET", True)


def test_paths_are_computed_once_with_the_right_gradients():
    graph, rng = build(TWO), np.random.default_rng(0)
    assert graph.outputs == ("out",) and graph.nodes["second"].inputs == ("first.f", "first.c", "point")
    assert graph.nodes["second"].op.initial == {"h": "<last>", "c": "<ends>"}
    batch = random_batch({name: FIELDS[name] for name in graph.fields}, rng, [3, 1, 2])
    kernels = check(list(graph.nodes.values()), batch, rng).kernels()
    assert not kernels["first.c"] and kernels["first"].count("fused_forward") == 2


def test_a_stored_graph_is_the_same():
    graph = build(TWO)
    assert build(graph.to_mapping()).nodes == graph.nodes


def test_a_cut_ends_at_a_path_that_the_model_never_named():
    old, words = save("old", CLASSIFIER), [np.array([1, 2, 3])]
    model = treadle.load("old")
    c, o = (model.cut(end=path)(words) for path in ("rnn.c", "rnn.o"))
    np.testing.assert_allclose(o * np.tanh(c), model.cut(end="rnn")(words), atol=1e-6)
    graph = build("nodes: {part: {checkpoint: old, end: rnn.c}}")
    assert graph.nodes["part.rnn"].op.output == "c"
    assert (initial_weights(graph, make_schema(), seed=1)["part.rnn.W_f"].get() == old["rnn.W_f"]).all()


def test_a_cut_keeps_the_paths_and_initial_states_inside_it():
    save("old", TWO)
    graph = build("nodes: {part: {checkpoint: old, end: out}}")
    assert graph.nodes["part.second"].inputs == ("part.first.f", "part.first.c", "point")


@pytest.mark.parametrize(
    ("old", "new", "words", "key"),
    [
        ("first.f", "first.ff", "Did you mean 'first.f'", "second.input"),
        ("first.f", "embed.f", "doesn't exist", "second.input"),
        ("h: point", "h: pint", "Did you mean 'point'", "second.initial.h"),
        ("h: point", "h: embed", "is 4 wide", "second.initial"),
        ("h: point", "h: second.c", "cycle", "second.input"),
    ],
)
def test_mistakes(old, new, words, key):
    with pytest.raises(InputError, match=words) as caught:
        build(TWO.replace(old, new))
    assert caught.value.key == f"model.nodes.{key}"
