"""Layer normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass

from ops.layers.base import Parameter
from ops.layers.formula import Elementwise
from ops.plan.initialisers import ONE, ZERO
from ops.plan.structure import Shape


@dataclass(frozen=True, kw_only=True)
class LayerNorm(Elementwise, name="layer_norm"):
    """Brings each row's features to mean 0 and variance 1 (epsilon 1e-5), then applies a learned gain and bias."""

    def text(self, inputs: int) -> str:
        return "layer_norm(x) * weight + bias"

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        return {"weight": Parameter((inputs[0].width,), ONE), "bias": Parameter((inputs[0].width,), ZERO)}
