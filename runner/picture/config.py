"""The options of `task=graph`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ops.base.errors import InputError

MAX_UNROLL = 8


@dataclass(frozen=True)
class DrawConfig:
    format: Literal["svg", "png", "dot", "mermaid"] | None = None  # by default from the suffix of `output`, else svg
    depth: int | None = None  # how many levels of blocks to open; all by default
    cells: bool = False  # show each cell's equations
    unroll: int = 0  # draw up to 8 steps of each recurrence, for its first 4 layers
    # `mark` draws a node that shares weights with a dashed edge, and `once` draws only their owner
    shared: Literal["mark", "once"] = "mark"
    tensors: bool = False  # a box for every value between nodes, not only for inputs and outputs

    def __post_init__(self) -> None:
        if self.depth is not None and self.depth < 0:
            raise InputError(f"depth must be 0 or more, not {self.depth}.", "depth")
        if not 0 <= self.unroll <= MAX_UNROLL:
            raise InputError(f"unroll must be from 0 to {MAX_UNROLL} steps, not {self.unroll}.", "unroll")
