"""An op or a loss as YAML defines it: a cell with no state, with options and what a loss predicts."""

from __future__ import annotations

import ast
import copy
import functools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.cell import SHARED_KEYS, Cell, check_keys
from ops.cells.declarations import Declarations, is_number
from ops.cells.expression import parse_syntax
from ops.cells.grammar import names_in
from ops.cells.scalars import CLOCK, first_value

TARGET = "target"
BATCH = "batch"
OUTPUT = "output"
LOSS = "loss"
PREDICTION = "prediction"
LOSS_KEYS = (LOSS, PREDICTION, "predicts", "target_range")
KEYS = (*SHARED_KEYS, "doc", "options", "folds", *LOSS_KEYS)
PREDICTS = ("numbers", "classes", "flags")
MAX_FOLDED = 64


@dataclass(frozen=True)
class Option:
    value: float | str  # the default
    doc: str = ""
    min: float = -math.inf
    max: float = math.inf

    def check(self, name: str, value: float) -> float:
        if not self.min <= value <= self.max or not abs(value) < 1e30:
            limits = [f"{word} {limit:g}" for word, limit in (("at least", self.min), ("at most", self.max))]
            allowed = " and ".join(limit for limit in limits if "inf" not in limit) or "a finite number"
            raise InputError(f"{name} must be {allowed}, not {value:g}.", name)
        return value


@dataclass(frozen=True)
class OpDefinition:
    """Two definitions are equal if their names and their YAML are."""

    name: str
    source: str  # the YAML's mapping, as JSON
    cell: Cell = field(compare=False)  # with the options at their defaults
    options: Mapping[str, Option] = field(compare=False)
    batch_inputs: tuple[str, ...] = field(compare=False)  # those attended over the batch

    @staticmethod
    def from_mapping(name: str, raw: Any) -> OpDefinition:
        check_keys(f"op {name!r}", raw, KEYS)
        try:
            source = json.dumps({key: value for key, value in raw.items() if value is not None}, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(f"op {name!r} may hold only names, finite numbers and expressions.") from None
        return _read(name, source)

    def to_mapping(self) -> dict[str, Any]:
        return copy.deepcopy(self.settings)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.source))

    @property
    def is_loss(self) -> bool:
        return LOSS in self.settings

    @property
    def has_target(self) -> bool:
        return self.is_loss and TARGET in self.cell.inputs

    @property
    def folds(self) -> bool:
        return bool(self.settings.get("folds"))

    @functools.cache  # noqa: B019  (definitions are few, and live as long as the compiler's other caches)
    def folded(self, count: int) -> OpDefinition:
        """Return the op for more than two inputs, which combines the result so far with each next input."""
        first, second = self.cell.inputs
        names = [f"x{number}" for number in range(1, count + 1)]
        equations = {}
        so_far = names[0]
        for number, name in enumerate(names[1:], 1):
            tree = parse_syntax(self.cell.equations[self.cell.output])
            for node in ast.walk(tree):
                if isinstance(node, ast.Name):
                    node.id = {first: so_far, second: name}.get(node.id, node.id)
            so_far = f"result{number}"
            equations[so_far] = ast.unparse(tree)
        changes = {"inputs": names, "equations": equations, OUTPUT: so_far, "folds": None}
        return OpDefinition.from_mapping(self.name, self.settings | changes)

    @cached_property
    def predictor(self) -> OpDefinition | None:
        """The op that computes a loss's `prediction`, from those of the inputs and weights that it needs."""
        if PREDICTION not in self.settings:
            return None
        cell = self.cell
        needed = set()
        pending = [PREDICTION]
        while pending:
            name = pending.pop()
            if name not in needed and name in cell.equations:
                pending += names_in(parse_syntax(cell.equations[name]), cell.axis_names)
            needed.add(name)
        if TARGET in needed:
            raise InputError(f"op {self.name!r}: its prediction can't read the target.", PREDICTION)
        settings = {
            key: value
            for key, value in (self.settings | cell.to_mapping()).items()
            if key in KEYS and key not in LOSS_KEYS
        }
        for key in ("inputs", "matrices", "vectors", "equations", "frozen"):
            entries = settings.get(key, [])
            kept = [name for name in entries if name in needed or name == cell.inputs[0]]
            settings[key] = {name: entries[name] for name in kept} if isinstance(entries, dict) else kept
        attends = {name: BATCH if name in self.batch_inputs else "sequence" for name in cell.attends if name in needed}
        changes = {
            "inputs": settings["inputs"] or cell.inputs[:1],
            "attends": attends,
            OUTPUT: PREDICTION,
        }
        return OpDefinition.from_mapping(f"{self.name}_prediction", settings | changes)


@functools.cache
def _read(name: str, source: str) -> OpDefinition:
    title = f"op {name!r}"
    raw = json.loads(source)
    if (OUTPUT in raw) == (LOSS in raw):
        raise InputError(f"{title} needs either `output`, to be a layer, or `loss`, to be a loss.")
    if LOSS not in raw and (stray := [key for key in LOSS_KEYS if key in raw]):
        raise InputError(f"{title} has {stray[0]!r}, which only a loss takes.", stray[0])
    equations, results = _equations(title, raw)
    try:
        read = _names_read(equations)
        options = _options(title, raw.get("options") or {})
        inputs = _inputs(raw, read)
        batch_inputs = _batch_inputs(title, raw.get("attends") or [])
        settings = raw | {"inputs": inputs, "equations": equations, "attends": list(raw.get("attends") or [])}
        cell = Cell.parsed(name, title, settings, (), results)
        # The clock's names stand for themselves, unless the op has other uses for them.
        taken = {*cell.inputs, *cell.weights, *equations, *cell.axis_names}
        options = {each: Option(each) for each in CLOCK if each in read - taken} | options
        cell = cell.with_options({key: option.value for key, option in options.items()})
        cell.check()
    except InputError as error:
        written_apart = error.key in [f"equations.{key}" for key in (OUTPUT, LOSS, PREDICTION) if key in raw]
        raise InputError(
            error.message, str(error.key).removeprefix("equations.") if written_apart else error.key
        ) from None
    definition = OpDefinition(name, source, cell, options, batch_inputs)
    _check(definition)
    return definition


def _equations(title: str, raw: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return all the equations, with the results' own among them, and the names of those results."""
    if not isinstance(raw.get("equations", {}), Mapping):
        raise InputError(f"{title} needs its equations as NAME: EXPRESSION.", "equations")
    equations = dict(raw.get("equations", {}))
    results = []
    for key in (key for key in (OUTPUT, LOSS, PREDICTION) if key in raw):
        text = str(raw[key])
        if text == key or (key == OUTPUT and text in equations):
            results.append(text)
        elif key in equations:
            raise InputError(
                f"{title} has both the key {key!r} and an equation of that name. Rename the equation.", key
            )
        else:
            equations[key] = text
            results.append(key)
    return equations, tuple(results)


def _names_read(equations: Mapping[str, Any]) -> set[str]:
    names: set[str] = set()
    for text in equations.values():
        try:
            names |= names_in(parse_syntax(str(text)))
        except InputError:  # the cell reports it, with the equation's name
            continue
    return names


def _inputs(raw: Mapping[str, Any], read: set[str]) -> Any:
    """Return the inputs as they are declared, but with a loss's target last."""
    inputs = raw.get("inputs", ["x", TARGET] if LOSS in raw and TARGET in read else ["x"])
    if LOSS not in raw or not isinstance(inputs, list | dict):
        return inputs
    order = sorted(inputs, key=lambda name: name == TARGET)
    return order if isinstance(inputs, list) else {name: inputs[name] for name in order}


def _batch_inputs(title: str, attends: Any) -> tuple[str, ...]:
    if isinstance(attends, list):
        return ()
    if not isinstance(attends, dict) or any(rows not in (BATCH, "sequence") for rows in attends.values()):
        raise InputError(f"{title}: attends is a list of inputs, or maps each to `sequence` or `batch`.", "attends")
    return tuple(name for name, rows in attends.items() if rows == BATCH)


def _options(title: str, raw: Any) -> dict[str, Option]:
    if not isinstance(raw, dict):
        raise InputError(f"{title}: options maps each name to its default, as in {{gamma: 2}}.", "options")
    options = {}
    for name in Declarations(title, {}, []).names("options", list(raw)):
        key = f"options.{name}"
        settings = raw[name] if isinstance(raw[name], dict) else {"value": raw[name]}
        check_keys(f"{title}: its option {name!r}", settings, list(Option.__annotations__), key)
        value = settings.get("value")
        limits_fit = all(is_number(settings[limit]) for limit in ("min", "max") if limit in settings)
        if not (is_number(value) or isinstance(value, str)) or not limits_fit:
            raise InputError(f"{title}: its option {name!r} needs a number as its default, and as any limit.", key)
        options[name] = Option(**settings | {"value": value if isinstance(value, str) else float(settings["value"])})
        try:
            options[name].check(name, first_value(options[name].value, name))
        except InputError as error:
            raise InputError(f"{title}: {error.message}", key) from None
    return options


def _check(definition: OpDefinition) -> None:
    cell = definition.cell
    settings = definition.settings
    if definition.folds and (
        len(cell.inputs) != 2 or len(cell.equations) != 1 or cell.weights or cell.attends or definition.is_loss
    ):
        raise InputError(f"{cell.title} folds, so it must be one equation of two inputs, with no weights.", "folds")
    if not definition.is_loss:
        return
    if cell.inputs == (TARGET,) or TARGET in cell.attends:
        raise InputError(f"{cell.title} needs an input beside its target, and can't attend to that.", "inputs")
    if settings.get("predicts", PREDICTS[0]) not in PREDICTS:
        hint = suggest(settings["predicts"], PREDICTS)
        raise InputError(f"{cell.title} can't predict {settings['predicts']!r}.{hint}", "predicts")
    limits = settings.get("target_range", [None, None])
    if not isinstance(limits, list) or len(limits) != 2 or not all(each is None or is_number(each) for each in limits):
        raise InputError(f"{cell.title}: target_range is [LEAST, MOST], with null for no limit.", "target_range")
    definition.predictor  # noqa: B018  (its errors belong to this file)
