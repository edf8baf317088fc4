"""Small fields and models for the graph tests."""

from ops.plan.structure import EXAMPLE, Level, Shape
from runner.base.yaml_files import parse_yaml
from runner.fields.schema import Field, Schema, Vocabulary
from runner.graph.build import build_graph
from runner.graph.start import initial_weights
from runner.store.checkpoint import save_model

WORDS, OTHER = Level("words", EXAMPLE), Level("other", EXAMPLE)
CHARS, NODES = Level("chars", WORDS), Level("tree", EXAMPLE, tree=True, leaves=WORDS)


def make_schema(words="abcdef", labels="xyz", other=None):
    def tokens(level, entries):
        vocabulary = Vocabulary(["<unk>", *entries], unknown=0)
        return Field().fitted(shape=Shape(level, classes=len(vocabulary)), vocabulary=vocabulary)

    return Schema(
        {
            "words": tokens(WORDS, words),
            "other": tokens(OTHER, other or words),
            "chars": tokens(CHARS, "pq"),
            "tree": Field().fitted(shape=Shape(NODES, classes=1)),
            "label": Field().fitted(shape=Shape(EXAMPLE, classes=len(labels)), vocabulary=Vocabulary(list(labels))),
            "point": Field().fitted(shape=Shape(EXAMPLE, (4,))),
        }
    )


FIELDS = make_schema().shapes

PAIR = """
blocks:
  encoder:
    inputs: [text]
    args: {size: 5, cell: lstm}
    nodes:
      embed: {op: embedding, input: text, size: 4}
      rnn: {op: recurrence, input: embed, cell: $cell, size: $size}
      pool: {op: pool, input: rnn, mode: last}
nodes:
  left: {block: encoder, input: words, size: 6}
  right: {block: encoder, input: other, share: left}
  both: {op: concat, input: [left, right]}
  logits: {op: dense, input: both, size: label.classes}
  loss: {op: cross_entropy, input: logits, target: label}
"""

CLASSIFIER = """
nodes:
  embed: {op: embedding, input: words, size: 4}
  norm: {op: batch_norm, input: embed}
  rnn: {op: recurrence, input: norm, cell: lstm, size: 5}
  pool: {op: pool, input: rnn, mode: last}
  logits: {op: dense, input: pool, size: label.classes}
  loss: {op: cross_entropy, input: logits, target: label}
"""


def read(text):
    return parse_yaml(text, "model.yaml").data


def build(model, fields=FIELDS):
    return build_graph(read(model) if isinstance(model, str) else model, fields)


def save(folder, model, schema=None):
    """A checkpoint with fresh weights, which it returns."""
    schema = schema or make_schema()
    graph = build(model, schema.shapes)
    arrays = initial_weights(graph, schema, seed=7).arrays()
    save_model(folder, {"model": graph.to_mapping()}, schema, arrays)
    return arrays
