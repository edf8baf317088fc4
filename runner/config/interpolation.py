"""Fills in ${...} with OmegaConf, and finds which keys they read."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf

from ops.base.errors import InputError
from runner.base.options import join
from runner.config.files import merge
from runner.config.hydra_state import hydra_errors, plugged_in
from runner.config.raw import RawConfig, Template, map_texts
from runner.config.schema import shared_defaults
from runner.graph.optimizers import definition_of, with_definition

_REFERENCE = re.compile(r"""\$\{\s*(?:oc\.(?:select|deprecated|dict\.\w+):\s*['"]?)?(\.*)([^\s${}:,'"]*+)(?!:)""")


def references(texts: Iterable[tuple[str, Any]]) -> set[str]:
    """Return the dotted keys that interpolations read, given pairs of a key and its value."""
    found = set()
    for key, text in texts:
        for dots, name in _REFERENCE.findall(text) if isinstance(text, str) else ():
            start = key.split(".")[: -len(dots)] if dots else []
            found.add(".".join([*start, *re.findall(r"[^.\[\]]+", name)]))
    return found


def mention(raw: RawConfig, *resolvers: str) -> bool:
    return any(re.search(rf"\$\{{\s*({'|'.join(resolvers)})[:.]", text) for text in raw.templates().values())


def escaped(values: Any) -> Any:
    """Escape each `${` that is not an interpolation, since OmegaConf would read it as one."""

    def escape(text: str) -> str:
        return str(text) if isinstance(text, Template) else re.sub(r"(\\*)\$\{", lambda m: m[1] * 2 + "\\${", text)

    return map_texts(values, escape)


class Resolver:
    """One job's values, their defaults and the `hydra` section, as interpolations see them."""

    def __init__(self, raw: RawConfig, hydra: DictConfig | None) -> None:
        self._raw = raw
        values = shared_defaults()
        merge(values, escaped(raw.values))
        if isinstance(values["optimizer"], dict):
            values["optimizer"] = _optimizer_options(raw) | values["optimizer"]
        for key, text in raw.templates().items():
            with hydra_errors(raw.origin(key) or key):
                OmegaConf.create({"text": str(text)})  # checks its grammar
        self._root = OmegaConf.create(values)
        if hydra is not None:
            self._root.hydra = hydra

    def value(self, key: str) -> Any:
        with hydra_errors(self._raw.origin(key) or key):
            return _plain(OmegaConf.select(self._root, key, throw_on_missing=True))

    def values(self) -> dict[str, Any]:
        return self._filled(self._raw.values, self._root, "")

    def _filled(self, value: Any, node: Any, key: str) -> Any:
        def item(name: Any) -> Any:
            if isinstance(value[name], Template):
                with hydra_errors(self._raw.origin(join(key, name)) or join(key, name)):
                    return _plain(node[name])
            is_nested = isinstance(value[name], dict | list)
            return self._filled(value[name], node[name], join(key, name)) if is_nested else value[name]

        return {name: item(name) for name in value} if isinstance(value, dict) else [*map(item, range(len(value)))]


@contextmanager
def resolving(
    raw: RawConfig, hydra: DictConfig | None, started: datetime, others: Iterable[Any] = ()
) -> Iterator[Resolver]:
    """Yield a resolver with Hydra's functions, and the plug-ins' if the config or `others` call any more."""
    with plugged_in([]):
        setup_globals()
        # Hydra's own need a running job, and would give each job of a sweep its own time.
        OmegaConf.register_new_resolver("now", started.strftime, replace=True)
        OmegaConf.register_new_resolver(
            "hydra", lambda key, _root_: OmegaConf.select(_root_.hydra, key, throw_on_missing=True), replace=True
        )
        resolver = Resolver(raw, hydra)
        texts = " ".join(map(str, [*raw.templates().values(), *others]))
        has_all = all(map(OmegaConf.has_resolver, re.findall(r"\$\{\s*([\w.-]+)\s*:", texts)))
        plugins = [] if has_all else resolver.value("plugins") or []
        with plugged_in(map(str, plugins if isinstance(plugins, list) else [plugins])):
            yield resolver


def _optimizer_options(raw: RawConfig) -> dict[str, Any]:
    """Return the defaults of the optimiser's own options, which are read as they are set: as `optimizer.beta1`."""
    options = raw.get("optimizer.options")
    options = escaped(options) if isinstance(options, dict) else {}
    if raw.templates() and not raw.get("optimizer.equations"):
        name = str(raw.get("optimizer.name") or "adam")
        with suppress(InputError):  # parsing the config reports it, with its place
            return with_definition({"options": options}, definition_of(name))["options"]
    return options


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True, enum_to_str=True) if OmegaConf.is_config(value) else value
