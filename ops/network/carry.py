"""The state that a network's nodes carry from one batch to the next, and the room that it needs."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import Layout
from ops.plan.value import Carried
from ops.runtime.buffers import matrix

FIRST_HISTORY = 64


class Carry:
    def __init__(self) -> None:
        self.by_node: dict[str, Carried] = {}
        self.streams = 1
        self.history = 1  # rows for each stream, in a state that grows

    def arrays(self) -> dict[str, Array]:
        arrays = {}
        for name, carried in self.by_node.items():
            if carried.known.any():
                arrays[f"{name}/"] = carried.known.copy()
                arrays |= {f"{name}/{state}": values.copy() for state, values in carried.states.items()}
        return arrays

    def assign(self, arrays: Mapping[str, Array]) -> None:
        """Into new buffers, so plans must be made again."""
        stored_streams = {key[:-1]: len(known) for key, known in arrays.items() if key.endswith("/")}
        self.streams = max([self.streams, *stored_streams.values()])
        self.by_node = {name: Carried(np.zeros(self.streams, np.int64)) for name in stored_streams}
        for key, values in arrays.items():
            name, _, state = key.rpartition("/")
            carried = self.by_node[name]
            if state:
                carried.states[state] = matrix(len(values) // stored_streams[name] * self.streams, values.shape[1])
            (carried.states[state] if state else carried.known)[: len(values)] = values

    def reset(self, streams: Array | None = None) -> None:
        for carried in self.by_node.values():
            carried.known[slice(None) if streams is None else streams] = 0

    def copy_streams(self, origins: Array) -> None:
        """Stream i takes the state of the stream `origins[i]`."""
        moved = np.flatnonzero(origins != np.arange(len(origins)))
        for carried in self.by_node.values() if len(moved) else ():
            carried.known[moved] = known = carried.known[origins[moved]]
            used = known.max() if carried.grows else None
            for state in carried.states.values():
                by_stream = state.reshape(self.streams, -1, state.shape[1])[:, :used]
                by_stream[moved] = by_stream[origins[moved]]

    def widen(self, layouts: Iterable[Layout]) -> bool:
        """Makes room for the streams that the layouts name, and says whether that moved the state."""
        carries = [carry for layout in layouts for carry in (layout.carry_in, layout.carry_out) if carry is not None]
        streams = max((int(carry.max(initial=-1)) + 1 for carry in carries), default=0)
        if streams <= self.streams:
            return False
        self.streams = streams
        self.assign(self.arrays())
        return True

    def deepen(self, paths: Iterable[str], layout: Layout) -> bool:
        """The same for the rows that these nodes, whose state grows, will have seen after this layout."""
        if layout.carry_out is None:
            return False
        seen = next((max(self.by_node[path].known.tolist()) for path in paths if path in self.by_node), 0)
        if (needed := seen + max(layout.lengths.tolist(), default=0)) <= self.history:
            return False
        self.history = max(needed, 2 * self.history, FIRST_HISTORY)
        return True


def join_streams(states: Sequence[Mapping[str, Array]], owners: Array) -> dict[str, Array]:
    """From each rank's `Carry.arrays`, the streams that it owns. `owners` has the rank of each stream."""
    whole: dict[str, Array] = {}
    for rank, arrays in enumerate(states):
        for key, values in arrays.items():
            by_stream = values.reshape(len(arrays[key.rpartition("/")[0] + "/"]), -1, *values.shape[1:])
            own = np.flatnonzero(owners[: len(by_stream)] == rank)
            whole.setdefault(key, np.zeros((len(owners), *by_stream.shape[1:]), values.dtype))[own] = by_stream[own]
    return {key: by_stream.reshape(-1, *by_stream.shape[2:]) for key, by_stream in whole.items() if by_stream.size}
