"""The compiler's output: routines, each a list of stages.

A stage is either a fused element-wise loop, or a barrier, such as a matrix multiply, that needs its whole operand.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ops.cells.terms import Name, Place, Space, Term


class Write(NamedTuple):
    term: Term
    place: Place
    # `put` sets or adds, as a flag says at run time. The last two reduce along the axes that the place lacks.
    mode: Literal["set", "put", "add", "reduce", "reduce_max"] = "set"


@dataclass
class Fused:
    space: Space
    writes: list[Write]
    loads: dict[Term, Place]

    @property
    def reads(self) -> list[Place]:
        return list(self.loads.values())

    @property
    def flat(self) -> bool:
        """Whether every value has either all of the stage's axes or none, so that one loop over columns is enough."""
        return not any(place.narrow for place in [*self.reads, *(write.place for write in self.writes)])


@dataclass
class Barrier:
    op: str
    space: Space
    out: Place
    reads: list[Place]
    operand: Space  # of the first that it reads
    matrices: tuple[str, ...] = ()  # one for each part of a product's result, or of a back_product's operand


Stage = Fused | Barrier


@dataclass
class Buffer:
    parts: tuple[Space, ...]  # side by side, each starting on a whole vector
    scratch: bool = False  # dead after its step


@dataclass
class Routine:
    """The stages of a forward and a backward pass, with no control flow.

    A routine owns the buffers in `buffers`. The caller supplies any other buffer that a stage names.
    """

    forward: list[Stage] = field(default_factory=list)
    backward: list[Stage] = field(default_factory=list)
    buffers: dict[Name, Buffer] = field(default_factory=dict)
    homes: dict[Term, Place] = field(default_factory=dict)
    kept: list[Place] = field(default_factory=list)  # results that its user reads where they are
    saved: list[Term] = field(default_factory=list)  # written only for the backward pass
    # Left until all steps are done: (matrix, rows, operand, gradient), and the gradients of shared reads.
    matrix_gradients: list[tuple[str, str, Place, Place]] = field(default_factory=list)
    shared_gradients: dict[Name, Place] = field(default_factory=dict)
    vectors: list[str] = field(default_factory=list)
    lane_priority: tuple[str, ...] = ()  # the first of these axes that a value has fills the lanes; else its last
    transposed: dict[Name, Space] = field(default_factory=dict)  # buffers that hold that axis last, and padded
    aliases: dict[Place, Place] = field(default_factory=dict)
