"""A family of pretrained models: its block and heads, and how configs and weights map to them. See conf/family/."""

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
Config = Mapping[str, Any]  # a model's config.json


@dataclass(frozen=True)
class ConfigKey:
    """Where an argument of the block comes from: a `key` of the model's config, or a fixed `value`."""

    key: str | None = None
    value: Any = None
    times: int = 1
    plus: int = 0
    choices: dict[str, Any] | None = None

    def read(self, config: Config) -> Any:
        value = self.value if self.key is None else _lookup(config, self.key)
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

    @property
    def targets(self) -> list[str]:
        return [self.to] if isinstance(self.to, str) else self.to

    def views(self, array: Array) -> list[Array]:
        """Return the part of a stored array for each target. Writing to one changes the array."""
        array = array.T if self.transpose else array
        array = array if self.row is None else array[self.row]
        return np.split(array[self.from_row :], len(self.targets))


@dataclass(frozen=True, kw_only=True)
class Part:
    """Some nodes of a model: where their arguments come from in the config, and their weights in the files."""

    weights: dict[str, Destination | str] = field(default_factory=dict)
    args: dict[str, list[ConfigKey | str] | ConfigKey | str] = field(default_factory=dict)
    nodes: dict[str, Any] = field(default_factory=dict)

    @property
    def rules(self) -> dict[str, Destination]:
        return {name: Destination(rule) if isinstance(rule, str) else rule for name, rule in self.weights.items()}

    def arguments(self, config: Config) -> dict[str, Any]:
        """Return the arguments that the config sets. Of several sources, the first that has a value counts."""
        found = {}
        for name, sources in self.args.items():
            keys = [ConfigKey(each) if isinstance(each, str) else each for each in _listed(sources)]
            values = [value for key in keys if (value := key.read(config)) is not None]
            if values:
                found[name] = values[0]
        return found

    def locate(self, name: str) -> tuple[Destination, list[str]] | None:
        """Return the rule for a stored weight, with the names of the weights that it sets."""
        for pattern, rule in self.rules.items():
            if (stars := _match(pattern, name)) is not None:
                return rule, [_fill(target, stars) for target in rule.targets]
        return None

    def origins(self, local: str) -> Iterator[tuple[str, Destination]]:
        """Yield each stored name that one of these nodes' weights can come from, with its rule."""
        for pattern, rule in self.rules.items():
            for target in rule.targets:
                if (stars := _match(target, local)) is not None:
                    yield _fill(pattern, stars), rule


@dataclass(frozen=True, kw_only=True)
class TaskHead(Part):
    """Nodes from the hidden states `x` to `$size` scores. Its weights are listed under their full stored names."""

    architecture: str = ""  # how the name of its class in `transformers` ends, such as "ForMaskedLM"
    tied: str | None = None  # the node of the family's block whose weights its last node may share


@dataclass(frozen=True, kw_only=True)
class Family(Part):
    block: str
    architecture: str = ""  # how the names of its classes in `transformers` start, such as "Bert"
    tokenizer: str | None = None  # the class, where the model's files name none
    defaults: dict[str, Any] = field(default_factory=dict)  # for keys that a config leaves out
    requires: dict[str, Any] = field(default_factory=dict)
    rename: dict[str, str] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    pair: Part | None = None  # changes to the block for a pair of texts, whose segments are the input `segments`
    heads: dict[str, TaskHead] = field(default_factory=dict)

    def check(self, config: Config) -> None:
        for key, problem in REFUSED.items():
            if config.get(key):
                raise InputError(f"its config has {key}, which {problem}.")
        for key, allowed in self.requires.items():
            if (value := _lookup(config, key)) not in (None, *_listed(allowed)):
                supported = " or ".join(map(repr, _listed(allowed)))
                raise InputError(f"its config has {key}: {brief(value)}, and only {supported} is supported.")

    @property
    def prefix(self) -> str:
        """What a model with a head puts before the names of the other weights, such as "bert."."""
        return next((pattern.removesuffix("*") for pattern, plain in self.rename.items() if plain == "*"), "")

    def plain(self, name: str) -> str:
        """Return a stored name as the table of weights spells it."""
        for pattern, replacement in self.rename.items():
            if (stars := _match(pattern, name)) is not None:
                name = _fill(replacement, stars)
        return name

    def table(self, is_pair: bool) -> Part:
        changes = self.pair.weights if is_pair and self.pair else {}
        return Part(weights=_extended(changes, self.weights))

    def head_table(self, head: TaskHead) -> Part:
        return Part(weights={self.plain(name): rule for name, rule in head.weights.items()})

    def is_spare(self, name: str) -> bool:
        """Return whether a stored weight belongs to a head, or is listed as unused."""
        patterns = [*self.unused, *(self.plain(each) for head in self.heads.values() for each in head.weights)]
        return any(_match(pattern, self.plain(name)) is not None for pattern in patterns)

    def convert(self, name: str, array: Array, table: Part) -> Iterator[tuple[str, Array]]:
        """Yield a stored weight under the nodes' names and in their layout, if the table has it."""
        if found := table.locate(self.plain(name)):
            rule, targets = found
            try:
                views = rule.views(array)
            except (IndexError, ValueError, ZeroDivisionError):
                raise InputError(f"its weight {name} has shape {list(array.shape)}, which doesn't fit.") from None
            yield from zip(targets, views, strict=True)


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


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _lookup(config: Config, key: str) -> Any:
    """Dots in a key lead into nested objects."""
    value: Any = config
    for part in key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


def _match(pattern: str, name: str) -> tuple[str, ...] | None:
    """Return what each `*` stands for: whole parts of the name at either end of the pattern, and one part inside it."""
    parts = pattern.split(".")
    stars = ["(.+)" if index in (0, len(parts) - 1) else "([^.]+)" for index in range(len(parts))]
    found = re.fullmatch(r"\.".join(star if part == "*" else re.escape(part) for part, star in zip(parts, stars)), name)
    return found.groups() if found else None


def _fill(pattern: str, stars: tuple[str, ...]) -> str:
    remaining = iter(stars)
    return re.sub(r"\*", lambda _: next(remaining, "*"), pattern)
