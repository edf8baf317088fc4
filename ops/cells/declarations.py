"""Validates what a cell or an op declares beside its equations: axes, inputs, states and weights."""

import keyword
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.axes import SIZE
from ops.cells.expression import LINKS
from ops.cells.sizes import evaluate

MAX_AXES = 8
VECTOR_KEYS = ("axes", "value", "weight_decay")
MATRIX_KEYS = (*VECTOR_KEYS, "over")


@dataclass(frozen=True)
class WeightSpec:
    """What a matrix or a vector declares beside its axes."""

    value: float | str | None = None  # the initial one: a number or an expression. None is a matrix's default
    weight_decay: bool = True
    over: tuple[str, ...] | None = None  # the axes that a matrix multiplies, if it keeps its operand's others

    def to_mapping(self) -> dict[str, Any]:
        given = {key: value for key, value in vars(self).items() if value is not getattr(WeightSpec, key)}
        return given if self.over is None else given | {"over": list(self.over)}


class Declarations:
    """Checks the form of the declarations, and collects the axes that they name. `title` starts each error."""

    def __init__(self, title: str, axes: Any, inputs: Any) -> None:
        self.title = title
        self.declared: dict[str, tuple[str, ...]] = {}
        self.weights: dict[str, WeightSpec] = {}
        if not isinstance(axes, Mapping) or len(axes) > MAX_AXES or SIZE in axes:
            raise self.error(f"axes maps up to {MAX_AXES} names beside size to their widths, as in {{n: 16}}.", "axes")
        self._known = [SIZE, *self.names("axes", list(axes))]
        self.inputs = self.with_axes("inputs", inputs)
        for count, name in enumerate(axes, 1):
            try:
                with suppress(ZeroDivisionError):
                    evaluate(axes[name], dict.fromkeys([*self._known[:count], *self.inputs], 1))
            except InputError as error:
                raise self.error(f"axis {name!r}: {error.message}", f"axes.{name}") from None
        self.axes = tuple(axes.items())

    def names(self, key: str, raw: Any) -> tuple[str, ...]:
        if not isinstance(raw, list | tuple):
            raise self.error(f"{key} must be a list of names.", key)
        for name in raw:
            if not isinstance(name, str) or not name.isidentifier():
                raise self.error(f"{name!r} is not a name. Use letters, digits and underscores.", key)
            if keyword.iskeyword(name) or name in LINKS:
                raise self.error(f"the name {name!r} is reserved. Choose another.", key)
        if len(set(raw)) < len(raw):
            raise InputError(f"{self.title} repeats a name in {key}.", key)
        return tuple(raw)

    def with_axes(self, key: str, raw: Any) -> tuple[str, ...]:
        """Read a list of names, or a mapping from each name to its axes."""
        if not isinstance(raw, Mapping):
            return self.names(key, raw)
        for name in self.names(key, list(raw)):
            self._declare(name, raw[name], f"{key}.{name}")
        return tuple(raw)

    def matrices(self, raw: Any) -> tuple[str, ...]:
        raw = raw if isinstance(raw, Mapping) else dict.fromkeys(self.names("matrices", raw))
        for name in self.names("matrices", list(raw)):
            self._weight("matrices", name, raw[name] if isinstance(raw[name], Mapping) else {"axes": raw[name]})
        return tuple(raw)

    def vectors(self, raw: Any) -> tuple[str, ...]:
        raw = raw if isinstance(raw, Mapping) else dict.fromkeys(self.names("vectors", raw), 0.0)
        for name in self.names("vectors", list(raw)):
            settings = raw[name] if isinstance(raw[name], Mapping) else {"value": raw[name]}
            self._weight("vectors", name, {"value": 0.0, **settings})
        return tuple(raw)

    def error(self, message: str, key: str) -> InputError:
        return InputError(f"{self.title}: {message}", key)

    def _weight(self, group: str, name: str, settings: Mapping[str, Any]) -> None:
        key = f"{group}.{name}"
        known = MATRIX_KEYS if group == "matrices" else VECTOR_KEYS
        for setting in settings:
            if setting not in known:
                raise self.error(f"{name!r} has no key {setting!r}.{suggest(setting, known)}", key)
        self._declare(name, settings.get("axes"), key)
        value = settings.get("value")
        if is_number(value):
            value = float(settings["value"])
        elif not isinstance(value, str) and "value" in settings:
            forms = "{b: 0} or {A: {axes: [size, n], value: log(1 + index(n))}}"
            raise self.error(f"{group} maps each name to its initial value, as in {forms}.", group)
        decay = settings.get("weight_decay", True)
        if not isinstance(decay, bool):
            raise self.error(f"the weight_decay of {name!r} is true or false. A node sets its amount.", key)
        over = None if settings.get("over") is None else self._axes(name, settings["over"], key)
        self.weights[name] = WeightSpec(value, decay, over)

    def _declare(self, name: str, axes: Any, key: str) -> None:
        if axes is not None:
            self.declared[name] = self._axes(name, axes, key)

    def _axes(self, name: str, axes: Any, key: str) -> tuple[str, ...]:
        for axis in self.names(key, axes):
            if axis not in self._known:
                hint = suggest(axis, self._known)
                raise self.error(f"{name!r} has the axis {axis!r}, which `axes` lacks.{hint}", key)
        return tuple(axes)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30
