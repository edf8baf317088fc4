"""Axis inference: finds the named axes of each expression of a cell. `sizes` gives them their widths later."""

import string
from collections.abc import Collection, Iterable, Mapping, Sequence

from ops.base.errors import InputError
from ops.cells.expression import LINKS, OVER_AXIS, Expression, walk
from ops.cells.functions import FUNCTIONS
from ops.cells.sizes import Sizes

SIZE = "size"
Names = frozenset[str]
ONLY_SIZE = frozenset([SIZE])


class AxisClash(InputError):
    def __init__(self, message: str, equation: str) -> None:
        super().__init__(message)
        self.equation = equation


def input_axis(name: str) -> str:
    """Return the axis of an input that declares none. The name has a space, so it can't clash with a declared one."""
    return f"width of {name}"


class Axes:
    """Infers the axes of a cell's values. A vector or a mask that declares none takes those of the other operand.

    An input that declares no axes has one of its own. That axis becomes `size` if the input is combined with a value
    that has a named axis, and inputs that are combined with each other have the same axis.
    """

    def __init__(
        self,
        order: Sequence[str],  # of the named axes
        inputs: Sequence[str],
        declared: Mapping[str, Iterable[str]],  # by state, matrix, vector or input
        states: Mapping[str, Expression],
        others: Collection[Expression] = (),
        over: Mapping[str, Iterable[str]] | None = None,  # by matrix, the axes that it multiplies if it keeps the rest
        mask_axes: Iterable[str] | None = None,  # of the masks that list none, in place of what they meet
    ) -> None:
        self._mask_axes = mask_axes
        self.over = {name: frozenset(axes) for name, axes in (over or {}).items()}
        self.order = [*order, *map(input_axis, inputs)]
        self._declared = {name: frozenset(axes) for name, axes in declared.items()}
        self._became = {input_axis(name): input_axis(name) for name in inputs}
        self._expressions = list(walk([*states.values(), *others]))
        self._own: dict[Expression, Names | None] = {}  # None for what fits its use
        self._fitted: dict[object, Names] = {}  # by vector's name, or by mask
        before = None
        while before != self._became:
            before = dict(self._became)
            self._infer()
            uses = self._uses(states, others)
            for used in uses.values():
                self._join(frozenset().union(*used))
            for state in states.values():
                self._join((self._own[state] or frozenset()) | ONLY_SIZE)
        self._fitted = {key: self._fit(op, key, used) for (op, key), used in uses.items() if op != "product"}
        self._infer()
        self._operands = {key: self._fit(op, key, used) for (op, key), used in self._uses(states, others).items()}
        self._check(states)

    def of(self, expression: Expression) -> tuple[str, ...] | None:
        """Return an expression's axes in the order that users see, or None for a plain number, which fits any use."""
        return None if (own := self._own[expression]) is None else self._sorted(own)

    def of_result(self, expression: Expression) -> tuple[str, ...]:
        return (SIZE,) if (own := self.of(expression)) is None else own

    def of_name(self, name: str) -> tuple[str, ...]:
        """Return the axes of a state, a vector, an input, or a matrix's product."""
        return (SIZE,) if (axes := self._of_name(name)) is None else self._sorted(axes)

    def of_operand(self, matrix: str) -> tuple[str, ...]:
        return self._sorted(self._operands[matrix])

    def contraction(self, product: Expression, sizes: Sizes) -> tuple[str, list[int]]:
        """Describe a product that keeps some axes: its subscripts for `einsum`, and the shape to give its matrix."""
        letters = dict(zip(self.order, string.ascii_lowercase, strict=False))
        over = self.of_operand(product.name)
        made = self.of_name(product.name)
        operand = "".join(
            letters[axis].upper() if axis in over else letters[axis] for axis in self.of_result(product.arguments[0])
        )
        matrix = "".join(map(letters.__getitem__, made)) + "".join(letters[axis].upper() for axis in over)
        result = "".join(map(letters.__getitem__, self.of_result(product)))
        return f"...{operand},{matrix}->...{result}", [sizes.width([axis]) for axis in (*made, *over)]

    def _of_name(self, name: str) -> Names | None:
        if name not in self._declared and input_axis(name) in self._became:
            return frozenset([self._became[input_axis(name)]])
        return self._declared.get(name, self._fitted.get(name))

    def _sorted(self, axes: Names) -> tuple[str, ...]:
        return tuple(axis for axis in self.order if axis in axes)

    def _shown(self, axes: Names) -> str:
        return f"[{', '.join(self._sorted(axes))}]"

    def _infer(self) -> None:
        for expression in self._expressions:
            op = expression.op
            name = expression.name
            found = [axes for argument in expression.arguments if (axes := self._own[argument]) is not None]
            own = frozenset().union(*found) if found else None
            if op in ("input", "attended", "vector"):
                own = self._of_name(name)
            elif expression.mask:
                listed = self._mask_axes if expression.mask.axes is None else expression.mask.axes
                own = self._fitted.get(expression.mask) if listed is None else frozenset(listed)
            elif op in ("index", "own"):
                own = frozenset([name] if op == "index" else [])
            elif op == "product" and name in self.over:
                self._join((own or frozenset()) | self.over[name])
                own = self._declared.get(name, ONLY_SIZE) | ((own or frozenset()) - self.over[name])
            elif op in ("product", *LINKS):
                own = self._declared.get(name, ONLY_SIZE)
            elif op in OVER_AXIS:
                self._join((own or frozenset()) | {name})
                own = (own or frozenset()) - {name}
            elif own:
                self._join(own)
            self._own[expression] = own

    def _join(self, axes: Names) -> None:
        """Make one axis of the inputs' own axes among these."""
        axes = frozenset(self._became.get(axis, axis) for axis in axes)
        if loose := axes & set(self._became):
            joined = min(loose) if loose == axes else SIZE
            self._became = {axis: joined if now in loose else now for axis, now in self._became.items()}

    def _uses(
        self, states: Mapping[str, Expression], others: Collection[Expression]
    ) -> dict[tuple[str, object], dict[Names, str]]:
        """The axes that each matrix multiplies, and that each unfitted vector and mask meets, with the equation."""
        meets: dict[Expression, dict[Names, str]] = {expression: {} for expression in self._expressions}
        for name, state in states.items():
            meets[state][self._declared.get(name, ONLY_SIZE)] = name
        for other in others:
            own = None if _scales_noise(other) else self._own[other]
            meets[other] = meets[other] or {ONLY_SIZE if own is None else own: other.equation}
        noisy = _made_from_noise(self._expressions)
        uses: dict[tuple[str, object], dict[Names, str]] = {}
        for expression in reversed(self._expressions):
            op = expression.op
            own = self._own[expression]
            passed = meets[expression] if own is None else {own: expression.equation}
            if own == frozenset() and expression in noisy:  # in x + scale * normal(), each element gets a draw
                passed = meets[expression]
            if op == "product":
                operand = self.over.get(expression.name, self._own[expression.arguments[0]])
                passed = {ONLY_SIZE if operand is None else operand: expression.equation}
            elif op in OVER_AXIS:
                passed = {frozenset([expression.name]): expression.equation}
            if op == "product" or (op in ("vector", "mask") and own is None):
                uses.setdefault((op, expression.mask or expression.name), {}).update(passed)
            for argument in expression.arguments:
                meets[argument].update(passed)
        return uses

    def _fit(self, op: str, key: object, used: Mapping[Names, str]) -> Names:
        fewest = min(used, key=lambda axes: len(axes) or len(self.order))  # a scalar only if it meets nothing else
        for axes, equation in used.items():
            both = f"the axes {self._shown(axes)} here, and {self._shown(fewest)} in equation {used[fewest]!r}"
            if op == "product" and axes != fewest:
                raise AxisClash(f"{key} multiplies {both}. Use two matrices.", equation)
            if axes and not fewest <= axes:
                subject = key if op == "vector" else "a random mask"
                raise AxisClash(f"{subject} is combined with {both}. Declare its axes, or use two.", equation)
        return fewest

    def _check(self, states: Mapping[str, Expression]) -> None:
        for expression in self._expressions:
            own = self._own[expression.arguments[0]] if expression.op in OVER_AXIS else None
            if own is not None and expression.name not in own:
                message = f"it reduces along [{expression.name}], but that value has the axes {self._shown(own)}."
                fix = "Name one of those, or leave the reduction out." if own else "Leave the reduction out."
                raise AxisClash(f"{message} {fix}", expression.equation)
            if expression.op == "product" and expression.name in self.over:
                self._check_partial_product(expression)
        for name, state in states.items():
            declared = self._declared.get(name, ONLY_SIZE)
            own = self._own[state] or frozenset()
            if extra := self._sorted(own - declared):
                raise AxisClash(
                    f"it has the axes {self._shown(own)}, but the state {name!r} has {self._shown(declared)}. "
                    f"Reduce it, as in sum(..., {extra[0]}), or give the state those axes.",
                    name,
                )

    def _check_partial_product(self, product: Expression) -> None:
        name = product.name
        operand = self._own[product.arguments[0]] or frozenset()
        if not self.over[name] <= operand:
            problem = f"{name} multiplies {self._shown(self.over[name])}, but its operand has {self._shown(operand)}."
            raise AxisClash(problem, product.equation)
        if twice := (operand - self.over[name]) & self._declared.get(name, ONLY_SIZE):
            problem = f"{name} gives {self._shown(twice)}, which it also keeps from its operand. Name another axis."
            raise AxisClash(problem, product.equation)


def _made_from_noise(expressions: Sequence[Expression]) -> set[Expression]:
    """Return those computed element by element from noise that lists no axes. Each must follow its arguments."""
    noisy: set[Expression] = set()
    for each in expressions:
        is_noise = each.mask and each.mask.kind != "dropout" and each.mask.axes is None
        if is_noise or (each.op in FUNCTIONS and noisy.intersection(each.arguments)):
            noisy.add(each)
    return noisy


def _scales_noise(expression: Expression) -> bool:
    """Return whether this only scales noise. As a result, `scale * normal()` has the axis `size`."""
    draws = (each.mask for each in expression.arguments if each.mask)
    return expression.op in ("multiply", "divide") and any(mask.kind != "dropout" for mask in draws)
