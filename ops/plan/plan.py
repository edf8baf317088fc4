"""What all the nodes of a step share: memory, levels, the tape, and the lists of kernel calls."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ops.base.arrays import Array
from ops.base.ranks import ALONE, Ranks
from ops.plan.compute import Compute
from ops.plan.levels import LevelBuffers
from ops.plan.memory import Memory
from ops.plan.structure import Clock, Layout, Level
from ops.plan.tape import Tape
from ops.plan.value import Carried, Value
from ops.plan.weights import Weight
from ops.runtime.program import Call, Entry

NO_NODE = ""  # the path of what belongs to the batch itself


@dataclass
class Feed:
    """What changes from one run of a plan to the next, beside the buffers."""

    random: Array = field(default_factory=lambda: np.zeros(2, np.int64))  # the seed and the step
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    schedules: list[Callable[[Clock], None]] = field(default_factory=list)  # each writes an option's current value


@dataclass
class Plan:
    capacities: Mapping[str, int]  # rows, by level
    streams: int  # of carried state
    history: int  # rows for each stream, in a state that grows
    compute: Compute
    training: bool
    carried: dict[str, Carried]
    exact_gradients: bool = False  # keep the gradient of every node, even where a shortcut could skip it
    ranks: Ranks = ALONE  # each has a share of the batch
    weight_floats: int = 0  # in all but the tables
    padded: bool = False  # whether batches have enough padding to pay for leaving it out of a cell's multiplies
    weights: Sequence[Weight] = ()  # all that its calls may read
    trained: Collection[Weight] = ()  # those that get gradients

    def __post_init__(self) -> None:
        self.memory = Memory()
        self.tape = Tape()
        self.feed = Feed()
        self.levels: dict[str, LevelBuffers] = {}
        # By node: calls for when the weights have changed, for the forward pass, and for the backward pass.
        self.packing: dict[str, list[Call]] = defaultdict(list)
        self.forward: dict[str, list[Entry]] = defaultdict(list)
        self.backward: dict[str, list[Entry]] = defaultdict(list)
        self.copied: dict[Call, Weight] = {}  # what each of those in `packing` reads, if that is a weight
        self.compacted: list[list[tuple[Weight, object, int | None]]] = []  # see `compact.is_outdated`
        self.building: dict[str, list[Entry]] = self.forward

    @property
    def threads(self) -> int:
        return self.compute.threads

    def level(self, level: Level) -> LevelBuffers:
        if level.name not in self.levels:
            parent = self.level(level.parent) if level.parent else None
            integers = functools.partial(self.memory.integers, NO_NODE)
            self.levels[level.name] = LevelBuffers(level, self.capacities[level.name], parent, integers)
        return self.levels[level.name]

    def build_backward(self, seeded: Sequence[Value]) -> None:
        """Build the backward pass, from values whose gradients the caller will write."""
        self.tape.forget_gradients()
        self.backward.clear()
        self.building = self.backward
        for value in dict.fromkeys(seeded):
            self.tape.give_gradient(value, self.memory.matrix(NO_NODE, value.rows.capacity, value.width))
        self.tape.replay((lambda _: None) if self.exact_gradients else self.memory.give_back)

    def release(self) -> None:
        """Drop the closures that refer back to the plan, so that its memory is freed at once."""
        for entries in (self.packing, self.copied, self.forward, self.backward):
            entries.clear()
        self.tape = Tape()
