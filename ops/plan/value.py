"""What flows between nodes in a plan, and from one batch to the next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ops.base.arrays import Array
from ops.plan.levels import Rows


@dataclass(eq=False)
class Value:
    """A matrix in a plan, or a vector of ids. An image has one row for each pixel."""

    rows: Rows
    width: int
    wanted: bool  # whether anything needs its gradient
    stored: Array | None = None
    make: Callable[[], Array] | None = None  # fills `stored` on first use, so that an unused form costs nothing
    distinct: tuple[Value, Array] | None = None  # its distinct rows, and the index of each row among them
    planar: Value | None = None  # an image as one row, channel by channel
    gradient: Array | None = None

    @property
    def data(self) -> Array:
        if self.stored is None:
            assert self.make is not None
            self.stored = self.make()
        return self.stored


@dataclass
class Carried:
    """A recurrence's state between windows, for each lane; `known` is 0 where a lane has none yet."""

    known: Array
    states: dict[str, Array] = field(default_factory=dict)
