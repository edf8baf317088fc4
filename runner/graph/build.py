"""From a model's config to its graph."""

from collections.abc import Mapping
from typing import Any

from ops.plan.structure import Shape
from runner.graph.assemble import assemble
from runner.graph.graph import Graph
from runner.graph.options import Counts, Labels
from runner.graph.reuse import Reuse


def build_graph(
    model: Mapping[str, Any], fields: Mapping[str, Shape], labels: Labels | None = None, counts: Counts | None = None
) -> Graph:
    """`labels` are the fields' vocabularies, and `counts` how often training has each class."""
    return assemble(model, fields, labels or {}, Reuse().definition, counts)
