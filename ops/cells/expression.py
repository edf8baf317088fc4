"""The expression tree of an equation. An equation's text is parsed, and never evaluated as Python."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ops.base.errors import InputError

MAX_CHARACTERS = 2000  # of one expression
MAX_DEPTH = 150  # of nesting, with the equations that it names written out

LINKS = ("prev", "left", "right", "child")
OVER_ROWS = ("sum", "largest")  # of a node's children, or of an attended input
OVER_AXIS = ("reduce", "reduce_max")


class RowClash(InputError):
    """Two values meet that each have their own kind of rows: children, or those of an attended input."""

    def __init__(self, kinds: Sequence[str]) -> None:
        super().__init__(f"it combines the rows of {' and of '.join(kinds)}. Sum over one of them first.")
        self.kinds = kinds


@dataclass(frozen=True)
class Mask:
    """Random numbers: a dropout mask, or noise. Where they are not drawn, as in a prediction, they are their mean."""

    place: str  # where it is written, which sets it apart from the cell's other masks
    rate: float = 0.0  # of zeros
    kept: float = 1.0  # the value of the rest
    locked: bool = False  # the same at every step of a sequence
    kind: Literal["dropout", "normal", "uniform"] = "dropout"
    axes: tuple[str, ...] | None = None  # None takes those of what it is combined with

    @property
    def mean(self) -> float:
        return {"normal": 0.0, "uniform": 0.5}.get(self.kind, round(self.kept * (1 - self.rate), 12))

    @property
    def is_random(self) -> bool:
        return self.kind != "dropout" or self.rate > 0


@dataclass(frozen=True, eq=False)
class Expression:
    """`op` is one of `FUNCTIONS`, or one of these:

    - `number`, `mask`, `training`, and the `width` or the `index` of the axis `name`;
    - `input`, `attended`, `vector` or `option`, or a link, that reads what `name` says;
    - `own`, which marks a row's own place among the rows of the attended input `name`;
    - `product`, by the matrix `name`; `layer_norm`, over all its axes;
    - one of `OVER_AXIS`, along the axis `name`; one of `OVER_ROWS`.
    """

    op: str
    arguments: tuple[Expression, ...] = ()
    name: str = ""
    number: float = 0.0
    mask: Mask | None = None
    equation: str = ""  # to blame
    rows_of: str = ""  # the attended input whose rows this one is paired with, if that is not itself
    is_shift: bool = False  # a maximum that only keeps exponentials in range, and so needs no gradient
    reads: frozenset[str] = field(init=False)  # `input`, `attended`, `mask`, links, and `OVER_ROWS`
    per: str = field(init=False)  # `child` or an attended input, if it has a value for each of their rows
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        own = [self.op] if self.op in (*LINKS, *OVER_ROWS, "input", "attended", "own", "mask") else []
        own_rows = {"child": "child", "attended": self.rows_of or self.name, "own": self.name}.get(self.op, "")
        per = {own_rows, *(argument.per for argument in self.arguments)} - {""}
        if len(per) > 1:
            raise RowClash(sorted(per))
        object.__setattr__(self, "reads", frozenset(own).union(*(a.reads for a in self.arguments)))
        object.__setattr__(self, "per", "" if self.op in OVER_ROWS else "".join(per))
        object.__setattr__(self, "depth", 1 + max((a.depth for a in self.arguments), default=0))
        if self.depth > MAX_DEPTH:
            raise InputError(f"it nests more than {MAX_DEPTH} operations deep, which is the limit.")


def walk(roots: Sequence[Expression]) -> Iterator[Expression]:
    """Yield each expression once, after its arguments."""
    seen: set[Expression] = set()

    def visit(expression: Expression) -> Iterator[Expression]:
        if expression not in seen:
            seen.add(expression)
            for argument in expression.arguments:
                yield from visit(argument)
            yield expression

    for root in roots:
        yield from visit(root)


def parse_syntax(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"it has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"can't read {text[:80]!r} as an expression: {getattr(error, 'msg', 'bad text')}.") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InputError(f"it nests more than {MAX_DEPTH} operations deep, which is the limit.")
    return tree
