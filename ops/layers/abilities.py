"""What only some ops can do. An op has an ability if it has these members, and callers ask with `isinstance`."""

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
    def named_outputs(self) -> Mapping[str, Op]:
        """Return what else it computes, each as the op that gives that instead. `NODE.NAME` is then a path."""

    def build_with(
        self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight], others: Sequence[str]
    ) -> list[Value]:
        """Build its output and these of its named outputs together, and return them in that order."""


@runtime_checkable
class Attends(Protocol):
    def attended(self, inputs: Sequence[Shape]) -> list[Level]:
        """Return the levels whose rows it pairs with each of its own in the same run, so that a plan has room."""


@runtime_checkable
class LimitsLength(Protocol):
    def longest(self) -> tuple[int, str] | None:
        """Return the most rows that a sequence may have, with the option that sets it."""


@runtime_checkable
class LimitsChildren(Protocol):
    def children(self) -> tuple[int, int] | None:
        """Return the fewest and the most children of a tree's node that has any, or None if any number will do."""


@runtime_checkable
class Parses(Protocol):
    def follows_transitions(self) -> bool:
        """Return whether it must take a tree's nodes one at a time, in the order that SHIFT and REDUCE make them."""

    def parser(self) -> Op | None:
        """Return a copy that follows its own predicted transitions, if this op gives the scores of transitions.

        The copy has the same inputs and weights, and gives the transition that it took at each row. Of each tree it
        reads only the size, which must be a binary tree's.
        """


@runtime_checkable
class RunsCell(Protocol):
    @property
    def cell(self) -> Cell: ...

    def final_row(self) -> FinalRow:
        """Return which row of a sequence's or a tree's outputs has seen all of it."""


@runtime_checkable
class Stacks(Protocol):
    def stacking(self) -> tuple[Literal["forward", "backward", "both"], int]:
        """Return the direction and the number of layers in which it runs a cell along a sequence."""


@runtime_checkable
class IsCompiled(Protocol):
    def stages(self, inputs: Sequence[Shape]) -> str:
        """Return what the compiler made of its equations, for people to read."""


@runtime_checkable
class NamesInputs(Protocol):
    def input_names(self, count: int) -> Sequence[str]:
        """Return the labels of its inputs in a picture, where they differ in meaning."""


@runtime_checkable
class MapsAttention(Protocol):
    def attention_maps(self, inputs: Arrays, weights: Named, context: Context) -> list[Array]:
        """Return each sequence's shares of attention, as `[heads, rows, source rows]`."""


@runtime_checkable
class StartsFromFile(Protocol):
    def vectors_file(self) -> str | None:
        """Return the file of word vectors that its table starts from."""

    def restarted(self) -> Op:
        """Return a copy without that file, for when the weights come from a checkpoint."""


@runtime_checkable
class Reorderable(Protocol):
    @property
    def weights_by_output(self) -> bool:
        """Whether row i of each weight serves output i alone, so that its outputs can be put in another order."""


@runtime_checkable
class Transcribes(Protocol):
    """A loss that predicts a sequence of its own length, as CTC does."""

    def transcribe(self, scores: Array, beam: int) -> list[tuple[list[int], float]]:
        """Return up to `beam` sequences for one sequence of scores, each with its log-probability."""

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
