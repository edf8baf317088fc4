"""A named use of an op, with its shapes resolved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ops.layers.base import Op, Parameter
from ops.plan.initialisers import Init
from ops.plan.structure import Shape


@dataclass(frozen=True)
class Node:
    path: str
    op: Op
    inputs: tuple[str, ...]  # paths of nodes, or names of fields; a loss's target is last
    input_shapes: tuple[Shape, ...]
    shape: Shape
    share: str | None = None  # the path that owns this node's weights
    frozen: bool = False
    init: Mapping[str, Init] = field(default_factory=dict)  # by parameter name, where the op's default is replaced

    @property
    def parameters(self) -> dict[str, Parameter]:
        return self.op.parameters(self.input_shapes)

    def weight_name(self, parameter: str) -> str:
        return f"{self.share or self.path}.{parameter}"
