"""Low-rank adapters (Hu et al. 2021): a matrix stays as it is, and `up @ down` is learned and added to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ops.base.arrays import Array
from ops.layers.base import Named, Op, Parameter, option
from ops.plan.initialisers import ZERO, by_fan_in
from ops.plan.node_plan import NodePlan
from ops.plan.products import linear
from ops.plan.value import Value
from ops.plan.weights import Weight


@dataclass(frozen=True, kw_only=True)
class Adaptable(Op):
    adapter: int | None = option(
        "The rank of an adapter. Only `W_down` and `W_up` then train, whose product is added to each matrix `W`.",
        default=None,
    )

    def with_adapters(self, parameters: dict[str, Parameter]) -> dict[str, Parameter]:
        if self.adapter is None:
            return parameters
        adapted = {name: replace(parameter, frozen=True) for name, parameter in parameters.items()}
        for name, parameter in parameters.items():
            if len(parameter.shape) == 2:
                outputs, inputs = parameter.shape
                adapted[f"{name}_down"] = Parameter((self.adapter, inputs), by_fan_in(inputs))
                adapted[f"{name}_up"] = Parameter((outputs, self.adapter), ZERO)
        return adapted

    def merged(self, weights: Named, name: str) -> Array:
        return weights[name] + weights[f"{name}_up"] @ weights[f"{name}_down"] if self.adapter else weights[name]

    def build_linear(self, plan: NodePlan, x: Value, weights: Mapping[str, Weight], name: str, bias: str) -> Value:
        if self.adapter is None:
            return linear(plan, x, weights[name], weights.get(bias))
        fixed = linear(replace(plan, trains=False), x, weights[name], weights.get(bias))
        low = linear(plan, x, weights[f"{name}_down"], None)
        return linear(plan, low, weights[f"{name}_up"], None, onto=fixed)


def adapter_names(op: Op, parameters: Mapping[str, Parameter]) -> list[str]:
    """Return the weights that only an adapter has. Fresh ones change nothing, so a source of weights may lack them."""
    adapted = isinstance(op, Adaptable) and op.adapter
    return [name for name, parameter in parameters.items() if adapted and parameter.trainable]
