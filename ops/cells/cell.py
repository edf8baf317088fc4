"""A cell: state, parameters and equations, checked."""

from __future__ import annotations

import graphlib
import keyword
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.expression import LINKS, Expression, convert, names_in, parse_syntax, walk

KEYS = ("state", "matrices", "vectors", "equations")
MAX_OPERATIONS = 1000
MAX_EQUATIONS = 200


@dataclass(frozen=True)
class Cell:
    name: str
    state: tuple[str, ...]  # the first is the output
    matrices: tuple[str, ...]
    vectors: Mapping[str, float]  # with their initial values
    equations: Mapping[str, str]

    def __hash__(self) -> int:
        return hash((self.name, self.state, self.matrices))

    @staticmethod
    def from_mapping(name: str, raw: Any) -> Cell:
        if not isinstance(raw, Mapping):
            raise InputError(f"cell {name!r} must be a mapping with the keys {', '.join(KEYS)}.")
        for key in raw:
            if key not in KEYS:
                raise InputError(f"cell {name!r} has the unknown key {key!r}.{suggest(key, KEYS)}", str(key))
        vectors = raw.get("vectors") or {}
        if isinstance(vectors, list | tuple):
            vectors = dict.fromkeys(_names(name, "vectors", vectors), 0.0)
        if not isinstance(vectors, Mapping) or not all(_is_number(value) for value in vectors.values()):
            raise InputError(f"cell {name!r}: vectors maps each name to its initial value, as in {{b: 0}}.", "vectors")
        equations = raw.get("equations")
        if not isinstance(equations, Mapping) or not 0 < len(equations) <= MAX_EQUATIONS:
            raise InputError(f"cell {name!r} needs 1 to {MAX_EQUATIONS} equations, as NAME: EXPRESSION.", "equations")
        cell = Cell(
            name,
            _names(name, "state", raw.get("state")),
            _names(name, "matrices", raw.get("matrices") or []),
            {key: float(vectors[key]) for key in _names(name, "vectors", list(vectors))},
            {key: str(equations[key]) for key in _names(name, "equations", list(equations))},
        )
        cell._check()
        return cell

    def to_mapping(self) -> dict[str, Any]:
        return {
            "state": list(self.state),
            "matrices": list(self.matrices),
            "vectors": dict(self.vectors),
            "equations": dict(self.equations),
        }

    @cached_property
    def results(self) -> dict[str, Expression]:
        """The new value of each state. Equations may come in any order."""
        trees = {}
        for name, text in self.equations.items():
            with self._blaming(name):
                trees[name] = parse_syntax(text)
        needs = {name: sorted(names_in(tree) & set(trees)) for name, tree in trees.items()}
        try:
            order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            with self._blaming(cycle[0]):
                raise InputError(
                    f"it depends on itself ({' -> '.join(cycle)}). The last step's value is prev.STATE."
                ) from None
        names = {"x": Expression("input", name="x"), **{name: Expression("vector", name=name) for name in self.vectors}}
        for name in order:
            with self._blaming(name):
                names[name] = convert(trees[name], names, self.matrices, self.state)
        for name in self.state:
            with self._blaming(name):
                if names[name].per_child:
                    raise InputError("it has one value for each child. Put sum(...) around the part that reads child.")
        return {name: names[name] for name in self.state}

    @cached_property
    def links(self) -> tuple[str, ...]:
        """Whose state it reads: `prev`, `left` and `right`, or `child`."""
        reads = {link for result in self.results.values() for link in result.reads}
        if reads & {"left", "right"}:
            reads |= {"left", "right"}
        return tuple(link for link in LINKS if link in reads)

    def _check(self) -> None:
        if not self.state:
            raise InputError(f"cell {self.name!r} needs at least one state, as in state: [h].", "state")
        for key, names in (("vectors", self.vectors), ("equations", self.equations)):
            for name in names:
                if name in self.matrices or (key == "equations" and name in self.vectors):
                    raise InputError(f"cell {self.name!r} defines {name!r} twice.", f"{key}.{name}")
        for name in self.state:
            if name not in self.equations:
                hint = suggest(name, self.equations)
                raise InputError(f"cell {self.name!r} has no equation for its state {name!r}.{hint}", "state")
        expressions = list(walk(list(self.results.values())))
        if len(expressions) > MAX_OPERATIONS:
            raise InputError(f"cell {self.name!r} has more than {MAX_OPERATIONS:,} operations, the limit.", "equations")
        used = {expression.name for expression in expressions if expression.op in ("product", "vector")}
        for key, declared in (("matrices", self.matrices), ("vectors", tuple(self.vectors))):
            if unused := [name for name in declared if name not in used]:
                raise InputError(f"cell {self.name!r} declares {unused[0]!r}, but no state depends on it.", key)
        if self.links not in ((), ("prev",), ("left", "right"), ("child",)):
            mix = "prev, or left and right, or child"
            raise InputError(f"cell {self.name!r} reads {' and '.join(self.links)}; a cell reads {mix}.", "equations")

    @contextmanager
    def _blaming(self, equation: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            message = f"cell {self.name!r}, equation {equation!r}: {error.message}"
            raise InputError(message, f"equations.{equation}") from None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30


def _names(cell: str, key: str, raw: Any) -> tuple[str, ...]:
    if not isinstance(raw, list | tuple):
        raise InputError(f"cell {cell!r}: {key} must be a list of names.", key)
    for name in raw:
        if not isinstance(name, str) or not name.isidentifier():
            raise InputError(f"cell {cell!r}: {name!r} is not a name. Use letters, digits and underscores.", key)
        if keyword.iskeyword(name) or name in ("x", *LINKS):
            raise InputError(f"cell {cell!r}: the name {name!r} is reserved. Choose another.", key)
    if len(set(raw)) < len(raw):
        raise InputError(f"cell {cell!r} repeats a name in {key}.", key)
    return tuple(raw)
