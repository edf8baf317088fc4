"""Small networks built by hand, and their comparison with the float64 references."""

from pathlib import Path

import numpy as np
import yaml

from ops.cells.cell import Cell
from ops.cells.definition import OpDefinition
from ops.layers.base import Context
from ops.layers.defined import op_class
from ops.network.network import Network
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Layout, Level, Shape, add_strided
from runner.graph.library import all_ops
from runner.isolation.equations import with_stopped_values_held

WORDS = Level("words", EXAMPLE)
CHARS = Level("chars", WORDS)
NODES = Level("nodes", EXAMPLE, tree=True, leaves=WORDS)
CELLS = Path(__file__).parents[2] / "conf" / "cell"
OPS = all_ops(shipped_only=True)


def cell(name):
    return Cell.from_mapping(name, yaml.safe_load((CELLS / f"{name}.yaml").read_text()))


def graph(fields, **specs):
    """Each spec is (op or its definition, inputs, options); `share` and `frozen` go to the node."""
    shapes, nodes = dict(fields), []
    for path, (name, inputs, options) in specs.items():
        options = dict(options)
        own = {key: options.pop(key) for key in ("share", "frozen") if key in options}
        kind = OPS[name] if isinstance(name, str) else op_class(OpDefinition.from_mapping(path, name))
        op, inputs = kind(**options), tuple(inputs.split())
        given = tuple(shapes[each] for each in inputs)
        shapes[path] = op.infer(given)
        nodes.append(Node(path, op, inputs, given, shapes[path], **own))
    return nodes


def random_weights(nodes, rng):
    weights = Weights.create(nodes, 0)
    for name, weight in weights.items():
        scale = 0.5 if len(weight.shape) == 1 or weight.table else np.prod(weight.shape[1:]) ** -0.5
        values = rng.normal(size=weight.shape) * scale
        weight.set(np.abs(values) + 0.5 if name.endswith("running_var") else values)
    return weights


def random_tree(rng, leaves, most_children):
    """Parents in post-order, unary nodes included."""
    parents, stack = [], []
    while leaves or len(stack) > 1:
        if leaves and (len(stack) < 2 or rng.random() < 0.5):
            leaves -= 1
        else:
            for _ in range(rng.integers(1 if rng.random() < 0.3 else 2, min(most_children, len(stack)) + 1)):
                parents[stack.pop()] = len(parents)
        stack.append(len(parents))
        parents.append(-1)
    return np.array(parents)


def forest(trees, make=Layout.packed):
    shell = make([len(tree) for tree in trees])
    parents = np.full(shell.rows, -1)
    for run, tree in zip(shell.runs(), trees):
        parents[run] = np.where(tree >= 0, tree + run.start, -1)
    return make(shell.lengths, parents)


def random_batch(fields, rng, lengths, make=Layout.packed, most_children=2):
    words = make(lengths)
    layouts = {"example": Layout.flat(len(lengths)), "words": words}
    layouts["chars"] = make(rng.integers(0, 5, words.rows) * words.mask)
    layouts["nodes"] = forest([random_tree(rng, length, most_children) for length in lengths], make)
    values = {}
    for name, shape in fields.items():
        layout = layouts[shape.level.name]
        if shape.classes:
            values[name] = rng.integers(0, shape.classes, layout.rows)
        else:
            values[name] = rng.normal(size=(layout.rows, *shape.dims)).astype(np.float32)
        values[name][~layout.mask] = 10**9 if shape.classes else np.nan
    return Batch(values, layouts)


def reference(nodes, arrays, layouts, training=False):
    """`arrays` has the fields and the weights; gives every node's value."""
    values = dict(arrays)
    add_strided(layouts, [node.shape.level for node in nodes])
    for node in nodes:
        prefix = node.weight_name("")
        own = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
        with np.errstate(all="ignore"):
            context = Context(node.input_shapes, layouts, training)
            values[node.path] = node.op.reference([values[name] for name in node.inputs], own, context)
    return values


def assert_close(actual, expected, tolerance=1e-5, what=""):
    """Within a share of the largest expected value."""
    expected = np.asarray(expected)
    bound = tolerance * np.abs(expected).max(initial=0) + 1e-7
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=what)


def check(nodes, batch, rng, threads=1, training=False, exact=True, unused=None, tolerance=2e-5, padded=False):
    """The last node's value against its reference, and every gradient against central differences of that."""
    weights, last = random_weights(nodes, rng), nodes[-1]
    arrays = {
        name: v.astype(float) if v.dtype.kind == "f" else v for name, v in (batch.values | weights.arrays()).items()
    }
    arrays = (unused or {}) | arrays
    network = Network(nodes, weights, threads, input_gradients=exact, padded=padded)
    expected = reference(nodes, arrays, batch.layouts, training)[last.path]
    real = batch.layouts[last.shape.level.name].real
    seed = rng.normal(size=expected.shape).astype(np.float32)
    for _ in range(2):  # what the first pass leaves in the buffers must not matter
        weights.assign({name: arrays[name] for name in weights})
        weights.zero_gradients()
        network.forward(batch, training)
        assert_close(network.value(last.path)[real], expected[real], tolerance, "value")
        network.backward({last.path: seed})
    gradients = {name: weight.gradient() for name, weight in weights.items() if "running" not in name}
    if exact:
        gradients |= {n: network.gradient(n) for n, s in network.shapes.items() if n in batch.values and not s.classes}
    gradients |= {name: 0 * array for name, array in (unused or {}).items() if name not in weights}
    largest = max((np.abs(gradient).max(initial=0) for gradient in gradients.values()), default=0)
    nudged = dict(arrays)
    evaluate = with_stopped_values_held(lambda: reference(nodes, nudged, batch.layouts, training)[last.path])
    evaluate()
    for name, gradient in gradients.items():
        direction = rng.normal(size=gradient.shape)

        def moved(step, name=name, direction=direction):
            nudged.update(arrays | {name: arrays[name] + step * direction})
            return (evaluate() * seed)[real].sum()

        slope = (moved(1e-7) - moved(-1e-7)) / 2e-7
        bound = 10 * tolerance * (np.linalg.norm(gradient) + 0.01 * largest) + 1e-5
        assert abs((gradient * direction).sum() - slope) <= bound, name
    return network


def vectors(level, width):
    return Shape(level, (width,))


def ids(level, classes):
    return Shape(level, (), classes)
