"""The base of ops written in NumPy, such as users' plug-ins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, RunError
from ops.layers import base
from ops.layers.base import Arrays, Context, Named, Op, labelled, log_softmax
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.transfer import shown
from ops.plan.value import Value
from ops.plan.weights import Weight

Gradients = tuple[Sequence[Array | None], Named]


@dataclass(frozen=True, kw_only=True)
class InNumpy(Op):
    """An op with a `forward` and a `backward` in NumPy. It is handed padding rows, and must keep them out itself."""

    def forward(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        raise NotImplementedError(f"op {self.name!r} has no forward")

    def backward(self, grad: Array, inputs: Arrays, output: Array, weights: Named, context: Context) -> Gradients:
        """Return the gradient of each input (None for ids), and of each weight by name."""
        raise NotImplementedError(f"op {self.name!r} has no backward")

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        raise InputError("it is a plug-in, written in NumPy.")

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        return self._counted(self.forward(inputs, weights, context), inputs)

    def _counted(self, values: Array, inputs: Arrays) -> Array:
        """Return an output or an input's gradient, with zeros in the rows that don't count."""
        return values

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        feed = plan.whole.feed
        out = plan.output()
        stored = [x.data for x in inputs]

        def view(array: Array, shape: Shape) -> Array:
            return shown(array, shape, feed.layouts[shape.level.name].rows)

        def arguments() -> tuple[Arrays, Named, Context]:
            """Copies, so that an op can't change what other nodes read."""
            arrays = [view(array, shape).copy() for array, shape in zip(stored, plan.shapes, strict=True)]
            values = {name: weight.get() for name, weight in weights.items()}
            return arrays, values, Context(plan.shapes, feed.layouts, plan.training, *feed.random.tolist())

        def checked(result: Array, like: Array, what: str) -> Array:
            if np.shape(result) != like.shape:
                shapes = f"shape {list(np.shape(result))}, not {list(like.shape)}"
                raise RunError(f"node {plan.path!r} (op {self.name!r}) gave {what} of {shapes}.")
            return result

        def run_forward() -> None:
            target = view(out.data, plan.shape)
            arrays, values, context = arguments()
            target[...] = self._counted(checked(self.forward(arrays, values, context), target, "an output"), arrays)

        def backward(d_out: Array) -> None:
            buffers = [plan.gradient_to_add(x) if x.requires_grad else None for x in inputs]

            def run_backward() -> None:
                arrays, values, context = arguments()
                grad = view(d_out, plan.shape).copy()
                output = view(out.data, plan.shape).copy()
                d_inputs, d_weights = self.backward(self._counted(grad, arrays), arrays, output, values, context)
                if len(d_inputs) != len(inputs) or not set(d_weights) <= set(weights):
                    raise RunError(f"node {plan.path!r} must give a gradient for each input, and only for its weights.")
                for buffer, shape, d_input in zip(buffers, plan.shapes, d_inputs, strict=True):
                    if buffer is not None and d_input is not None:
                        checked(d_input, view(buffer, shape), "an input's gradient")
                        view(buffer, shape)[...] += self._counted(d_input, arrays)
                for name, d_weight in (d_weights if plan.trains else {}).items():
                    weights[name].add_gradient(checked(d_weight, values[name], f"a gradient for {name!r}"))

            plan.add(run_backward)

        plan.add(run_forward)
        plan.on_backward(out, backward)
        return out


@dataclass(frozen=True, kw_only=True)
class NumpyOp(InNumpy):
    """Write `forward` and `backward`. Arrays are `[rows, *dims]`, and `context.layout` gives their structure."""


@dataclass(frozen=True, kw_only=True)
class Loss(InNumpy, base.Loss):
    """A loss in NumPy, whose last input is its target and whose `forward` gives `[rows, 1]`.

    Whatever it gives for a row with no label is dropped. It predicts its first input, or for classes its softmax.
    """

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return Shape(inputs[0].level, (1,))

    def predict(self, scores: Array, weights: Named, context: Context) -> tuple[Array, Array | None]:
        if context.shapes[-1].classes is None:
            return scores, None
        return scores.argmax(1), np.exp(log_softmax(scores))

    def _counted(self, values: Array, inputs: Arrays) -> Array:
        if not self.has_target or len(values) != len(inputs[-1]):
            return values
        return np.where(labelled(inputs[-1])[:, None], values, 0)
