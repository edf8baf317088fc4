"""A validated cell: its states, parameters and equations. An op's equations are a cell with no state."""

from __future__ import annotations

import ast
import functools
import graphlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.axes import SIZE, Axes, AxisClash
from ops.cells.declarations import Declarations, WeightSpec
from ops.cells.expression import LINKS, OVER_AXIS, Expression, Mask, RowClash, parse_syntax, walk
from ops.cells.grammar import Grammar, names_in
from ops.cells.scalars import first_value, schedule

SHARED_KEYS = ("axes", "inputs", "attends", "output", "matrices", "vectors", "frozen", "equations")  # with ops
KEYS = (*SHARED_KEYS, "state")
FAN_IN = "fan_in"  # in a matrix's initial value, the axis of its inputs
MAX_OPERATIONS = 1000
MAX_EQUATIONS = 200
MAX_INPUTS = 64


def check_keys(title: str, raw: Any, known: Sequence[str], within: str | None = None) -> None:
    if not isinstance(raw, Mapping):
        raise InputError(f"{title} must be a mapping with the keys {', '.join(known)}.", within)
    for key in raw:
        if key not in known:
            raise InputError(f"{title} has the unknown key {key!r}.{suggest(key, known)}", within or str(key))


@dataclass(frozen=True)
class Cell:
    name: str
    title: str  # what errors call it
    state: tuple[str, ...]
    matrices: tuple[str, ...]
    vectors: tuple[str, ...]
    weights: Mapping[str, WeightSpec]  # of the matrices and the vectors
    frozen: tuple[str, ...]
    equations: Mapping[str, str]
    axes: tuple[tuple[str, int | str], ...]  # beside `size`, with their widths as written
    inputs: tuple[str, ...]
    attends: tuple[str, ...]  # the inputs that are another sequence, or the whole batch
    results: tuple[str, ...]  # the output, and then a loss's prediction
    declared: Mapping[str, tuple[str, ...]]  # the axes of the states, parameters and inputs that name theirs
    options: Mapping[str, float | str] = field(default_factory=dict)  # each a number, or an expression of the clock

    def __hash__(self) -> int:
        return hash((self.name, self.state, *self.equations.values()))

    @staticmethod
    def from_mapping(name: str, raw: Any) -> Cell:
        title = f"cell {name!r}"
        check_keys(title, raw, KEYS)
        cell = Cell.parsed(
            name, title, raw, raw.get("state"), () if raw.get("output") is None else (str(raw["output"]),)
        )
        if not cell.state:
            raise InputError(f"{title} needs at least one state, as in state: [h].", "state")
        cell.check()
        return cell

    @staticmethod
    def parsed(name: str, title: str, raw: Mapping[str, Any], state: Any, results: tuple[str, ...]) -> Cell:
        """Read the declarations, and leave the equations for `check`."""
        equations = raw.get("equations")
        if not isinstance(equations, Mapping) or not 0 < len(equations) <= MAX_EQUATIONS:
            raise InputError(f"{title} needs 1 to {MAX_EQUATIONS} equations, as NAME: EXPRESSION.", "equations")
        reader = Declarations(title, raw.get("axes") or {}, ["x"] if raw.get("inputs") is None else raw["inputs"])
        states = reader.with_axes("state", state)
        return Cell(
            name=name,
            title=title,
            state=states,
            matrices=reader.matrices(raw.get("matrices") or []),
            vectors=reader.vectors(raw.get("vectors") or {}),
            weights=reader.weights,
            frozen=reader.names("frozen", raw.get("frozen") or []),
            equations={key: str(equations[key]) for key in reader.names("equations", list(equations))},
            axes=reader.axes,
            inputs=reader.inputs,
            attends=reader.names("attends", raw.get("attends") or []),
            results=results or states[:1],
            declared=reader.declared,
        )

    def to_mapping(self) -> dict[str, Any]:
        def axes_of(name: str) -> list[str] | None:
            return list(self.declared[name]) if name in self.declared else None

        def listed(entries: Mapping[str, Any]) -> Any:
            return dict(entries) if any(entry is not None for entry in entries.values()) else list(entries)

        def weight(name: str) -> Any:
            settings = ({"axes": axes_of(name)} if name in self.declared else {}) | self.weights[name].to_mapping()
            short = "axes" if name in self.matrices else "value"
            return settings.get(short) if set(settings) <= {short} else settings

        mapping = {
            "axes": dict(self.axes),
            "inputs": listed({name: axes_of(name) for name in self.inputs}),
            "attends": list(self.attends),
            "state": listed({name: axes_of(name) for name in self.state}),
            "output": self.output,
            "matrices": listed({name: weight(name) for name in self.matrices}),
            "vectors": {name: weight(name) for name in self.vectors},
            "frozen": list(self.frozen),
        }
        defaults = {"axes": {}, "inputs": ["x"], "attends": [], "frozen": [], "output": "".join(self.state[:1])}
        given = {key: value for key, value in mapping.items() if value != defaults.get(key)}
        return given | {"equations": dict(self.equations)}

    def with_options(self, options: Mapping[str, float | str]) -> Cell:
        """Return a copy of the cell with these options. A constant expression is replaced by its value."""
        constant = {
            name: first_value(value, name)
            for name, value in options.items()
            if isinstance(value, str) and schedule(value).is_constant
        }
        return replace(self, options={**options, **constant})

    @property
    def output(self) -> str:
        return self.results[0]

    @property
    def scheduled(self) -> dict[str, str]:
        """The options whose values change with the training step. Each is stored with the weights, as a statistic."""
        return {name: value for name, value in self.options.items() if isinstance(value, str)}

    @functools.cache  # noqa: B019
    def initial_value(self, weight: str) -> Expression:
        """Parse the initial value of a weight that gives one as an expression."""
        group = "matrices" if weight in self.matrices else "vectors"
        axes = (*self.axis_names, FAN_IN) if weight in self.matrices else self.axis_names
        numbers = {name: Expression("number", number=first_value(value, name)) for name, value in self.options.items()}
        try:
            return Grammar(numbers, axes).convert(parse_syntax(str(self.weights[weight].value)))
        except InputError as error:
            message = f"{self.title}, the initial value of {weight!r}: {error.message}"
            raise InputError(message, f"{group}.{weight}") from None

    @property
    @functools.cache  # noqa: B019  (equal cells must have the same expressions, as the compiler's caches share them)
    def expressions(self) -> dict[str, Expression]:
        """The expression of each equation, by name. The equations may be written in any order."""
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
                hint = " The last step's value is prev.STATE." if self.state else ""
                raise InputError(f"it depends on itself ({' -> '.join(cycle)}).{hint}") from None
        ordered = {name: trees[name] for name in order}
        rows_of = {name: name for name in self.attends}
        while True:
            try:
                return self._converted(ordered, rows_of)
            except RowClash as clash:  # in an op, attended inputs that meet are read side by side, as keys and values
                first = min(clash.kinds, key=self.attends.index)
                rows_of = {name: first if rows in clash.kinds else rows for name, rows in rows_of.items()}

    def _converted(self, trees: Mapping[str, ast.expr], rows_of: Mapping[str, str]) -> dict[str, Expression]:
        values = {name: Expression("input", name=name) for name in self.inputs}
        values |= {name: Expression("attended", name=name, rows_of=rows) for name, rows in rows_of.items()}
        values |= {name: Expression("vector", name=name) for name in self.vectors}
        for name, value in self.options.items():
            values[name] = (
                Expression("option", name=name) if isinstance(value, str) else Expression("number", number=value)
            )
        for name in trees:
            with self._blaming(name):
                grammar = Grammar(values, self.axis_names, self.matrices, self.state, name, self.attends)
                values[name] = grammar.convert(trees[name])
        return {name: values[name] for name in self.equations}

    @property
    def axis_names(self) -> tuple[str, ...]:
        return (SIZE, *dict(self.axes))

    @cached_property
    def live(self) -> list[Expression]:
        """Every expression that the states and the results depend on."""
        return list(walk([self.expressions[name] for name in (*self.state, *self.results)]))

    @cached_property
    def rows_of(self) -> dict[str, str]:
        """For each attended input, the first of those that it is read side by side with. That may be itself."""
        read = {each.name: each.per for each in self.live if each.op == "attended"}
        return {name: read.get(name, name) for name in self.attends}

    @cached_property
    def links(self) -> tuple[str, ...]:
        """The neighbours whose states the cell reads: `prev`, `left` and `right`, or `child`."""
        reads = {expression.op for expression in self.live}
        if reads & {"left", "right"}:
            reads |= {"left", "right"}
        return tuple(link for link in LINKS if link in reads)

    @cached_property
    def carried(self) -> tuple[str, ...]:
        """The states that another step reads, through one of `links`."""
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
        """The cell's first softmax over an attended input, if it has one."""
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
        """Return whether an equation that nothing reads uses only what the cell keeps, and with the same axes."""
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
        """Return the inferred axes of every live expression, and of the given equations."""
        states = {name: self.expressions[name] for name in self.state}
        others = [self.expressions[name] for name in (*self.results, *outputs)]
        over = {name: weight.over for name, weight in self.weights.items() if weight.over is not None}
        try:
            return Axes(self.axis_names, self.inputs, self.declared, states, others, over)
        except AxisClash as error:
            with self._blaming(error.equation):
                raise InputError(f"the axes clash in {self.shown(error.equation)}: {error.message}") from None

    def shown(self, equation: str) -> str:
        """Return an equation as messages quote it."""
        return f"`{equation}: {' '.join(self.equations[equation].split())}`"

    def check(self) -> None:
        if not 0 < len(self.inputs) <= MAX_INPUTS:
            raise InputError(f"{self.title} needs 1 to {MAX_INPUTS} inputs.", "inputs")
        for name in self.attends:
            if name not in self.inputs[1:]:
                hint = suggest(name, self.inputs[1:])
                raise InputError(f"{self.title} attends to {name!r}, which is not a later input.{hint}", "attends")
        taken = dict.fromkeys(self.inputs, " It is an input.")
        groups = {
            "matrices": self.matrices,
            "vectors": self.vectors,
            "options": self.options,
            "equations": self.equations,
        }
        for key, names in groups.items():
            for name in names:
                if name in taken:
                    raise InputError(f"{self.title} defines {name!r} twice.{taken[name]}", f"{key}.{name}")
                taken[name] = ""
        for key, name in (*(("state", name) for name in self.state), *(("output", name) for name in self.results)):
            if name not in self.equations:
                hint = suggest(name, self.equations)
                raise InputError(f"{self.title} has no equation for its {key} {name!r}.{hint}", key)
        for name in (*self.state, *self.results):
            if per := self.expressions[name].per:
                with self._blaming(name):
                    each = per if per == "child" else f"row of {per}"
                    raise InputError(
                        f"it has one value for each {each}. Put sum(...) around the part that reads {per}."
                    )
        if len(self.live) > MAX_OPERATIONS:
            raise InputError(f"{self.title} has more than {MAX_OPERATIONS:,} operations, the limit.", "equations")
        used = {
            expression.name for expression in self.live if expression.op not in (*LINKS, *OVER_AXIS, "width", "index")
        }
        for key, declared in (("matrices", self.matrices), ("vectors", self.vectors), ("inputs", self.inputs[1:])):
            if unused := [name for name in declared if name not in used]:
                readers = "no state depends on it, nor does the output" if self.state else "its result never reads it"
                raise InputError(f"{self.title} declares {unused[0]!r}, but {readers}.", key)
        if self.links not in ((), ("prev",), ("left", "right"), ("child",)):
            mix = "prev, or left and right, or child"
            raise InputError(f"{self.title} reads {' and '.join(self.links)}; a cell reads {mix}.", "equations")
        self._check_weights()
        self.inferred()

    def _check_weights(self) -> None:
        for name in self.frozen:
            if name not in self.weights:
                raise InputError(
                    f"{self.title} has no weight {name!r} to freeze.{suggest(name, self.weights)}", "frozen"
                )
        for name, weight in self.weights.items():
            if isinstance(weight.value, str):
                self.initial_value(name)
            if weight.over is not None and self.state:
                raise InputError(f"{self.title}: only an op's matrices take `over`.", f"matrices.{name}")

    @contextmanager
    def _blaming(self, equation: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if isinstance(error, RowClash) and not self.state:  # `expressions` resolves it
                raise
            message = f"{self.title}, equation {equation!r}: {error.message}"
            raise InputError(message, f"equations.{equation}") from None
