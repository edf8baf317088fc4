"""Protocols for what only some ops can do. An op that defines a protocol's members has that ability.

Callers test for an ability with `isinstance`, and never by the op's name.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Protocol, runtime_checkable

from ops.base.arrays import Array
from ops.cells.cell import Cell
from ops.layers.base import Arrays, Context, FinalRow, Named, Op
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Level, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight


@runtime_checkable
class HasOutputs(Protocol):
    """An op with further outputs beside its main one. A model reads them as `NODE.NAME`."""

    def named_outputs(self) -> Mapping[str, Op]:
        """Return the further outputs by name, each as an op whose main output is that one."""

    def build_with(
        self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight], others: Sequence[str]
    ) -> list[Value]:
        """Build the main output together with the named outputs in `others`, and return them in that order."""


@runtime_checkable
class Attends(Protocol):
    def attended(self, inputs: Sequence[Shape]) -> list[Level]:
        """Return the levels that the op attends to, so that the plan can reserve room for every pair of rows.

        Each of the op's own rows is paired with each row of the matching sequence on such a level.
        """


@runtime_checkable
class LimitsLength(Protocol):
    def longest(self) -> tuple[int, str] | None:
        """Return the maximum length of a sequence and the name of the option that sets it, or None for no limit."""


@runtime_checkable
class LimitsChildren(Protocol):
    def children(self) -> tuple[int, int] | None:
        """Return the fewest and the most children that an inner node of a tree may have, or None for no limit."""


@runtime_checkable
class Parses(Protocol):
    """An op that may work through a tree as a shift-reduce parser does."""

    def follows_transitions(self) -> bool:
        """Return whether the op must compute a tree's nodes one at a time, in shift-reduce order."""

    def parser(self) -> Op | None:
        """Return a copy of this op that follows its own predicted transitions instead of the gold ones.

        Return None if this op's output is not the scores of transitions. The copy has the same inputs and weights, and
        outputs the transition that it took at each row. It reads only the size of each gold tree, which must be that of
        a binary tree.
        """


@runtime_checkable
class RunsCell(Protocol):
    """An op that applies a recurrent cell along sequences or up trees."""

    @property
    def cell(self) -> Cell: ...

    def final_row(self) -> FinalRow:
        """Return which output row has seen the whole of a sequence or a tree."""


@runtime_checkable
class Stacks(Protocol):
    def stacking(self) -> tuple[Literal["forward", "backward", "both"], int]:
        """Return the direction in which the op runs its cell along a sequence, and the number of layers."""


@runtime_checkable
class IsCompiled(Protocol):
    def stages(self, inputs: Sequence[Shape]) -> str:
        """Return a listing, for people to read, of the stages that the op's equations compile to."""


@runtime_checkable
class NamesInputs(Protocol):
    def input_names(self, count: int) -> Sequence[str]:
        """Return a label for each of the op's `count` inputs, for a picture to tell their roles apart."""


@runtime_checkable
class MapsAttention(Protocol):
    def attention_maps(self, inputs: Arrays, weights: Named, context: Context) -> list[Array]:
        """Return each sequence's attention probabilities, as `[heads, rows, source rows]`."""


@runtime_checkable
class StartsFromFile(Protocol):
    def vectors_file(self) -> str | None:
        """Return the file of pretrained word vectors that initialises the op's table, if there is one."""

    def restarted(self) -> Op:
        """Return a copy of the op that names no such file, for when its weights come from a checkpoint."""


@runtime_checkable
class Reorderable(Protocol):
    @property
    def weights_by_output(self) -> bool:
        """Whether row i of each weight affects only output i, so that permuting the rows permutes the outputs."""


@runtime_checkable
class Transcribes(Protocol):
    """A loss whose predicted sequence need not be as long as its input, as with CTC."""

    def transcribe(self, scores: Array, beam: int) -> list[tuple[list[int], float]]:
        """Decode one sequence of scores. Return up to `beam` label sequences, each with its log-probability."""

    def rows_needed(self, target: Array, offsets: Array, classes: int) -> Array:
        """Return, for each target, the fewest rows of scores that it can be aligned with."""


def named_outputs(op: Op) -> Mapping[str, Op]:
    return op.named_outputs() if isinstance(op, HasOutputs) else {}


def length_limits(ops: Iterable[Op]) -> list[int]:
    """Return the most rows that a sequence may have, for each of these ops that has such a limit."""
    limits = (op.longest() for op in ops if isinstance(op, LimitsLength))
    return [limit[0] for limit in limits if limit]


def child_limits(op: Op) -> tuple[int, int] | None:
    return op.children() if isinstance(op, LimitsChildren) else None


def follows_transitions(op: Op) -> bool:
    return isinstance(op, Parses) and op.follows_transitions()


def parser_of(op: Op) -> Op | None:
    return op.parser() if isinstance(op, Parses) else None
