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
        self.lanes = 1
        self.history = 1  # rows for each lane, in a state that grows

    def arrays(self) -> dict[str, Array]:
        arrays = {}
        for name, carried in self.by_node.items():
            if carried.known.any():
                arrays[f"{name}/"] = carried.known.copy()
                arrays |= {f"{name}/{state}": values.copy() for state, values in carried.states.items()}
        return arrays

    def assign(self, arrays: Mapping[str, Array]) -> None:
        """Into new buffers, so plans must be made again."""
        stored_lanes = {key[:-1]: len(known) for key, known in arrays.items() if key.endswith("/")}
        self.lanes = max([self.lanes, *stored_lanes.values()])
        self.by_node = {name: Carried(np.zeros(self.lanes, np.int64)) for name in stored_lanes}
        for key, values in arrays.items():
            name, _, state = key.rpartition("/")
            carried = self.by_node[name]
            if state:
                carried.states[state] = matrix(len(values) // stored_lanes[name] * self.lanes, values.shape[1])
            (carried.states[state] if state else carried.known)[: len(values)] = values

    def reset(self, lanes: Array | None = None) -> None:
        for carried in self.by_node.values():
            carried.known[slice(None) if lanes is None else lanes] = 0

    def copy_lanes(self, origins: Array) -> None:
        """Lane i takes the state of the lane `origins[i]`."""
        moved = np.flatnonzero(origins != np.arange(len(origins)))
        for carried in self.by_node.values() if len(moved) else ():
            carried.known[moved] = known = carried.known[origins[moved]]
            used = known.max() if carried.grows else None
            for state in carried.states.values():
                by_lane = state.reshape(self.lanes, -1, state.shape[1])[:, :used]
                by_lane[moved] = by_lane[origins[moved]]

    def widen(self, layouts: Iterable[Layout]) -> bool:
        """Makes room for the lanes that the layouts name, and says whether that moved the state."""
        carries = [carry for layout in layouts for carry in (layout.carry_in, layout.carry_out) if carry is not None]
        lanes = max((int(carry.max(initial=-1)) + 1 for carry in carries), default=0)
        if lanes <= self.lanes:
            return False
        self.lanes = lanes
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


def join_lanes(states: Sequence[Mapping[str, Array]], owners: Array) -> dict[str, Array]:
    """From each rank's `Carry.arrays`, the lanes that it owns. `owners` has the rank of each lane."""
    whole: dict[str, Array] = {}
    for rank, arrays in enumerate(states):
        for key, values in arrays.items():
            by_lane = values.reshape(len(arrays[key.rpartition("/")[0] + "/"]), -1, *values.shape[1:])
            own = np.flatnonzero(owners[: len(by_lane)] == rank)
            whole.setdefault(key, np.zeros((len(owners), *by_lane.shape[1:]), values.dtype))[own] = by_lane[own]
    return {key: by_lane.reshape(-1, *by_lane.shape[2:]) for key, by_lane in whole.items() if by_lane.size}
