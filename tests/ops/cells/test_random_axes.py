"""Random cells with axes, on both back ends, against the interpreter, finite differences and PyTorch."""

import os
from typing import NamedTuple

import numpy as np
import pytest

from ops.cells import scan
from ops.cells.cell import Cell
from ops.plan.structure import Layout
from tests.ops.harness import NODES, WORDS, assert_close, check, graph, random_batch, vectors

COUNT = int(os.environ.get("TREADLE_RANDOM_CELLS", "12"))
AXES = ("size", "a", "b")
WIDTHS = [(3, 2, 5), (16, 3, 2), (2, 9, 1), (1, 2, 16), (17, 1, 3), (32, 2, 2), (2, 4, 8)]
# The text, and the same in PyTorch. Kept tame, so that float32 can follow float64.
FORMS = [
    ("({} + {})", lambda a, b: a + b),
    ("({} * {})", lambda a, b: a * b),
    ("({} * {})", lambda a, b: a * b),
    ("({} / (2 + {} ** 2))", lambda a, b: a / (2 + b**2)),
    ("((1 + sigmoid({})) ** tanh({}))", lambda a, b: (1 + a.sigmoid()) ** b.tanh()),
    ("erf({})", lambda a: a.erf()),
    ("tanh({})", lambda a: a.tanh()),
]
ALONG = [
    ("sum({}, {})", False, lambda v, d: v.sum(d, keepdim=True)),
    ("mean({}, {})", False, lambda v, d: v.mean(d, keepdim=True)),
    ("softmax({}, {})", True, lambda v, d: v.softmax(d)),
]


class Part(NamedTuple):
    text: str
    axes: frozenset
    value: object  # from a mapping of tensors, each with a dimension for children and one for each axis


class RandomCell:
    def __init__(self, rng, widths, link, multiplies_state):
        self.rng, self.widths, self.link = rng, dict(zip(AXES, widths)), link
        self.matrices, self.vectors, self.equations = {}, {}, {}
        self.states = {"s": self.some_axes(2), "r": self.some_axes(0)}
        self.states["r"] |= {min(self.states["s"])}
        for name, axes in self.states.items():
            kept = self.apply(
                ("(sigmoid({}) * {})", lambda a, b: a.sigmoid() * b), self.term(1, False), self.linked(name)
            )
            new = self.apply(FORMS[0], self.apply(FORMS[-1], self.term(3, multiplies_state)), kept)
            for axis in sorted(new.axes - axes):
                new = self.along(ALONG[1], new, axis)
            self.equations[name] = new._replace(axes=axes)
        self.equations["y"] = self.apply(FORMS[1], self.term(2, True), self.term(2, True, "s"))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def some_axes(self, fewest):
        return frozenset(self.rng.permutation(AXES)[: self.rng.integers(fewest, 4 if fewest else 3)].tolist())

    def shape(self, axes):
        return [-1, *(self.widths[axis] if axis in axes else 1 for axis in AXES)]

    def flat(self, value, axes):
        return value.expand(self.shape(axes)).flatten(1)

    def linked(self, state):
        if self.link != "child":
            return Part(f"{self.link}.{state}", self.states[state], lambda known: known[self.link, state])
        text = f"sum(softmax(child.{state}) * child.{state})"
        return Part(text, self.states[state], lambda k: (k["child", state].softmax(0) * k["child", state]).sum(0, True))

    def product(self, operand):
        name, axes = f"W{len(self.matrices)}", self.some_axes(0)
        self.matrices[name] = sorted(axes)

        def value(known):
            flat = known["x"] if operand is None else self.flat(operand.value(known), operand.axes)
            return (flat @ known[name].T).reshape(self.shape(axes))

        return Part(f"({name} @ {operand.text if operand else 'x'})", axes, value)

    def apply(self, form, *parts):
        axes = frozenset().union(*(part.axes for part in parts))
        return Part(form[0].format(*(p.text for p in parts)), axes, lambda k: form[1](*(p.value(k) for p in parts)))

    def along(self, form, part, axis):
        axes, dimension = part.axes if form[1] else part.axes - {axis}, AXES.index(axis) + 1
        return Part(form[0].format(part.text, axis), axes, lambda known: form[2](part.value(known), dimension))

    def term(self, depth, multiplies, leaf=None):
        chance = self.rng.random()
        if depth == 0:
            if leaf:
                return Part(leaf, self.states[leaf], lambda known: known[leaf])
            if chance < 0.8:
                return self.product(None) if chance < 0.5 else self.linked(self.pick("sr"))
            name, axes = f"v{len(self.vectors)}", self.some_axes(0)
            self.vectors[name] = {"axes": sorted(axes), "value": 0}
            return Part(name, axes, lambda known: known[name].reshape(self.shape(axes)))
        first = self.term(depth - 1, multiplies, leaf)
        if chance < 0.25 and multiplies:
            return self.product(first)
        if chance < 0.5 and first.axes:
            return self.along(self.pick(ALONG), first, self.pick(sorted(first.axes)))
        form = self.pick(FORMS)
        return self.apply(form, first, *(self.term(depth - 1, multiplies) for _ in range(form[0].count("{}") - 1)))

    def cell(self):
        raw = {"axes": {axis: self.widths[axis] for axis in AXES[1:]}, "output": "y"}
        raw |= {"state": {name: sorted(axes) for name, axes in self.states.items()}}
        raw |= {"matrices": self.matrices, "vectors": self.vectors}
        return Cell.from_mapping("random", raw | {"equations": {name: p.text for name, p in self.equations.items()}})

    def in_torch(self, torch, known, x, layout):
        """The output at each real row. A sequence is taken as a tree in which each row is the next one's child."""
        rows = {}
        for run in layout.runs():
            for row in range(run.start, run.stop):
                below = [row - 1][: row - run.start] if self.link == "prev" else np.flatnonzero(layout.parents == row)
                now = rows[row] = known | {"x": x[row : row + 1]}
                for name, axes in self.states.items():
                    states = [rows[each][name] for each in below][: None if self.link == "child" else 1]
                    now[self.link, name] = torch.cat(states or [x.new_zeros(1, *self.shape(axes)[1:])])
                for name, part in self.equations.items():
                    now[name] = part.value(now).expand(self.shape(part.axes))
        return torch.cat([each["y"].flatten(1) for each in rows.values()])


def case(seed):
    rng, link = np.random.default_rng(seed), ["prev", "prev", "prev", "child", "prev", "left"][seed % 6]
    random = RandomCell(rng, WIDTHS[seed % len(WIDTHS)], link, multiplies_state=seed % 6 == 4)
    fields = {"x": vectors(WORDS if link == "prev" else NODES, 4)}
    options = {"cell": random.cell(), "size": random.widths["size"]}
    nodes = graph(fields, node=("recurrence" if link == "prev" else "recursion", "x", options))
    lengths = [5, 0, 1] if link == "prev" else [3, 1]
    return random, nodes, random_batch(fields, rng, lengths, Layout.padded, 3 if link == "child" else 2), rng


@pytest.fixture(autouse=True)
def small_slices_and_chunks(monkeypatch):
    for name, value in {"SLICE_FLOATS": 16, "SHORTEST_CHUNK": 2, "LONGEST_CHUNK": 2}.items():
        monkeypatch.setattr(scan, name, value)
    yield
    scan.compile_scan.cache_clear()


@pytest.mark.parametrize("seed", range(COUNT))
def test_against_the_interpreter_and_finite_differences(seed, uncompiled, forbid_scans):
    random, nodes, batch, rng = case(seed)
    scanned = "scan_forward" in check(nodes, batch, rng, threads=2, tolerance=1e-4).kernels()["node"]
    assert scanned == (random.link == "prev") or seed % 6 == 4
    if scanned:
        forbid_scans()
        assert "scan_forward" not in check(nodes, batch, rng, tolerance=1e-4).kernels()["node"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, max(COUNT // 4, 4)))
def test_the_same_as_machine_code_on_threads(seed):
    _, nodes, batch, rng = case(seed)
    check(nodes, batch, rng, threads=2, tolerance=1e-4)


@pytest.mark.parametrize("seed", range(COUNT))
def test_against_torch(seed, uncompiled):
    torch = pytest.importorskip("torch")
    random, nodes, batch, rng = case(seed)
    network, layout = check(nodes, batch, rng, tolerance=1e-4), batch.layouts[nodes[0].shape.level.name]
    weights = {name[5:]: torch.tensor(w.get()).double().requires_grad_() for name, w in network.weights.items()}
    x = torch.tensor(batch.values["x"]).double().requires_grad_()
    out = random.in_torch(torch, weights, x, layout)
    out.backward(torch.tensor(network.gradient("node")[layout.real]).double())
    assert_close(network.value("node")[layout.real], out.detach(), 1e-4)
    ours = [network.gradient("x"), *(weight.gradient() for weight in network.weights.values())]
    theirs = [torch.zeros_like(each) if each.grad is None else each.grad for each in (x, *weights.values())]
    assert_close(np.concatenate([each.ravel() for each in ours]), torch.cat([each.flatten() for each in theirs]), 1e-4)
