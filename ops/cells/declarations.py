"""The form of what a cell declares beside its equations."""

import keyword
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.axes import SIZE
from ops.cells.expression import LINKS
from ops.cells.sizes import evaluate

MAX_AXES = 8


class Declarations:
    """Checks the form of a cell's declarations, and collects the axes that they name."""

    def __init__(self, cell: str, axes: Any) -> None:
        self.cell = cell
        self.declared: dict[str, tuple[str, ...]] = {}
        if not isinstance(axes, Mapping) or len(axes) > MAX_AXES or SIZE in axes:
            raise self._error(f"axes maps up to {MAX_AXES} names beside size to their widths, as in {{n: 16}}.", "axes")
        self._known = [SIZE]
        for name in self.names("axes", list(axes)):
            try:
                with suppress(ZeroDivisionError):
                    evaluate(axes[name], dict.fromkeys(self._known, 1))
            except InputError as error:
                raise self._error(f"axis {name!r}: {error.message}", f"axes.{name}") from None
            self._known.append(name)
        self.axes = tuple(axes.items())

    def names(self, key: str, raw: Any) -> tuple[str, ...]:
        if not isinstance(raw, list | tuple):
            raise self._error(f"{key} must be a list of names.", key)
        for name in raw:
            if not isinstance(name, str) or not name.isidentifier():
                raise self._error(f"{name!r} is not a name. Use letters, digits and underscores.", key)
            if keyword.iskeyword(name) or name in LINKS:
                raise self._error(f"the name {name!r} is reserved. Choose another.", key)
        if len(set(raw)) < len(raw):
            raise InputError(f"cell {self.cell!r} repeats a name in {key}.", key)
        return tuple(raw)

    def with_axes(self, key: str, raw: Any) -> tuple[str, ...]:
        """A list of names, or a mapping from each to its axes."""
        if not isinstance(raw, Mapping):
            return self.names(key, raw)
        for name in self.names(key, list(raw)):
            self._declare(name, raw[name], f"{key}.{name}")
        return tuple(raw)

    def vectors(self, raw: Any) -> dict[str, float]:
        raw = raw if isinstance(raw, Mapping) else dict.fromkeys(self.names("vectors", raw), 0.0)
        values = {}
        for name in self.names("vectors", list(raw)):
            value = raw[name]
            if isinstance(value, Mapping) and set(value) <= {"axes", "value"}:
                self._declare(name, value.get("axes"), f"vectors.{name}")
                value = value.get("value", 0.0)
            if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) < 1e30:
                forms = "{b: 0} or {A: {axes: [size, n], value: 0}}"
                raise self._error(f"vectors maps each name to its initial value, as in {forms}.", "vectors")
            values[name] = float(value)
        return values

    def _declare(self, name: str, axes: Any, key: str) -> None:
        if axes is None:
            return
        for axis in self.names(key, axes):
            if axis not in self._known:
                raise self._error(
                    f"{name!r} has the axis {axis!r}, which `axes` lacks.{suggest(axis, self._known)}", key
                )
        self.declared[name] = tuple(axes)

    def _error(self, message: str, key: str) -> InputError:
        return InputError(f"cell {self.cell!r}: {message}", key)
