"""Which parts of a cell are as wide as its input, rather than as its size."""

from collections.abc import Sequence

from ops.cells.expression import LINKS, Expression, walk

INPUT, SIZE = "input", "size"


class Widths:
    """`tied` if the equations mix the two widths, which must then be equal."""

    def __init__(self, results: Sequence[Expression]) -> None:
        self.tied = False
        self._own: dict[Expression, str | None] = {}  # None for numbers and vectors, which fit their use
        order = list(walk(results))
        for expression in order:
            found = {self._own[argument] for argument in expression.arguments} - {None}
            if expression.op in ("product", "input", *LINKS):
                found = {INPUT if expression.op == "input" else SIZE}
            self.tied |= len(found) > 1
            self._own[expression] = found.pop() if len(found) == 1 else SIZE if found else None
        self.tied |= any(self._own[result] == INPUT for result in results)
        uses: dict[Expression, set[str]] = {result: {SIZE} for result in results}
        found_for: dict[str, set[str]] = {}
        for expression in reversed(order):
            passed = {self.of_operand(expression)} if expression.op == "product" else uses[expression]
            for argument in expression.arguments:
                uses.setdefault(argument, set()).update(passed)
            if expression.op in ("product", "vector"):
                found_for.setdefault(expression.name, set()).update(passed)
        self.tied |= any(len(widths) > 1 for widths in found_for.values())
        # The width of each vector, and of what each matrix multiplies.
        self.parameters = {name: SIZE if self.tied else min(widths) for name, widths in found_for.items()}

    def of_operand(self, product: Expression) -> str:
        return SIZE if self.tied else self._own[product.arguments[0]] or SIZE
