"""Tells each row its place in its sequence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Arrays, Context, Named, Op, Parameter, at_least, headline_option, option, sequences
from ops.layers.embedding import build_lookup
from ops.layers.formula import build_formula
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.heads import build_waves, frequencies
from ops.plan.history import History
from ops.plan.initialisers import ZERO, Init
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight

BASE = 10000.0


@dataclass(frozen=True, kw_only=True)
class Positions(Op, name="positions"):
    """Adds to each row a vector for its place in its sequence.

    Sinusoidal features 2i and 2i + 1 are the sine and cosine of `place / 10000 ** (2i / width)`.
    """

    kind: Literal["learned", "sinusoidal"] = headline_option(
        "Learned vectors are the rows of `weight`.", default="learned"
    )
    length: int | None = option("For `learned`: the most rows that a sequence may have.", default=None)
    bias: bool = option("Also add a learned `bias`, the same at every place.", default=False)

    def __post_init__(self) -> None:
        at_least(self, 1, "length")
        if self.kind == "learned" and self.length is None:
            raise InputError("learned positions need a length. Set one, or use kind: sinusoidal.", "length")
        if self.kind == "sinusoidal" and self.length is not None:
            raise InputError("sinusoidal positions fit any length. Set length: null.", "length")

    def carries(self) -> Literal["fixed"]:
        return "fixed"

    def longest(self) -> tuple[int, str] | None:
        return (self.length, "length") if self.length else None

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return sequences(inputs[0])

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        width = inputs[0].width
        table = {"weight": Parameter((self.length, width), Init("normal", 0.02), "table")} if self.length else {}
        return table | ({"bias": Parameter((width,), ZERO)} if self.bias else {})

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        out = inputs[0] + weights.get("bias", 0.0)
        width = inputs[0].shape[1]
        for run in context.layout.runs():
            places = np.arange(run.stop - run.start)
            angles = places[:, None] * frequencies(width, width, BASE)[np.arange(width) // 2]
            out[run] += (
                weights["weight"][places]
                if self.length
                else np.where(np.arange(width) % 2, np.cos(angles), np.sin(angles))
            )
        return out

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        length = self.length
        places = History(plan, plan.level(plan.shape.level), 0).places()
        text, vectors = ("x + y + bias", {"bias": weights["bias"]}) if self.bias else ("x + y", {})
        if length is None:
            rates = frequencies((x.width + 1) // 2, x.width, BASE)
            added = Value(x.rows, x.width, False, build_waves(plan, x.rows, places, x.width, rates))
            return build_formula(plan, text, [x, added], vectors)

        def check_length() -> None:
            if (rows := places[: x.rows.span[1]].max(initial=0) + 1) > length:
                raise InputError(
                    f"a sequence has {rows:,} rows, and node {plan.path!r} has learned {length:,} positions. "
                    "Cut the sequence, or train with a greater length or with kind: sinusoidal."
                )

        plan.add(check_length)
        added = build_lookup(plan, Value(x.rows, 1, False, places), length, x.width, weights["weight"])
        return build_formula(plan, text, [x, added], vectors)

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        x = inputs[0] + weights.get("bias", 0.0)
        width = node.shape.width
        if self.length:
            return x + node.builder.apply("Gather", weights["weight"], node.places())
        angles = node.angles(frequencies(width, width, BASE)[np.arange(width) // 2])
        return x + (angles + np.arange(width) % 2 * (np.pi / 2))("Sin")
