"""A config while it is put together: plain data, and where each key came from."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from omegaconf import OmegaConf

from ops.base.errors import InputError
from runner.base.options import defaults, join
from runner.config.files import ConfigFile, hydra_errors, nest
from runner.config.schema import Config
from runner.graph.overrides import apply

NODES = "model.nodes."
_KINDS = {"op", "block", "source"}  # the keys that say what a node is


@dataclass
class Draft:
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # "FILE:LINE" or "override WORD", by dotted key
    templates: dict[str, str] = field(default_factory=dict)  # the texts whose ${...} are to be filled in

    def get(self, key: str) -> Any:
        value: Any = self.values
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def set(self, key: str, value: Any, origin: str, interpolate: bool = True) -> None:
        """Mappings merge, and anything else replaces."""
        self.origins = {k: v for k, v in self.origins.items() if isinstance(value, dict) or not _within(k, key)}
        self.origins[key] = origin
        if interpolate:
            self.templates |= {where: text for where, text in _texts(value, key) if "${" in text}
        value = copy.deepcopy(value)
        if key.startswith(NODES) and "." in key.removeprefix(NODES):
            apply(self.values.setdefault("model", {}), key.removeprefix(NODES), value)
        else:
            _merge(self.values, nest(key, value), "")

    def add_file(self, file: ConfigFile, values: dict[str, Any], prefix: str) -> None:
        for key, value in values.items():
            self.set(join(prefix, key), value, file.origin(key))
        lines = (key for key in file.lines if key in values or any(_within(key, top) for top in values))
        self.origins |= {join(prefix, key): file.origin(key) for key in lines}

    def remove(self, key: str) -> bool:
        parent, _, name = key.rpartition(".")
        holder = self.get(parent) if parent else self.values
        self.origins = {k: v for k, v in self.origins.items() if not _within(k, key)}
        return isinstance(holder, dict) and holder.pop(name, holder) is not holder

    def interpolate(self) -> None:
        """Fills in `${KEY}` and `${oc.env:NAME}`, but never in typed text or in a stored config."""
        if not self.templates:
            return
        with hydra_errors(self.origin(next(iter(self.templates))) or "config"):
            config = OmegaConf.create(self.escaped())
        for key, text in self.templates.items():
            *parents, name = key.split(".")
            try:
                holder, node = self.values, config
                for part in parents:
                    holder, node = holder[_index(holder, part)], node[_index(holder, part)]
                if holder[_index(holder, name)] != text:
                    continue
            except (LookupError, TypeError, ValueError):
                continue  # a later layer replaced it
            with hydra_errors(self.origin(key) or key):
                value = node[_index(holder, name)]
                is_config = OmegaConf.is_config(value)
                holder[_index(holder, name)] = OmegaConf.to_container(value, resolve=True) if is_config else value
        self.templates = {}

    def escaped(self) -> dict[str, Any]:
        """The values and defaults for OmegaConf, which would read any `${` as its own."""

        def escape(value: Any, key: str) -> Any:
            if isinstance(value, dict):
                return {name: escape(item, join(key, name)) for name, item in value.items()}
            if isinstance(value, list):
                return [escape(item, join(key, number)) for number, item in enumerate(value)]
            if isinstance(value, str) and self.templates.get(key) != value:
                return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", value)
            return value

        values = defaults(Config)
        _merge(values, escape(self.values, ""), "")
        return values

    def origin(self, key: str) -> str | None:
        """Where the key was set, or else its nearest ancestor, with any override just inside that."""
        while key and key not in self.origins and not self._overrides_in(key):
            key = key.rpartition(".")[0]
        places = [self.origins[key]] if key in self.origins else []
        return ", with ".join(dict.fromkeys(places + self._overrides_in(key))) or None

    def explain(self, error: InputError) -> str:
        origin = self.origin(error.key) if error.key else None
        if origin is None and error.key and error.key not in error.message:
            origin = error.key
        return f"{origin}: {error.message}" if origin else error.message

    def _overrides_in(self, key: str) -> list[str]:
        inside = (origin for inner, origin in self.origins.items() if key and inner.rpartition(".")[0] == key)
        return [origin for origin in inside if origin.startswith("override ")]


def defines_node(node: Any) -> bool:
    return isinstance(node, dict) and bool(_KINDS & node.keys())


def _merge(base: dict[str, Any], update: dict[str, Any], key: str) -> None:
    for name, value in update.items():
        old = base.get(name)
        if key == "model.nodes" and value is None:
            base.pop(name, None)
        elif not (isinstance(old, dict) and isinstance(value, dict)):
            base[name] = value
        elif key == "model.nodes" and defines_node(value) and any(old.get(k) != value.get(k) for k in _KINDS):
            base[name] = {
                k: old[k] for k in ("input", "target") if k in old and "inputs" not in value
            } | value  # the old op's options go
        else:
            _merge(old, value, join(key, name))


def _within(key: str, ancestor: str) -> bool:
    return key == ancestor or key.startswith(f"{ancestor}.")


def _index(holder: Any, name: str) -> Any:
    return int(name) if isinstance(holder, list) else name


def _texts(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, join(key, name))
