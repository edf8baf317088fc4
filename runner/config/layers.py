"""How files and typed values go on top of each other, where that is more than a merge."""

import os
from typing import Any

from ops.base.errors import InputError
from runner.base.options import join
from runner.base.paths import SHIPPED, shown
from runner.base.yaml_files import load_yaml
from runner.config.arguments import TYPES, Argument
from runner.config.files import Layer, select
from runner.config.library import Selection
from runner.config.raw import RawConfig, defines_node, is_within, leaves
from runner.config.schema import GROUPS
from runner.config.stored import STORED
from runner.data.config import DataConfig
from runner.graph.optimizers import COMMON_OPTIONS, DEFINITION

VOCABULARY_OPTIONS = ("lower", "min_count", "word_dropout", "ngrams")
CHOSEN_KEYS = {"batching": "batching.strategy", "optimizer": "optimizer.name", "schedule": "schedule.name"}
SHORTHANDS = {f"data.{long}": f"data.{short}" for short, long in DataConfig.shorthands.items()}
# Setting a key clears these, which would overrule it from below. Nobody should score on another set's files unawares.
CLEARS = {"data.train": ["data.valid", "data.test"]} | {long: [short] for long, short in SHORTHANDS.items()}
TYPING_CLEARS = CLEARS | {
    "trainer.epochs": ["trainer.max_steps", "trainer.min_steps"],
    "batching.size": ["batching.tokens", "batching.grows_from"],
    "data.source": ["data.train", "data.valid", "data.test"],
}


def inline_groups(selection: Selection) -> set[str]:
    """Return the sections that a file writes out in full, which inherit nothing from a group's default file."""
    tops = [layer.file for layer in selection.layers if not layer.package]
    short = [file for file in tops if file.is_short]
    return {
        group
        for group in GROUPS
        if not any(group in file.choices for file in short)
        and any(_spells_out(group, file.values.get(group)) for file in (tops if group in selection.unchosen else short))
    }


def add_layers(raw: RawConfig, layers: list[Layer], selection: Selection) -> None:
    inline = inline_groups(selection)
    # When an experiment in the short form chooses a group afresh, earlier files' keys for it no longer apply.
    restart: dict[str, int] = {}
    for number, file in enumerate(layer.file for layer in layers):
        if file.is_short:
            restart |= {group: number for group in GROUPS if file.choices.get(group, 0) == selection.choices.get(group)}
            restart = dict.fromkeys(inline, number) | restart
    is_named = any("name" in layer.file.values for layer in layers if not layer.package)
    for number, layer in enumerate(layers):
        file = layer.file
        values = layer.job_values
        if file.group in inline and layer.package == file.group:
            continue
        if file.is_short or (file.is_experiment and not is_named):
            raw.set("name", file.name, file.origin("name"), interpolate=False)
        if not layer.package:
            if size := values.get("batching.size") or select(values, "batching.size"):
                raw.set("batching.size", size, file.origin("batching.size"))
            values = {key: value for key, value in values.items() if restart.get(key.partition(".")[0], 0) <= number}
            clear_for(raw, dict(leaves(values)), CLEARS)
        add_layer(raw, layer, values)


def add_layer(raw: RawConfig, layer: Layer, values: dict[str, Any]) -> None:
    if layer.package == "optimizer" and "equations" in values:
        values = {"name": layer.file.name} | values
    try:
        raw.add_file(layer.file, values, layer.package)
    except InputError as error:
        raise raw.explain(error) from None


def replace_group(raw: RawConfig, group: str, layers: list[Layer]) -> None:
    old = _mapping(raw.get(group))
    origins = raw.origins
    raw.remove(group)
    for layer in layers:
        add_layer(raw, layer, layer.job_values)
    new = _mapping(raw.get(group))
    kept = {}
    if group == "batching":
        names = old if old.get("strategy") == new.get("strategy") else ["size"]
        kept = {f"batching.{name}": old[name] for name in names if old.get(name) is not None}
    elif group == "data":
        # How an experiment or a checkpoint builds its vocabularies belongs with its model, and not with the set.
        for name, spec in _mapping(old.get("fields")).items():
            same_kind = select(new, f"fields.{name}.type") == select(spec, "type")
            for option in VOCABULARY_OPTIONS if same_kind else ():
                key = f"data.fields.{name}.{option}"
                if option in _mapping(spec) and os.path.join("conf", "data", "") not in origins.get(key, ""):
                    kept[key] = spec[option]
    for key, value in kept.items():
        raw.set(key, value, origins.get(key, key), interpolate=False)


def cite_choice(raw: RawConfig, choice: Argument) -> None:
    """Make errors about a choice such as `batching=rows` cite that word, rather than the file that it selects."""
    if (key := CHOSEN_KEYS.get(choice.key)) and raw.get(key) == choice.value():
        raw.origins[key] = choice.origin


def add_settings(raw: RawConfig, settings: list[Argument]) -> None:
    typed = {key: value for a in settings if a.text is not None for key, value in leaves(a.value(), a.key)}
    for long, short in SHORTHANDS.items():
        if typed.get(long) is not None and typed.get(short) not in (None, typed[long], str(typed[long])):
            raise InputError(f"{short} is short for {long}, and the two are given different values. Drop one.")
    clear_for(raw, typed, TYPING_CLEARS)
    for argument in settings:
        if argument.text is None:
            if not raw.remove(argument.key):
                raise InputError(f"{argument.origin}: {argument.key} isn't set, so there is nothing to remove.")
            continue
        key, value = argument.key, argument.value()
        if key.startswith(TYPES):
            key, value = TYPES.rstrip("."), {key.removeprefix(TYPES): value}
        try:
            raw.set(key, value, argument.origin, argument.interpolates)
        except InputError as error:
            raise InputError(f"{argument.origin}: {error.message}") from None


def clear_for(raw: RawConfig, values: dict[str, Any], clears: dict[str, list[str]]) -> None:
    for key, cleared in clears.items():
        if any(is_within(given, key) for given in values) and not (key == "data.source" and not values.get(key)):
            for other in cleared:
                raw.remove(other)
    if values.get("optimizer.name", old := raw.get("optimizer.name")) != old:
        _forget_optimizer(raw, str(old))


def _forget_optimizer(raw: RawConfig, name: str) -> None:
    """One optimiser's equations and defaults are not another's: AdamW's weight decay must not become Adam's."""
    path = SHIPPED / "conf" / "optimizer" / f"{name}.yaml"
    shipped = load_yaml(path) if name.isalpha() and path.is_file() else {}
    defaults = {"weight_decay": 0.0} | shipped.get("options", {}) | shipped
    for option, value in _mapping(raw.get("optimizer.options")).items():
        if option in COMMON_OPTIONS and value != defaults.get(option) and raw.get(f"optimizer.{option}") is None:
            raw.set(f"optimizer.{option}", value, raw.origin(f"optimizer.options.{option}") or option)
    for option, value in defaults.items():
        key = join("optimizer", option)
        is_default = (raw.origin(key) or "").startswith((shown(path), STORED)) and raw.get(key) == value
        if is_default and option != "lr":
            raw.remove(key)
    for part in DEFINITION:
        raw.remove(f"optimizer.{part}")


def _spells_out(group: str, section: Any) -> bool:
    if group == "model":
        nodes = _mapping(select(section, "nodes")).values()
        defined = (node for node in nodes if defines_node(node) or "pretrained" in _mapping(node))
        return any({"input", "inputs"} & node.keys() for node in defined)
    return bool(
        {"data": {"format", "fields"}, "optimizer": {"name", "equations"}}.get(group, set()) & _mapping(section).keys()
    )


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
