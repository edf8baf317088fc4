"""Cells that random ones seldom are, with padding."""

import numpy as np
import pytest

from ops.cells.cell import Cell
from ops.plan.structure import Layout
from tests.ops.harness import NODES, WORDS, check, graph, ids, random_batch, vectors

FIELDS = {"x": vectors(WORDS, 5), "word": ids(WORDS, 6), "all": vectors(NODES, 5)}
CELLS = {
    "stateless": {"h": "W @ x + b"},
    "a state that nobody reads": {"h": "W @ x", "c": "tanh(W @ LINK.c + b)"},
    "equal states": {"h": "W @ x + LINK.c * b", "c": "h"},
    # Not finite, or with a derivative that isn't, on the zeros of padding.
    "log": {"h": "W @ log(abs(x)) + LINK.h * b"},
    "sqrt": {"h": "W @ sqrt(abs(x * b)) + LINK.h"},
    "divide": {"h": "W @ (b / x) + LINK.h"},
}


@pytest.mark.parametrize("source", ["x", "embed", "all"])
@pytest.mark.parametrize("name", CELLS)
def test_odd_cell(name, source):
    op, link = ("recursion", "left") if source == "all" else ("recurrence", "prev")
    equations = {state: text.replace("LINK", link) for state, text in CELLS[name].items()}
    raw = {"state": list(equations), "matrices": ["W"], "vectors": ["b"], "equations": equations}
    specs = {"embed": ("embedding", "word", {"size": 5})} if source == "embed" else {}
    nodes = graph(FIELDS, **specs, node=(op, source, {"cell": Cell.from_mapping("odd", raw), "size": 5}))
    rng = np.random.default_rng(0)
    check(nodes, random_batch(FIELDS, rng, [3, 1, 4], Layout.padded), rng, exact=not specs, tolerance=1e-4)
