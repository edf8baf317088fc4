"""The `optimizer` section of a config."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from ops.base.errors import InputError, suggest
from ops.kernels.maths import SMALLEST_EPS
from ops.network.node import Node, Rates

ADAMW_DECAY = 0.01  # as in PyTorch
READERS = {
    "beta1": ("adam", "adamw"),
    "beta2": ("adam", "adamw"),
    "alpha": ("rmsprop",),
    "eps": ("adam", "adamw", "adagrad", "rmsprop"),
}


@dataclass(frozen=True)
class WeightGroup(Rates):
    match: list[str] | str = field(kw_only=True)  # patterns for nodes, blocks or weights

    @property
    def patterns(self) -> list[str]:
        return [self.match] if isinstance(self.match, str) else self.match


@dataclass(frozen=True)
class OptimizerConfig:
    name: Literal["sgd", "adam", "adamw", "adagrad", "rmsprop"] = "adam"
    lr: float = 1e-3
    momentum: float = 0.0  # sgd and rmsprop
    nesterov: bool = False  # sgd
    beta1: float = 0.9  # adam and adamw
    beta2: float = 0.999
    alpha: float = 0.99  # rmsprop
    eps: float | None = None  # 1e-10 for adagrad, else 1e-8
    weight_decay: float | None = None  # ADAMW_DECAY for adamw, else 0
    groups: list[WeightGroup] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.weight_decay is None:
            object.__setattr__(self, "weight_decay", ADAMW_DECAY if self.name == "adamw" else 0.0)
        for name in ("lr", "weight_decay", "eps"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise InputError(f"{name} must be a finite number, 0 or more.", name)
        for name in ("momentum", "beta1", "beta2", "alpha"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 0 and less than 1.", name)
        if self.eps is not None and self.eps < SMALLEST_EPS:
            raise InputError(f"eps must be at least {SMALLEST_EPS}.", "eps")
        if self.momentum and self.name not in ("sgd", "rmsprop"):
            raise InputError(f"{self.name} has no momentum; it is for sgd and rmsprop.", "momentum")
        if self.nesterov and not (self.name == "sgd" and self.momentum):
            raise InputError("nesterov needs optimizer=sgd with a momentum.", "nesterov")

    def unread(self) -> list[str]:
        """The options that this optimiser has no use for."""
        return [option for option, names in READERS.items() if self.name not in names]

    def rates(self, nodes: Sequence[Node]) -> dict[str, tuple[float, float]]:
        """Each weight's rate factor and decay. A later group beats an earlier one, and a node's own keys beat all."""
        own = {node.weight_name(name): node.rates for node in nodes for name in node.parameters}
        chosen: dict[str, list[Rates]] = {name: [Rates(1.0, self.weight_decay)] for name in own}
        for node in nodes:
            for name in (name for name, parameter in node.parameters.items() if not parameter.decays):
                chosen[node.weight_name(name)].append(Rates(weight_decay=0.0))
        for index, group in enumerate(self.groups):
            for pattern in group.patterns:
                names = [name for name in own if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")]
                if not names:
                    problem = f"the pattern {pattern!r} matches no node, block or weight."
                    raise InputError(problem + suggest(pattern, own), f"optimizer.groups.{index}.match")
                for name in names:
                    chosen[name].append(group)
        return {name: _last_set([*chosen[name], own[name]]) for name in own}


def _last_set(layers: Sequence[Rates]) -> tuple[float, float]:
    factors = [each.lr_factor for each in layers if each.lr_factor is not None]
    decays = [each.weight_decay for each in layers if each.weight_decay is not None]
    return float(factors[-1]), float(decays[-1])
