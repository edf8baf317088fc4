"""The equation language. Text is parsed against a closed grammar, and never evaluated."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ops.base.errors import InputError, suggest
from ops.cells.functions import FUNCTIONS

MAX_CHARACTERS = 2000  # of one expression
MAX_DEPTH = 150  # of nesting, with the equations that it names written out

OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
ARITIES = {"layer_norm": 1, "sum": 1} | {name: f.arity for name, f in FUNCTIONS.items() if f.callable_by_name}
LINKS = ("prev", "left", "right", "child")


@dataclass(frozen=True, eq=False)
class Expression:
    """`op` is an operator, a function, `product` (by the matrix `name`), `number`, `input`, `vector` or a link."""

    op: str
    arguments: tuple[Expression, ...] = ()
    name: str = ""
    number: float = 0.0
    reads: frozenset[str] = field(init=False)  # `input`, links, and `sum`
    per_child: bool = field(init=False)  # has one value for each child, until a `sum`
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        own = [self.op] if self.op in (*LINKS, "input", "sum") else []
        per_child = self.op == "child" or (self.op != "sum" and any(a.per_child for a in self.arguments))
        object.__setattr__(self, "reads", frozenset(own).union(*(a.reads for a in self.arguments)))
        object.__setattr__(self, "per_child", per_child)
        object.__setattr__(self, "depth", 1 + max((a.depth for a in self.arguments), default=0))
        if self.depth > MAX_DEPTH:
            raise InputError(f"it nests more than {MAX_DEPTH} operations deep, which is the limit.")


def walk(roots: Sequence[Expression]) -> Iterator[Expression]:
    """Each expression once, after its arguments."""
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


def names_in(tree: ast.expr) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def convert(
    tree: ast.expr, names: dict[str, Expression], matrices: Sequence[str] = (), states: Sequence[str] = ()
) -> Expression:
    """The expression for a syntax tree in which `names` are defined."""
    inner: Callable[[ast.expr], Expression] = lambda node: convert(node, names, matrices, states)  # noqa: E731
    match tree:
        case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
            if not abs(number) < 3e38:
                raise InputError("it has a number that is too large for float32.")
            return Expression("number", number=float(number))
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.Name(id=name) if name in matrices:
            raise InputError(f"{name!r} is a matrix, so it must stand left of '@', as in {name} @ x.")
        case ast.Name(id=name):
            raise InputError(f"{name!r} is not defined.{suggest(name, [*names, *matrices])}")
        case ast.Attribute(value=ast.Name(id=link), attr=state) if states:
            if link not in LINKS:
                raise InputError(f"{link!r} has no state to read.{suggest(link, LINKS)}")
            if state not in states:
                raise InputError(f"{state!r} in {link}.{state} is not a state.{suggest(state, states)}")
            return Expression(link, name=state)
        case ast.BinOp(op=ast.MatMult(), left=ast.Name(id=name)) if name in matrices:
            return Expression("product", (inner(tree.right),), name)
        case ast.BinOp(op=ast.MatMult(), left=left):
            hint = suggest(left.id, matrices) if isinstance(left, ast.Name) else " Write a * (M @ v), with brackets."
            raise InputError(f"{ast.unparse(left)[:60]!r} stands left of '@', but is not one of the matrices.{hint}")
        case ast.BinOp(op=operator) if type(operator) in OPERATORS:
            return Expression(OPERATORS[type(operator)], (inner(tree.left), inner(tree.right)))
        case ast.UnaryOp(op=ast.USub()):
            return Expression("negate", (inner(tree.operand),))
        case ast.UnaryOp(op=ast.UAdd()):
            return inner(tree.operand)
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            if name not in ARITIES:
                raise InputError(f"there is no function {name!r}.{suggest(name, ARITIES)}")
            if len(tree.args) != ARITIES[name]:
                raise InputError(f"{name} takes {ARITIES[name]} argument(s), not {len(tree.args)}.")
            arguments = tuple(map(inner, tree.args))
            if name == "sum" and not arguments[0].per_child:
                raise InputError("sum adds over a node's children, so its argument must read child.STATE.")
            return Expression(name, arguments)
    raise InputError(f"{ast.unparse(tree)[:60]!r} is not allowed. Use names, numbers, + - * / @ and functions.")
