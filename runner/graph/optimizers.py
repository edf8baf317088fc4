"""Completes the `optimizer` section of a config from the file that it names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ops.base.errors import InputError, suggest
from ops.network.optimizer_config import OptimizerConfig
from runner.base.options import field_types, parse
from runner.base.paths import SHIPPED, find_config, list_configs
from runner.base.yaml_files import load_yaml

DEFINITION = ("options", "checks", "state", "equations")
# Files that serve several optimisers may set these, and configs stored by version 0.1 have them all.
COMMON_OPTIONS = ("momentum", "nesterov", "beta1", "beta2", "alpha", "eps")


@dataclass(frozen=True)
class OptimizerSection(OptimizerConfig):
    """Its options may stand beside `lr`. With no `equations`, it has those of the optimiser that `name` names."""

    @classmethod
    def choose(cls, raw: Mapping[str, Any]) -> tuple[type, dict[str, Any]]:
        section = {key: value for key, value in raw.items() if value is not None}
        if not section.keys() & {"equations", "state"}:
            name = parse(str, section.setdefault("name", "adam"), "name")
            section = with_definition(section, definition_of(name))
        options = parse(dict[str, Any], section.get("options", {}), "options")
        for key in [key for key in section if key not in field_types(OptimizerConfig)]:
            value = section.pop(key)
            if key in options:
                options[key] = parse(bool if isinstance(options[key], bool) else float, value, key)
            elif key not in COMMON_OPTIONS:
                hint = suggest(key, [*field_types(OptimizerConfig), *options])
                raise InputError(f"unknown key {key!r} in optimizer.{hint}", key)
            elif key in ("momentum", "nesterov") and value:
                raise InputError(f"{section.get('name', 'this optimiser')} has no {key}.", key)
        return cls, section | {"options": options}

    def unread(self) -> list[str]:
        """Return the options that this optimiser has no use for."""
        return [option for option in COMMON_OPTIONS if option not in self.options]


def named_optimizer(name: str = "adam", **settings: Any) -> OptimizerSection:
    return parse(OptimizerSection, {"name": name, **settings}, "optimizer")


def with_definition(section: Mapping[str, Any], definition: Mapping[str, Any]) -> dict[str, Any]:
    """Return an `optimizer` section with the equations and defaults of an optimiser's file."""
    own = {key: value for key, value in section.items() if value is not None}
    options = definition.get("options", {}) | parse(dict[str, Any], own.get("options", {}), "options")
    defaults = {key: definition[key] for key in (*DEFINITION, "weight_decay") if key in definition}
    return defaults | own | {"options": options}


def definition_of(name: str) -> dict[str, Any]:
    """Return the file that has an optimiser's equations. One of the user's may only set a shipped one's options."""
    own = find_config("optimizer", name)
    for path in (own, SHIPPED / "conf" / "optimizer" / f"{name}.yaml") if own else ():
        values = load_yaml(path) if path.is_file() else None
        if isinstance(values, dict) and "equations" in values:
            return values
    hint = "Its file has no `equations`." if own else suggest(name, list_configs("optimizer")).strip()
    raise InputError(f"there is no optimiser {name!r}. {hint}", "name")
