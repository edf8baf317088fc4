"""A data set in memory: compact arrays, whatever format it came from."""

from dataclasses import dataclass, field

from ops.base.arrays import Array
from ops.plan.structure import Level


@dataclass(eq=False)
class Examples:
    """One split. Rows of every level are in the file's order, with no padding."""

    count: int
    levels: dict[str, Level]  # by name, parents before their children, `example` first
    field_levels: dict[str, str]
    # By field: `[rows]` ids of any integer type, or `[rows, *dims]` numbers of any type.
    values: dict[str, Array]
    # By level but `example`: row `i` of the parent level owns the rows `offsets[i]:offsets[i + 1]`. int64.
    offsets: dict[str, Array] = field(default_factory=dict)
    # By tree level: each node's parent, counted from the start of its own tree; -1 for the root. int32.
    # Children, and the rows of the `leaves` level, follow the order of the nodes.
    parents: dict[str, Array] = field(default_factory=dict)
    # By field of numbers: `(value - shift) * scale` is what a model sees. Images stay bytes until they are batched.
    scaling: dict[str, tuple[float, float]] = field(default_factory=dict)
    # By field of ids: the unknown id, and for each id the chance that a training batch replaces it with that.
    word_dropout: dict[str, tuple[int, Array]] = field(default_factory=dict)
    # By field of labels: the text of each UNSEEN row, in row order.
    unseen: dict[str, list[str]] = field(default_factory=dict)
    # Where the examples came from: the file, and each one's line in it.
    source: str | None = None
    lines: Array | None = None

    def place(self, index: int) -> str:
        """An example's file and line, for messages."""
        if self.source is not None and self.lines is not None:
            return f"{self.source}:{self.lines[index]}"
        return f"example {index + 1}" + (f" of {self.source}" if self.source else "")
