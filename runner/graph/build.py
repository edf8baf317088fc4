"""From a model's config to its graph."""

from collections.abc import Collection, Mapping
from typing import Any

from ops.plan.structure import Shape
from runner.graph.assemble import assemble, expand
from runner.graph.blocks import Definition
from runner.graph.expand import Expansion, OpenCut
from runner.graph.graph import Graph
from runner.graph.library import Definitions
from runner.graph.options import Counts, Labels
from runner.graph.pretrained.block import pretrained_block
from runner.graph.reuse import Reuse
from runner.graph.specs import Written, given


def build_graph(
    model: Mapping[str, Any], fields: Mapping[str, Shape], labels: Labels | None = None, counts: Counts | None = None
) -> Graph:
    """`labels` are the fields' vocabularies, and `counts` how often training has each class."""
    with (library := Definitions()).citing():
        return assemble(model, fields, labels or {}, _opener(library, fields, model), counts)


def expand_model(model: Mapping[str, Any]) -> Expansion:
    """Return the model's nodes and uses of blocks, as far as they are known before the data loads."""
    with (library := Definitions()).citing():
        return expand(model, _opener(library, (), model), library)


def _opener(library: Definitions, fields: Collection[str], model: Mapping[str, Any]) -> OpenCut:
    reuse = Reuse()

    def definition(path: str, key: str, settings: Mapping[str, Written], owns: bool) -> Definition:
        if given(settings, "checkpoint"):
            return reuse.definition(path, key, settings, owns)
        return pretrained_block(path, settings, library, fields, model)

    return definition
