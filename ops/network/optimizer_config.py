"""The `optimizer` section of a config."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ops.base.errors import InputError, suggest
from ops.network.node import Node, Rates


@dataclass(frozen=True)
class WeightGroup(Rates):
    match: list[str] | str = field(kw_only=True)  # patterns for nodes, blocks or weights

    @property
    def patterns(self) -> list[str]:
        return [self.match] if isinstance(self.match, str) else self.match


@dataclass(frozen=True)
class OptimizerConfig:
    """An optimiser's settings, with its whole definition."""

    name: str = "custom"  # with no equations, that of the file in conf/optimizer that has them
    lr: float = 1e-3  # the learning rate
    weight_decay: float = 0.0  # added to the gradient or decoupled, as its equations say
    groups: list[WeightGroup] = field(default_factory=list)  # other rates and decays for some weights
    sparse: bool = False  # a step changes only the rows of a table that its batch reads, and their states
    options: dict[str, bool | float] = field(default_factory=dict)  # its own numbers, which may also be set beside lr
    checks: dict[str, str] = field(default_factory=dict)  # by option, a condition that the options must meet
    state: list[str] = field(default_factory=list)  # each has a number for each of a weight's, which starts at 0
    equations: dict[str, str] = field(default_factory=dict)  # the new weight `w`, each state, and any terms

    def __post_init__(self) -> None:
        # Imported only now, as they would slow `run --help`.
        from ops.cells.scalars import ScalarFormula
        from ops.network.update_rule import parse_rule

        for name in ("lr", "weight_decay"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a finite number, 0 or more.", name)
        parse_rule(self.options, self.state, self.equations)
        for name, condition in self.checks.items():
            try:
                holds = ScalarFormula(condition, list(self.options))(**self.options)
            except InputError as error:
                raise InputError(f"in the check of {name}, {error.message}", f"checks.{name}") from None
            if not holds:
                raise InputError(f"{self.name} needs {condition}, and {name} is {self.options.get(name)}.", name)

    def rates(self, nodes: Sequence[Node]) -> dict[str, tuple[float, float]]:
        """Return each weight's rate factor and decay. A later group beats an earlier one, and a node's keys both."""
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
