"""A cell: state, parameters and equations, checked."""

from __future__ import annotations

import functools
import graphlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.axes import SIZE, Axes, AxisClash
from ops.cells.declarations import Declarations
from ops.cells.expression import LINKS, OVER_AXIS, Expression, Mask, parse_syntax, walk
from ops.cells.grammar import Grammar, names_in

KEYS = ("axes", "inputs", "attends", "state", "output", "matrices", "vectors", "equations")
MAX_OPERATIONS = 1000
MAX_EQUATIONS = 200
MAX_INPUTS = 16


@dataclass(frozen=True)
class Cell:
    name: str
    state: tuple[str, ...]
    matrices: tuple[str, ...]
    vectors: Mapping[str, float]  # with their initial values
    equations: Mapping[str, str]
    axes: tuple[tuple[str, int | str], ...]  # beside `size`, with their widths as written
    inputs: tuple[str, ...]
    attends: tuple[str, ...]  # the inputs that are another sequence
    output: str
    declared: Mapping[str, tuple[str, ...]]  # the axes of the states, parameters and inputs that name theirs

    def __hash__(self) -> int:
        return hash((self.name, self.state, self.matrices))

    @staticmethod
    def from_mapping(name: str, raw: Any) -> Cell:
        if not isinstance(raw, Mapping):
            raise InputError(f"cell {name!r} must be a mapping with the keys {', '.join(KEYS)}.")
        for key in raw:
            if key not in KEYS:
                raise InputError(f"cell {name!r} has the unknown key {key!r}.{suggest(key, KEYS)}", str(key))
        equations = raw.get("equations")
        if not isinstance(equations, Mapping) or not 0 < len(equations) <= MAX_EQUATIONS:
            raise InputError(f"cell {name!r} needs 1 to {MAX_EQUATIONS} equations, as NAME: EXPRESSION.", "equations")
        reader = Declarations(name, raw.get("axes") or {})
        state = reader.with_axes("state", raw.get("state"))
        if not state:
            raise InputError(f"cell {name!r} needs at least one state, as in state: [h].", "state")
        cell = Cell(
            name,
            state,
            reader.with_axes("matrices", raw.get("matrices") or []),
            reader.vectors(raw.get("vectors") or {}),
            {key: str(equations[key]) for key in reader.names("equations", list(equations))},
            reader.axes,
            reader.with_axes("inputs", ["x"] if raw.get("inputs") is None else raw["inputs"]),
            reader.names("attends", raw.get("attends") or []),
            state[0] if raw.get("output") is None else str(raw["output"]),
            reader.declared,
        )
        cell._check()
        return cell

    def to_mapping(self) -> dict[str, Any]:
        def listed(names: Sequence[str]) -> Any:
            axes = {name: list(self.declared[name]) if name in self.declared else None for name in names}
            return axes if set(names) & set(self.declared) else list(names)

        vectors = {
            name: {"axes": list(self.declared[name]), "value": value} if name in self.declared else value
            for name, value in self.vectors.items()
        }
        mapping = {"axes": dict(self.axes), "inputs": listed(self.inputs), "attends": list(self.attends)}
        mapping |= {
            "state": listed(self.state),
            "output": self.output,
            "matrices": listed(self.matrices),
            "vectors": vectors,
        }
        defaults = {"axes": {}, "inputs": ["x"], "attends": [], "output": self.state[0]}
        given = {key: value for key, value in mapping.items() if value != defaults.get(key)}
        return given | {"equations": dict(self.equations)}

    @property
    @functools.cache  # noqa: B019  (equal cells must have the same expressions, as the compiler's caches share them)
    def expressions(self) -> dict[str, Expression]:
        """Of each equation. They may come in any order."""
        trees = {}
        for name, text in self.equations.items():
            with self._blaming(name):
                trees[name] = parse_syntax(text)
        needs = {name: sorted(names_in(tree, self.axis_names) & set(trees)) for name, tree in trees.items()}
        try:
            order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            with self._blaming(cycle[0]):
                raise InputError(
                    f"it depends on itself ({' -> '.join(cycle)}). The last step's value is prev.STATE."
                ) from None
        values = {name: Expression("attended" if name in self.attends else "input", name=name) for name in self.inputs}
        values |= {name: Expression("vector", name=name) for name in self.vectors}
        for name in order:
            with self._blaming(name):
                grammar = Grammar(values, self.axis_names, self.matrices, self.state, name, self.attends)
                values[name] = grammar.convert(trees[name])
        return {name: values[name] for name in self.equations}

    @property
    def axis_names(self) -> tuple[str, ...]:
        return (SIZE, *dict(self.axes))

    @cached_property
    def live(self) -> list[Expression]:
        """All that the states and the output depend on."""
        return list(walk([self.expressions[name] for name in (*self.state, self.output)]))

    @cached_property
    def links(self) -> tuple[str, ...]:
        """Whose state it reads: `prev`, `left` and `right`, or `child`."""
        reads = {expression.op for expression in self.live}
        if reads & {"left", "right"}:
            reads |= {"left", "right"}
        return tuple(link for link in LINKS if link in reads)

    @cached_property
    def carried(self) -> tuple[str, ...]:
        """The states that are read through a link."""
        read = {expression.name for expression in self.live if expression.op in LINKS}
        return tuple(name for name in self.state if name in read)

    @cached_property
    def masks(self) -> list[Mask]:
        return [expression.mask for expression in self.live if expression.mask and expression.mask.is_random]

    @cached_property
    def differs_in_training(self) -> bool:
        return bool(self.masks) or any(expression.op == "training" for expression in self.live)

    @cached_property
    def attention(self) -> Expression | None:
        """Its first softmax over an attended input."""
        quotients = (each for each in self.live if each.op == "divide" and each.per in self.attends)
        return next((each for each in quotients if each.arguments[1].arguments == each.arguments[:1]), None)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """The equations that can be outputs: those with one value at each row."""
        live = set(self.live)
        return tuple(
            name for name, each in self.expressions.items() if not each.per and (each in live or self._fits(name))
        )

    def _fits(self, equation: str) -> bool:
        """Whether an equation that nothing reads uses only what the cell keeps, and with the same axes."""
        known = {(expression.op, expression.name) for expression in self.live}
        reads = [each for each in walk([self.expressions[equation]]) if each.op in ("product", "vector", *LINKS)]
        try:
            before, after = self.inferred(), self.inferred((equation,))
        except InputError:
            return False
        same = all(before.of_name(name) == after.of_name(name) for name in (*self.vectors, *self.inputs))
        return same and all((each.op, each.name) in known for each in reads)

    @functools.cache  # noqa: B019
    def inferred(self, outputs: tuple[str, ...] = ()) -> Axes:
        """The axes of all that is live, and of these equations."""
        states = {name: self.expressions[name] for name in self.state}
        others = [self.expressions[name] for name in (self.output, *outputs)]
        try:
            return Axes(self.axis_names, self.inputs, self.declared, states, others)
        except AxisClash as error:
            with self._blaming(error.equation):
                text = " ".join(self.equations[error.equation].split())
                raise InputError(f"the axes clash in `{error.equation}: {text}`: {error.message}") from None

    def _check(self) -> None:
        if not 0 < len(self.inputs) <= MAX_INPUTS:
            raise InputError(f"cell {self.name!r} needs 1 to {MAX_INPUTS} inputs.", "inputs")
        for name in self.attends:
            if name not in self.inputs[1:]:
                hint = suggest(name, self.inputs[1:])
                raise InputError(
                    f"cell {self.name!r} attends to {name!r}, which is not a later input.{hint}", "attends"
                )
        taken = dict.fromkeys(self.inputs, " It is an input.")
        for key, names in (("matrices", self.matrices), ("vectors", self.vectors), ("equations", self.equations)):
            for name in names:
                if name in taken:
                    raise InputError(f"cell {self.name!r} defines {name!r} twice.{taken[name]}", f"{key}.{name}")
                taken[name] = ""
        for key, name in (*(("state", name) for name in self.state), ("output", self.output)):
            if name not in self.equations:
                hint = suggest(name, self.equations)
                raise InputError(f"cell {self.name!r} has no equation for its {key} {name!r}.{hint}", key)
        for name in (*self.state, self.output):
            if per := self.expressions[name].per:
                with self._blaming(name):
                    each = per if per == "child" else f"row of {per}"
                    raise InputError(
                        f"it has one value for each {each}. Put sum(...) around the part that reads {per}."
                    )
        if len(self.live) > MAX_OPERATIONS:
            raise InputError(f"cell {self.name!r} has more than {MAX_OPERATIONS:,} operations, the limit.", "equations")
        used = {
            expression.name for expression in self.live if expression.op not in (*LINKS, *OVER_AXIS, "width", "index")
        }
        for key, declared in (("matrices", self.matrices), ("vectors", self.vectors), ("inputs", self.inputs[1:])):
            if unused := [name for name in declared if name not in used]:
                message = f"cell {self.name!r} declares {unused[0]!r}, but no state depends on it, nor does the output."
                raise InputError(message, key)
        if self.links not in ((), ("prev",), ("left", "right"), ("child",)):
            mix = "prev, or left and right, or child"
            raise InputError(f"cell {self.name!r} reads {' and '.join(self.links)}; a cell reads {mix}.", "equations")
        self.inferred()

    @contextmanager
    def _blaming(self, equation: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            message = f"cell {self.name!r}, equation {equation!r}: {error.message}"
            raise InputError(message, f"equations.{equation}") from None
