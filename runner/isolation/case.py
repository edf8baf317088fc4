"""One node with all that it needs to run alone, and the two ways to run it: its kernels and its reference."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.abilities import child_limits
from ops.layers.base import Context
from ops.network.network import Network
from ops.network.node import Node, Rates
from ops.network.weights import Weights
from ops.plan.structure import Batch, Layout, Shape, add_strided
from runner.isolation import rows


@dataclass(frozen=True)
class Tolerance:
    """The largest errors that pass, as fractions of the largest value."""

    value: float = 1e-4
    gradient: float = 1e-3

    def __post_init__(self) -> None:
        if min(self.value, self.gradient) < 0:
            raise InputError("a tolerance can't be negative.")


@dataclass(frozen=True)
class Case:
    node: Node  # as `alone` gives it
    weights: dict[str, Array]  # by parameter
    batch: Batch  # the node's inputs, without padding
    expected: Array | None = None  # in evaluation mode
    output_gradient: Array | None = None  # else random
    tolerance: Tolerance = Tolerance()

    def __post_init__(self) -> None:
        add_strided(self.batch.layouts, [self.node.shape.level])

    @property
    def shapes(self) -> dict[str, Shape]:
        return dict(zip(self.node.inputs, self.node.input_shapes, strict=True))

    @property
    def output_size(self) -> tuple[int, ...]:
        return (self.batch.layouts[self.node.shape.level.name].rows, *self.node.shape.dims)

    def float64(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Copies of the inputs and of the weights."""
        inputs, weights = (
            {name: array.astype(np.float64 if array.dtype.kind == "f" else np.int64) for name, array in named.items()}
            for named in (self.batch.values, self.weights)
        )
        return inputs, weights

    def reference(self, inputs: Mapping[str, Array], weights: Mapping[str, Array], training: bool = False) -> Array:
        context = Context(self.node.input_shapes, self.batch.layouts, training)
        with np.errstate(all="ignore"):
            # A copy, as a reference may return its input, which the caller goes on to change.
            return np.array(self.node.op.reference([inputs[name] for name in self.node.inputs], weights, context))


def alone(node: Node) -> Node:
    """Return the node with trainable weights of its own, and a separate input for each time that it reads one."""
    names: list[str] = []
    for name in node.inputs:
        while name in names:
            name += "_"
        names.append(name)
    return dataclasses.replace(
        node, inputs=tuple(names), share=None, own=(), frozen=False, frozen_weights=(), eval_mode=False, rates=Rates()
    )


def weights_of(node: Node, weights: Weights) -> dict[str, Array]:
    return {name: weights[node.weight_name(name)].get() for name in node.parameters}


def takes_only_binary_trees(node: Node) -> bool:
    return child_limits(node.op) is not None


def generate(
    node: Node,
    weights: dict[str, Array],
    seed: int = 0,
    layouts: dict[str, Layout] | None = None,
    given: Mapping[str, Array] | None = None,
) -> Case:
    """Return a case with random values for each input that is not `given`."""
    node, rng, given = alone(node), np.random.default_rng(seed), given or {}
    layouts = layouts or rows.generate_layouts(rows.levels_of(node.input_shapes), rng, takes_only_binary_trees(node))

    def draw(fractions: bool) -> Case:
        values = {
            name: given[name]
            if name in given
            else rows.generate_values(shape, layouts[shape.level.name].rows, rng, fractions or name == node.target)
            for name, shape in zip(node.inputs, node.input_shapes, strict=True)
        }
        return Case(node, weights, Batch(values, layouts))

    case = draw(fractions=False)
    try:
        # An op that takes a logarithm or a root has no answer for negative numbers.
        return case if np.isfinite(case.reference(*case.float64())).all() else draw(fractions=True)
    except Exception:  # the checks report it
        return case


@dataclass
class Outputs:
    """A node's output and gradients, on the real rows alone."""

    value: Array
    input_gradients: dict[str, Array]
    weight_gradients: dict[str, Array]

    def named(self) -> dict[str, Array]:
        return {"the output": self.value} | label_gradients(self.input_gradients, self.weight_gradients)


def label_gradients(inputs: Mapping[str, Array], weights: Mapping[str, Array]) -> dict[str, Array]:
    return {f"the gradient of the input {name}": array for name, array in inputs.items()} | {
        f"the gradient of {name}": array for name, array in weights.items()
    }


class Kernels:
    """A network of this one node."""

    def __init__(self, case: Case, threads: int = 1) -> None:
        self.case = case
        self.node = case.node
        self.weights = Weights.create([self.node], 0)
        self.network = Network([self.node], self.weights, threads, input_gradients=True)

    def forward(self, batch: Batch, training: bool = False, step: int = 0) -> Array:
        # Each time, because a pass in training mode moves running statistics.
        self.weights.assign({self.node.weight_name(name): array for name, array in self.case.weights.items()})
        with np.errstate(all="ignore"):
            self.network.forward(batch, training=training, step=step)
        return self.network.value(self.node.path)[batch.layouts[self.node.shape.level.name].real]

    def run(self, batch: Batch, output_gradient: Array, training: bool) -> Outputs:
        node = self.node
        value = self.forward(batch, training)
        self.weights.zero_gradients()
        with np.errstate(all="ignore"):
            self.network.backward({node.path: rows.spread(output_gradient, batch.layouts[node.shape.level.name], 0)})
        inputs = {
            name: self.network.gradient(name)[batch.layouts[self.case.shapes[name].level.name].real]
            for name in differentiable_inputs(node)
        }
        trained = [name for name, parameter in node.parameters.items() if parameter.trainable]
        return Outputs(value, inputs, {name: self.weights[node.weight_name(name)].gradient() for name in trained})


def differentiable_inputs(node: Node) -> Sequence[str]:
    return [name for name, shape in zip(node.sources, node.input_shapes, strict=False) if shape.classes is None]
