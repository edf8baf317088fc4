"""What flows between nodes in a plan, and from one batch to the next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.levels import Rows


@dataclass(eq=False)
class Value:
    """A matrix in a plan, or a vector of ids. An image has one row for each pixel."""

    rows: Rows
    width: int
    requires_grad: bool  # whether anything needs its gradient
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

    def buffers(self) -> list[Array | None]:
        """Return every buffer that holds the value, in any form."""
        others = [each for each in (self.distinct and self.distinct[0], self.planar) if each]
        return [self.stored, *(buffer for other in others for buffer in other.buffers())]


@dataclass
class Carried:
    """A node's state between windows. Each matrix has the same number of rows for every stream."""

    known: Array  # for each stream, 0 until it has a state; a history counts its rows here
    states: dict[str, Array] = field(default_factory=dict)
    grows: bool = False  # it holds every row so far

    def ring(self, name: str, room: Array, depth: int) -> Array:
        """Return the state of this name, moved into `room` if that gives each stream more rows."""
        old = self.states.setdefault(name, room)
        streams = len(self.known)
        if old.shape[1] != room.shape[1] or (len(old) != len(room) and not self.grows):
            raise InputError("the carried state is for a node of another size.")
        if len(old) != len(room):
            before = len(old) // streams
            for stream, count in enumerate(self.known.tolist()):
                room[stream * depth :][:count] = old[stream * before :][:count]
            self.states[name] = room
        return self.states[name]
