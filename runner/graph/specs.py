"""The raw material of a graph: values that remember where they were written, and the checks on their form."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ops.base.errors import InputError, suggest

MAX_NODES = 10_000  # after expansion, uses of blocks included
MAX_BLOCK_DEPTH = 32
MAX_NAME = 200
MAX_VALUE_DEPTH = 80
MAX_MODEL_SIZE = 5_000_000  # values and characters
MAX_ARGUMENT_SIZE = 100_000

RATE_KEYS = ("lr_factor", "weight_decay")  # an op's option or a block's argument of such a name comes first
WEIGHT_KEYS = ("frozen", "init", *RATE_KEYS)  # a block hands these down to its nodes
DEPTH_KEYS = ("lr_decay", "adapter")  # on a use, as is a number for `frozen`: see depth.py
NODE_KEYS = ("op", "input", "inputs", "target", "share", "source", "eval_mode", *WEIGHT_KEYS)
BLOCK_USE_KEYS = ("block", "input", "inputs", "share", "frozen", "init", "repeat")
CUT_KEYS = ("checkpoint", "start", "end", "weights", "input", "share", *RATE_KEYS)
ARGUMENT = re.compile(r"\$([^\W\d]\w*)")


@dataclass(frozen=True)
class Scope:
    """The names that one use of a block, or the model itself, can see beside the data fields."""

    prefix: str = ""
    names: Collection[str] = ()
    inputs: Mapping[str, Written] = field(default_factory=dict)
    args: Mapping[str, Written] | None = None  # None where `$` is plain text

    def holds(self, name: str) -> bool:
        return name.partition(".")[0] in self.names


@dataclass(frozen=True)
class Written:
    """A value, the config key to blame for it, and the scope of any name in it."""

    value: Any
    key: str
    scope: Scope

    def error(self, message: str) -> InputError:
        return InputError(message, self.key)

    def entries(self, what: str) -> dict[str, Written]:
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must be a mapping, not {brief(self.value)}.")
        return {str(name): Written(value, f"{self.key}.{name}", self.scope) for name, value in self.value.items()}

    def name(self, what: str) -> str:
        if isinstance(self.value, bool) or not isinstance(self.value, str | int):
            raise self.error(f"{what} must be a name, not {brief(self.value)}.")
        return str(self.value)

    def names(self, what: str) -> list[Written]:
        """Return one name, a list of them or a mapping's values as a list."""
        values = list(self.value.values()) if isinstance(self.value, dict) else self.value
        values = values if isinstance(values, list) else [values]
        items = [dataclasses.replace(self, value=value) for value in values]
        return [dataclasses.replace(item, value=item.name(what)) for item in items]

    def outermost(self) -> Written:
        """This name, followed out through the inputs of blocks."""
        name = self
        while name.value in name.scope.inputs:
            name = name.scope.inputs[name.value]
        return name

    def substituted(self) -> Written:
        """Replace each `$argument`. A whole value keeps the key and scope of the place that gave it."""
        if self.scope.args is None:
            return self
        if isinstance(self.value, str) and ARGUMENT.fullmatch(self.value):
            return self._argument(self.value[1:])
        budget = [MAX_ARGUMENT_SIZE]
        value = self._fill(self.value, budget)
        check_size(value, MAX_ARGUMENT_SIZE, self.key)
        return Written(value, self.key, dataclasses.replace(self.scope, args=None))

    def _argument(self, name: str) -> Written:
        args = self.scope.args or {}
        if name not in args:
            raise self.error(f"the block has no argument {name!r}.{suggest(name, args) or ' Declare it under args.'}")
        return args[name]

    def _fill(self, value: Any, budget: list[int]) -> Any:
        def text(match: re.Match[str]) -> str:
            filled = str(self._argument(match[1]).value)
            budget[0] -= len(filled)
            if budget[0] < 0:
                raise self.error(f"the arguments make this text longer than the limit of {MAX_ARGUMENT_SIZE:,}.")
            return filled

        if isinstance(value, dict):
            return {name: self._fill(item, budget) for name, item in value.items()}
        if isinstance(value, list):
            return [self._fill(item, budget) for item in value]
        if not isinstance(value, str):
            return value
        return self._argument(value[1:]).value if ARGUMENT.fullmatch(value) else ARGUMENT.sub(text, value)


def brief(value: Any) -> str:
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def check_size(value: Any, limit: int, key: str) -> None:
    """Refuse a value that is too large or too deep, so that code which recurses over it is safe."""
    pending = [(value, 0)]
    size = 0
    while pending:
        item, depth = pending.pop()
        size += 1 + (len(item) if isinstance(item, str) else 0)
        if size > limit or depth > MAX_VALUE_DEPTH:
            limits = f"{limit:,} values and characters, nested {MAX_VALUE_DEPTH} deep"
            raise InputError(f"{key} is past the limit of {limits}.", key)
        if isinstance(item, dict | list):
            pending += [(child, depth + 1) for child in (item.values() if isinstance(item, dict) else item)]


def check_name(name: str, key: str, what: str) -> None:
    if "." in name:
        raise InputError(f"the {what} name {brief(name)} holds a dot, which separates the parts of a path.", key)
    if not name or len(name) > MAX_NAME or not name.isprintable():
        raise InputError(f"the {what} name {brief(name)} must be 1 to {MAX_NAME} printable characters.", key)


def check_keys(settings: Mapping[str, Written], known: Iterable[str], subject: str, what: str = "key") -> None:
    """Refuse unknown keys. A null is allowed, since it is how a merged config removes a key."""
    known = list(known)
    for name, setting in settings.items():
        if name not in known and setting.value is not None:
            raise setting.error(f"{subject} has no {what} {name!r}.{suggest(name, known)}")


def given(settings: Mapping[str, Written], name: str) -> Written | None:
    setting = settings.get(name)
    return None if setting is None or setting.value is None else setting


def is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Start the message of any error with what it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error.message}", error.key) from None


@dataclass
class Entry:
    """A node or a use of a block, while the model is expanded."""

    path: str
    key: str
    # The spec as written, then each change that an enclosing use of a block makes to it.
    layers: list[Written]
    within: tuple[str, ...] = ()  # the blocks around it
    twin: str | None = None  # its counterpart in the block that an enclosing block shares
    handed_down: dict[str, Written] = field(default_factory=dict)  # the WEIGHT_KEYS of the blocks around it
    # Filled in by expansion:
    settings: dict[str, Written] = field(default_factory=dict)
    changes: dict[str, list[Written]] = field(default_factory=dict)  # to inner nodes, by their names
    owner: str | None = None
    weight_keys: set[str] = field(default_factory=set)  # of each such setting that reaches it, overruled or not
    spread: dict[str, Written] = field(default_factory=dict)  # of a use: its keys that are for the nodes inside

    def is_use(self) -> bool:
        pretrained = given(self.settings, "pretrained") and not given(self.settings, "op")
        return bool(pretrained or given(self.settings, "block") or given(self.settings, "checkpoint"))

    def inputs(self) -> list[Written]:
        setting = given(self.settings, "input")
        return setting.names(f"each input of {self.path!r}") if setting else []

    def key_of(self, name: str | None) -> str:
        """Return the config key to blame for an option, or for a part of one."""
        if not name:
            return self.key
        head, dot, rest = name.partition(".")
        return self.settings[head].key + dot + rest if head in self.settings else f"{self.key}.{name}"
