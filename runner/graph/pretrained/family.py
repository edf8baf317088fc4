"""A family of pretrained models: its block, and how their configs and weights map to it. They live in conf/family/."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.options import parse
from runner.graph.library import Definitions
from runner.graph.specs import MAX_BLOCK_DEPTH, brief

# Whatever the family, these mean that the weights are not for the standard layers.
REFUSED = {"auto_map": "asks for the model's own code, which is never run", "quantization_config": "is not supported"}


@dataclass(frozen=True)
class ConfigKey:
    """Where an argument of the block comes from: a `key` of the model's config, or a fixed `value`."""

    key: str | None = None
    value: Any = None
    times: int = 1
    plus: int = 0
    choices: dict[str, Any] | None = None

    def read(self, config: Mapping[str, Any]) -> Any:
        value = self.value if self.key is None else config.get(self.key)
        if value is not None and self.choices is not None:
            if str(value) not in self.choices:
                raise InputError(f"its config has {self.key}: {brief(value)}. Supported: {', '.join(self.choices)}.")
            return self.choices[str(value)]
        if value is None or (self.times, self.plus) == (1, 0):
            return value
        return parse(int, value, str(self.key)) * self.times + self.plus


@dataclass(frozen=True)
class Destination:
    """What becomes of a stored weight, in this order."""

    to: list[str] | str  # several names take equal shares of its rows
    transpose: bool = False
    row: int | None = None
    from_row: int = 0


@dataclass(frozen=True)
class Family:
    block: str
    weights: dict[str, Destination | str]
    args: dict[str, list[ConfigKey | str] | ConfigKey | str] = field(default_factory=dict)
    requires: dict[str, Any] = field(default_factory=dict)
    rename: dict[str, str] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)

    def arguments(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Those that the config sets. Of several sources, the first that has a value counts."""
        for key, problem in REFUSED.items():
            if config.get(key):
                raise InputError(f"its config has {key}, which {problem}.")
        for key, wanted in self.requires.items():
            if config.get(key) not in (None, wanted):
                raise InputError(f"its config has {key}: {brief(config[key])}, and only {wanted!r} is supported.")
        found = {}
        for name, sources in self.args.items():
            for source in reversed(sources) if isinstance(sources, list) else [sources]:
                if (value := (ConfigKey(source) if isinstance(source, str) else source).read(config)) is not None:
                    found[name] = value
        return found

    def convert(self, name: str, array: Array) -> Iterator[tuple[str, Array]]:
        """A stored weight under the block's names and in its layout; nothing, if the family leaves it unused."""
        plain = name
        for pattern, replacement in self.rename.items():
            if (stars := _match(pattern, plain)) is not None:
                plain = _fill(replacement, stars)
        for pattern, entry in self.weights.items():
            if (stars := _match(pattern, plain)) is not None:
                rule = Destination(entry) if isinstance(entry, str) else entry
                targets = [rule.to] if isinstance(rule.to, str) else rule.to
                try:
                    array = array.T if rule.transpose else array
                    parts = np.split((array if rule.row is None else array[rule.row])[rule.from_row :], len(targets))
                except (IndexError, ValueError, ZeroDivisionError):
                    raise InputError(f"its weight {name} has shape {list(array.shape)}, which doesn't fit.") from None
                yield from zip([_fill(target, stars) for target in targets], parts, strict=True)
                return
        if all(_match(pattern, plain) is None for pattern in self.unused):
            raise InputError(f"its weight {name} is left over: its family has it neither in `weights` nor in `unused`.")

    def origin(self, local: str) -> str:
        """The stored name that a weight of the block comes from."""
        for pattern, entry in self.weights.items():
            targets = entry if isinstance(entry, str) else entry.to
            for target in [targets] if isinstance(targets, str) else targets:
                if (stars := _match(target, local)) is not None:
                    return _fill(pattern, stars)
        return "not in its family's table"


def read_family(name: str, library: Definitions) -> Family:
    merged: dict[str, Any] = {}
    following = name
    for _ in range(MAX_BLOCK_DEPTH):
        if (written := library.open("family", following)) is None:
            raise InputError(
                f"there is no family {following!r}. There are {', '.join(library.names('family'))}, "
                f"and you can describe another in conf/family/{following}.yaml."
            )
        parts = written.entries(f"family {following!r}")
        like = parts.pop("like", None)
        merged |= {key: _extended(merged.get(key), part.value) for key, part in parts.items()}
        if like is None:
            return parse(Family, merged, f"conf/family/{name}")
        following = like.name("like")
    raise InputError(f"the `like` of family {name!r} leads in a circle.")


def _extended(own: Any, inherited: Any) -> Any:
    """A family's own entries come before those of the one that it is like."""
    if isinstance(own, dict) and isinstance(inherited, dict):
        return own | {key: value for key, value in inherited.items() if key not in own}
    if isinstance(own, list) and isinstance(inherited, list):
        return own + inherited
    return inherited if own is None else own


def _match(pattern: str, name: str) -> tuple[str, ...] | None:
    """What each `*` stands for: whole parts of the name at either end of the pattern, and one part inside it."""
    parts = pattern.split(".")
    stars = ["(.+)" if index in (0, len(parts) - 1) else "([^.]+)" for index in range(len(parts))]
    found = re.fullmatch(r"\.".join(star if part == "*" else re.escape(part) for part, star in zip(parts, stars)), name)
    return found.groups() if found else None


def _fill(pattern: str, stars: tuple[str, ...]) -> str:
    remaining = iter(stars)
    return re.sub(r"\*", lambda _: next(remaining, "*"), pattern)
