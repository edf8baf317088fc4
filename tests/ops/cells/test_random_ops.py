"""Random ops and losses against the float64 interpreter, finite differences and ONNX Runtime."""

import os

import numpy as np
import pytest

from ops.layers.base import Loss
from ops.network.onnx_graph import OnnxGraph
from ops.plan.structure import EXAMPLE, Layout, Shape
from tests.ops.harness import CHARS, WORDS, assert_close, check, graph, ids, random_batch, random_weights, reference
from tests.ops.harness import vectors as numbers

COUNT = int(os.environ.get("TREADLE_RANDOM_CELLS", 12))
SMOOTH = [
    "sin({})",
    "cos(2 * {})",
    "tanh({})",
    "log1p({} ** 2)",
    "lgamma(1.5 + sigmoid({}))",
    "gain * {}",
    "(1 + abs(tanh({}))) ** gain",
    "({} + training)",
]
BRANCHING = [
    "where({0} > 0.1, log({0}), sin({0}))",
    "({0} * (-0.3 <= {0} < 0.7))",
    "(sign({0}) * {0} + floor({0} + 0.37))",
]


class RandomOp:
    """Builds equations from the inputs up, and tracks each value's axes and whether it has attended rows."""

    def __init__(self, rng, inputs, attended):
        self.rng, self.attended = rng, attended
        self.equations, self.matrices, self.vectors = {}, {}, {}
        self.values = [(name, frozenset(axes), name == attended) for name, axes in inputs.items()]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, text, axes, per):
        name = f"e{len(self.equations)}"
        self.equations[name] = text
        self.values.append((name, frozenset(axes), per))
        return self.values[-1]

    def join(self, first, second):
        return self.add(f"{first[0]} {self.pick('+-*')} tanh({second[0]})", first[1] | second[1], first[2] or second[2])

    def step(self):
        name, axes, per = value = self.pick(self.values[-3:])
        kind, axis = self.rng.integers(9), self.pick(["size", "a", "b"])
        weight = f"w{len(self.equations)}"
        if kind == 0:
            self.add(self.pick(SMOOTH).format(name), axes, per)
        elif kind == 1 and name.startswith("e"):
            shifted = self.add(f"{name} + 0.013", axes, per)  # away from the kinks, where a one-hot's zeros would sit
            self.add(self.pick(BRANCHING).format(shifted[0]), axes, per)
        elif kind == 2 and axes:
            over = self.pick(sorted(axes))
            partial = len(axes) > 1 and not per and axis not in axes - {over} and self.rng.random() < 0.7
            self.matrices[weight] = {"axes": [axis], "over": [over]} if partial else [axis]
            self.add(f"{weight} @ {name}", {axis} | (axes - {over} if partial else set()), per)
        elif kind == 3:
            self.vectors[weight] = {"axes": sorted({axis} | axes), "value": 0}
            self.add(f"{name} * {weight} + index({axis}) / {axis}", {axis} | axes, per)
        elif kind in (4, 5) and axes:
            axis = self.pick(sorted(axes))
            function = self.pick(["sum", "mean", "max", "min", "logsumexp", "softmax", "log_softmax"])
            self.add(f"{function}({name}, {axis})", axes if "softmax" in function else axes - {axis}, per)
        elif kind == 6 and per:
            self.over_rows(value)
        else:
            self.join(value, self.pick(self.values))

    def over_rows(self, value):
        name, axes, _ = value
        forms = [
            "sum({})",
            "mean({})",
            "max({}, keys)",
            "min({})",
            "sum(softmax({0}) * {0})",
            "sum((1 + own(keys)) * {})",
        ]
        return self.add(self.pick(forms).format(name), axes, False)

    def result(self, steps):
        for _ in range(steps):
            self.step()
        result = self.values[-1]
        for value in self.values[:-1]:
            if not any(
                value[0] in text.replace("(", " ").replace(")", " ").replace(",", " ").split()
                for text in self.equations.values()
            ):
                result = self.join(result, value)
        return self.over_rows(result) if result[2] else result


def random_op(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([5, 16, 19]))
    level, attended = [
        (WORDS, None),
        (EXAMPLE, EXAMPLE),
        (WORDS, WORDS),
        (WORDS, CHARS),
        (EXAMPLE, None),
        (CHARS, None),
    ][seed % 6]
    is_image = seed % 12 == 4
    fields = {"x": Shape(level, (size, 3, 2)) if is_image else numbers(level, size)}
    inputs = {"x": ["size"]}
    if not is_image:
        fields |= {"above": numbers(level.parent or level, 1), "kind": ids(level, 3)}
        inputs |= {"above": [], "kind": ["a"]}
    if attended:
        fields["keys"], inputs["keys"] = numbers(attended, size), ["size"]
    is_loss = rng.random() < 0.4
    if is_loss and rng.random() < 0.7:
        fields["target"] = ids(level, size) if rng.random() < 0.5 and not is_image else fields["x"]
        inputs["target"] = ["size"]
    made = RandomOp(rng, inputs, "keys")
    result, axes, _ = made.result(10)
    definition = {
        "axes": {"a": 3, "b": int(rng.choice([2, 16]))},
        "inputs": inputs,
        "attends": {"keys": "batch" if attended == EXAMPLE else "sequence"} if attended else [],
        "options": {"gain": 1.5},
        "matrices": made.matrices,
        "vectors": made.vectors,
        "equations": made.equations,
    }
    for axis in sorted(axes) if is_loss else ():
        result = f"mean({result}, {axis})"
    return definition | {"loss" if is_loss else "output": result}, fields, rng


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 6)) for seed in range(COUNT)])
def test_a_random_op(seed):
    definition, fields, rng = random_op(seed)
    nodes = graph(fields, node=(definition, " ".join(fields), {"gain": 0.7}))
    batch = random_batch(fields, rng, [4, 1, 7, 2, 3], Layout.padded if seed % 4 < 2 else Layout.packed)
    if "target" in fields:
        batch.values["target"][1] = -1 if fields["target"].classes else np.nan
    check(nodes, batch, rng, threads=1 + seed % 2, training=seed % 3 == 0, tolerance=1e-4)
    if not isinstance(nodes[0].op, Loss):
        agrees_with_onnx_runtime(nodes, fields, rng)


def agrees_with_onnx_runtime(nodes, fields, rng):
    pytest.importorskip("onnxruntime")
    from runner.export.onnx_check import open_session
    from runner.export.onnx_file import serialise
    from runner.inference.arrays import padded, padded_inputs

    weights = random_weights(nodes, rng).arrays()
    built = OnnxGraph(nodes, weights, ["node"])
    batch = random_batch(fields, rng, [4, 1, 7, 2, 3])
    [found] = open_session(serialise(built, {})).run(None, padded_inputs(batch, built.fields))
    expected = reference(nodes, batch.values | weights, batch.layouts)["node"]
    assert_close(found, padded(expected, nodes[0].shape.level, batch.layouts), 1e-4)
