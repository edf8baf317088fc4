"""Random cells: the compiled values and gradients against the interpreter and finite differences."""

import os

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.cells.cell import Cell
from ops.plan.structure import Layout
from tests.ops.harness import NODES, WORDS, check, graph, ids, random_batch, vectors

COUNT = int(os.environ.get("TREADLE_RANDOM_CELLS", "16"))
# Kept tame, so that float32 can follow float64 through many steps.
FORMS = [
    "({} + {})", "({} - {})", "({} * {})", "({} / (2 + abs({})))", "min({}, {} + 0.1)", "max({}, {} - 0.1)", "(-{})",
    "sigmoid({})", "tanh({})", "relu({} + 0.1)", "exp(tanh({}))", "log(1 + softplus({}))", "sqrt(1 + sigmoid({}))",
]  # fmt: skip


def random_cell(rng, links, tied):
    states, names = ["h", "c"][: rng.integers(1, 3)], []

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def parameter(prefix):
        return f"{prefix}{rng.integers(3)}"

    def term(depth, per_child=False):
        chance, link = rng.random(), pick(links)
        if depth == 0 or chance < 0.15:
            state = f"{link}.{pick(states)}"
            leaves = [state if per_child or link != "child" else f"sum({state})"] * 2
            leaves += [f"({parameter('W')} @ {pick(['x', 'x', 'tanh(x * g)'])})", parameter("b"), "0.5"]
            return pick([*leaves, *names, *(["x"] if tied else [])])
        if chance < 0.4:
            return f"({parameter('U')} @ {term(depth - 1, per_child)})"
        if chance < 0.47:
            return f"layer_norm(9 * n + {term(depth - 1, per_child)})"
        if chance < 0.65 and link == "child":
            return f"sum(child.{pick(states)} * {term(depth - 1, True)})"
        form = pick(FORMS)
        return form.format(*(term(depth - 1, per_child) for _ in range(form.count("{}"))))

    equations = {}
    for name in ["a", *reversed(states)]:
        equations[name] = f"tanh({term(3)} + {names[-1] if names else 'W0 @ x'})"
        names.append(name)
    text = " ".join(equations.values())
    matrices = [name for letter in "WU" for n in range(3) if (name := f"{letter}{n}") in text]
    vectors = {name: 0 for name in ("b0", "b1", "b2") if name in text}
    vectors |= {name: 1 for name in "gn" if f"* {name}" + (")" if name == "g" else " ") in text}
    return Cell.from_mapping(
        "random", {"state": states, "matrices": matrices, "vectors": vectors, "equations": equations}
    )


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_cell(seed):
    rng = np.random.default_rng(seed)
    links, inputs = [(["prev"], "x"), (["left", "right"], "x tree"), (["prev"], "x"), (["child"], "all")][seed % 4]
    if links != ["prev"] and seed % 8 >= 4:
        inputs = "all" if inputs != "all" else "x tree"
    tied = seed % 3 == 0
    cell = random_cell(rng, links, tied)
    for size, threads in [(1, 1), (7, 2), (17, 1), (150, 2), (150, 1)]:
        width = size if tied else 5
        fields = {"x": vectors(WORDS, width), "all": vectors(NODES, width), "tree": ids(NODES, 1)}
        nodes = graph(
            fields, node=("recurrence" if links == ["prev"] else "recursion", inputs, {"cell": cell, "size": size})
        )
        make = Layout.padded if size == 17 else Layout.packed
        batch = random_batch(fields, rng, [3, 1, 5, 4], make, 4 if links == ["child"] else 2)
        # The reference gets the parameters that the compiler dropped too, so that a wrong drop shows.
        shapes = {name: (size, width if name[0] == "W" else size) for name in cell.matrices}
        shapes |= {name: (width if name == "g" else size,) for name in cell.vectors}
        declared = {f"node.{name}": rng.normal(size=shape) for name, shape in shapes.items()}
        check(nodes, batch, rng, threads, unused=declared, tolerance=5e-5)


def test_fuzzed_equations_give_a_cell_or_a_clear_error():
    rng, accepted = np.random.default_rng(0), 0
    pieces = [*"xhW@()+*-1,[]':é\0\n", "prev", ".h", ".q", "1e99", "tanh(", "sum(", "child", "**", "lambda", "open("]
    for _ in range(4000):
        text = "W @ x + " + " ".join(rng.choice(pieces, rng.integers(1, 6)))
        try:
            Cell.from_mapping("fuzzed", {"state": ["h"], "matrices": ["W"], "equations": {"h": text}})
            accepted += 1
        except InputError as error:
            assert "fuzzed" in error.message and error.key
    assert accepted > 20
