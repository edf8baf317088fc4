"""A config while it is put together: plain data, and where each key came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ops.base.errors import InputError
from runner.base.options import as_written, join, type_at
from runner.config.files import ConfigFile, nest, select
from runner.config.schema import Config
from runner.graph.overrides import apply

NODES = "model.nodes."
_KINDS = {"op", "block", "source"}  # the keys that say what a node is


class Template(str):
    """Text whose ${...} are to be filled in. In other text, such as a prompt or a stored config, they mean nothing."""


@dataclass
class RawConfig:
    """A config as plain, unchecked data, with the place where each key was set."""

    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # "FILE:LINE" or "override WORD", by dotted key

    def get(self, key: str) -> Any:
        return select(self.values, key)

    def set(self, key: str, value: Any, origin: str, interpolate: bool = True) -> None:
        """Set a dotted key. A mapping merges with the old value, and anything else replaces it."""
        self.origins = {k: v for k, v in self.origins.items() if isinstance(value, dict) or not is_within(k, key)}
        self.origins[key] = origin
        value = map_texts(value, lambda text: Template(text) if interpolate and "${" in text else text)
        if key.startswith(NODES) and "." in key.removeprefix(NODES):
            apply(self.values.setdefault("model", {}), key.removeprefix(NODES), value)
        elif key.startswith("stages.") and key.count(".") > 1:  # a stage's own keys stay dotted, and apply in order
            _, stage, override = key.split(".", 2)
            _merge(self.values, {"stages": {stage: {}}}, "")
            self.values["stages"][stage].pop(override, None)
            self.values["stages"][stage][override] = value
        else:
            _merge(self.values, nest(key, value), "")

    def add_file(self, file: ConfigFile, values: dict[str, Any], prefix: str) -> None:
        for key, value in values.items():
            written = as_written(value, type_at(Config, join(prefix, key)), file.spellings, key)
            self.set(join(prefix, key), written, file.origin(key))
        lines = (key for key in file.lines if key in values or any(is_within(key, top) for top in values))
        self.origins |= {join(prefix, key): file.origin(key) for key in lines}

    def remove(self, key: str) -> bool:
        parent, _, name = key.rpartition(".")
        holder = self.get(parent)
        self.origins = {k: v for k, v in self.origins.items() if not is_within(k, key)}
        return isinstance(holder, dict) and holder.pop(name, holder) is not holder

    def templates(self) -> dict[str, str]:
        return {key: value for key, value in leaves(self.values) if isinstance(value, Template)}

    def origin(self, key: str) -> str | None:
        """Return the file and line, or the override, that set the key or else its nearest ancestor."""
        while key and key not in self.origins and not self._overrides_in(key):
            key = key.rpartition(".")[0]
        places = [self.origins[key]] if key in self.origins else []
        return ", with ".join(dict.fromkeys(places + self._overrides_in(key))) or None

    def explain(self, error: InputError) -> InputError:
        """Return the error with the origin of its key at the start of its message."""
        origin = self.origin(error.key) if error.key else None
        if origin is None and error.key and error.key not in error.message:
            origin = error.key
        return InputError(f"{origin}: {error.message}" if origin else error.message)

    def _overrides_in(self, key: str) -> list[str]:
        inside = (origin for inner, origin in self.origins.items() if key and inner.rpartition(".")[0] == key)
        return [origin for origin in inside if origin.startswith("override ")]


def defines_node(node: Any) -> bool:
    return isinstance(node, dict) and bool(_KINDS & node.keys())


def is_within(key: str, ancestor: str) -> bool:
    return key == ancestor or key.startswith(f"{ancestor}.")


def overlap(key: str, other: str) -> bool:
    return is_within(key, other) or is_within(other, key)


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each scalar, and each empty list or mapping, with its dotted key."""
    if isinstance(value, dict | list) and value:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, join(key, name))
    else:
        yield key, value


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """Return a copy of nested data, with `change` applied to each text."""
    if isinstance(value, dict):
        return {name: map_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _merge(base: dict[str, Any], update: dict[str, Any], key: str) -> None:
    for name, value in update.items():
        old = base.get(name)
        if key == "model.nodes" and value is None:
            base.pop(name, None)
        elif not (isinstance(old, dict) and isinstance(value, dict)):
            base[name] = value
        elif key == "model.nodes" and defines_node(value) and any(old.get(k) != value.get(k) for k in _KINDS):
            wiring = {k: old[k] for k in ("input", "target") if k in old and "inputs" not in value}
            base[name] = wiring | value  # the old op's options go
        else:
            _merge(old, value, join(key, name))
