"""How a node is doing in training, as the graph's picture shows it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from runner.store import results

DIAGNOSTICS = "diagnostics.json"
STUCK = 0.95  # the fraction of dead units from which a node counts as dead
STRAINED = 0.7  # and of dead or saturated ones from which it is worth a look
FEWEST_ROWS = 8  # in fewer, many units are idle by chance
VANISHED = 1e-5  # times the largest node's gradient
LARGE_UPDATE = 0.03
Verdict = Literal["healthy", "strained", "stuck"]


@dataclass
class NodeHealth:
    """A node's figures in one training step. Those that don't apply to it are None."""

    gradient_norm: float | None = None  # of its own weights, before clipping
    update_ratio: float | None = None  # the norm of the step's change to them, over their own
    output_std: float | None = None
    dead: float | None = None  # the fraction of units that are zero on every row
    saturated: float | None = None  # and of those that are at an end of (-1, 1) or (0, 1) on nine rows in ten
    rows: int = 0

    @property
    def is_dead(self) -> bool:
        return self.dead == 1 if self.rows < FEWEST_ROWS else (self.dead or 0) >= STUCK

    def verdict(self, largest_gradient: float) -> Verdict:
        if self.is_dead or (self.gradient_norm == 0 and largest_gradient > 0):
            return "stuck"
        idle = (self.dead or 0) + (self.saturated or 0) if self.rows >= FEWEST_ROWS else 0
        has_vanished = self.gradient_norm is not None and self.gradient_norm < VANISHED * largest_gradient
        return "strained" if idle >= STRAINED or has_vanished or (self.update_ratio or 0) > LARGE_UPDATE else "healthy"

    def lines(self) -> list[str]:
        weights = {"gradient {:.2g}": self.gradient_norm, "update {:.1e}": self.update_ratio}
        outputs = {"spread {:.2g}": self.output_std, "{:.0%} dead": self.dead or None}
        outputs["{:.0%} saturated"] = self.saturated or None
        lines = (
            ", ".join(form.format(value) for form, value in part.items() if value is not None)
            for part in (weights, outputs)
        )
        return [line for line in lines if line]


def write_health(folder: Path, step: int, nodes: Mapping[str, NodeHealth]) -> None:
    content = {"step": step, "nodes": {path: asdict(health) for path, health in nodes.items()}}
    results.write_json(folder / DIAGNOSTICS, content)


def read_health(folder: Path) -> dict[str, NodeHealth]:
    nodes = (results.read_json(folder / DIAGNOSTICS) or {}).get("nodes", {})
    return {path: NodeHealth(**figures) for path, figures in nodes.items()}
