"""From the `stages` of a config, each a set of overrides, to the stages that a trainer goes through."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.layers.base import Loss
from runner.base.console import note
from runner.base.options import field_types, parse
from runner.base.paths import find_config
from runner.base.yaml_files import load_yaml
from runner.config.layers import TYPING_CLEARS, clear_for
from runner.config.raw import NODES, RawConfig
from runner.config.schema import Config
from runner.data.copies import columns_of, find_originals
from runner.data.dataset import Dataset
from runner.fields.examples import Examples
from runner.graph.build import build_graph
from runner.graph.ensemble import member_graph
from runner.graph.graph import Graph
from runner.graph.optimizers import definition_of, with_definition
from runner.inference.model import Model
from runner.training.members import Stage, in_stage

SECTIONS = ("trainer", "optimizer", "schedule", "batching")
NODE_OPTIONS = ("frozen", "lr_factor", "weight_decay", "rate", "dropout")  # and any option of a loss
WHOLE_RUN = ("trainer.members", "trainer.refit", "trainer.callbacks", "trainer.overfit")
WIRING = ("op", "input", "inputs", "target", "share", "init")
FILES = "data.train"
DEFINITIONS = "definitions"  # in a stored stage: the content of the files under conf/ that it names


def make_stages(
    config: Config, model: Model, dataset: Dataset, folds: Array | None, load_file: Callable[[str], Dataset]
) -> list[Stage]:
    """Return the run's stages.

    The fingerprints of any further training files are added to the data set's. The files under conf/ that a stage
    names are added to the model's config, so that the run resumes and repeats without them.
    """
    assert model.config is not None
    sections = (config.trainer, config.optimizer, config.schedule, config.batching)
    plain = Stage("", *sections, member_graph(model.graph), dataset.splits["train"], folds)
    stages = []
    for name, overrides in (config.stages or {}).items():
        if overrides is None:
            continue
        with in_stage(name):
            settings = dict(_flat({key: value for key, value in overrides.items() if key != DEFINITIONS}))
            definitions = dict(parse(dict[str, dict[str, Any]], overrides.get(DEFINITIONS) or {}, DEFINITIONS))
            stage = replace(_with_settings(plain, settings, model, definitions), name=name)
            if definitions:
                model.config["stages"][name] = {**model.config["stages"][name], DEFINITIONS: definitions}
            if settings.get(FILES) not in (None, config.data.train):
                own = load_file(parse(str, settings[FILES], FILES))
                dataset.fingerprints[f"stage {name}'s train"] = own.fingerprints["train"]
                examples = own.splits["train"]
                is_one_text = dataset.holds_out_the_end and config.data.time is None
                usable = None if is_one_text else _not_held_out(examples, dataset, model)
                stage = replace(stage, examples=examples, folds=None, usable=usable)
        stages.append(stage)
    return stages or [plain]


def _flat(overrides: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each override under its dotted key."""
    for key, value in overrides.items():
        if isinstance(value, Mapping) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _with_settings(plain: Stage, settings: Mapping[str, Any], model: Model, definitions: dict[str, Any]) -> Stage:
    """A file that `definitions` lacks is read, and added to it."""
    assert model.config is not None
    raw = RawConfig(copy.deepcopy({key: model.config[key] for key in (*SECTIONS, "model")}))
    for key in settings:
        _check_changeable(key, plain.graph)
    for section in SECTIONS:
        if settings.get(section):
            _choose_file(raw, section, settings[section], definitions)
    values = {key: value for key, value in settings.items() if key not in (*SECTIONS, FILES)}
    clear_for(raw, values, TYPING_CLEARS)
    for key, value in values.items():
        raw.set(key, value, key, interpolate=False)
    _define_optimizer(raw, definitions)
    stage = replace(plain, **{name: parse(field_types(Config)[name], raw.get(name), name) for name in SECTIONS})
    if "trainer.epochs" in values and "trainer.max_steps" not in values:
        stage = replace(stage, step_limit=plain.trainer.max_steps)
    if "trainer.max_seconds" in values:
        stage = replace(stage, max_seconds=stage.trainer.max_seconds)
    if any(key.startswith(NODES) for key in values):
        schema = model.schema
        stage = replace(stage, graph=build_graph(raw.get("model"), schema.shapes, schema.entries, schema.counts))
        _check_same_weights(stage.graph, plain.graph)
    if not stage.changing_weights():
        raise InputError("every weight is frozen, so it has nothing to train.")
    return stage


def _check_changeable(key: str, graph: Graph) -> None:
    if key in WHOLE_RUN:
        raise InputError(f"{key} is for the whole run. Set it outside `stages`.", key)
    if key == FILES or key.partition(".")[0] in SECTIONS:
        return
    path, _, option = key.removeprefix(NODES).rpartition(".")
    is_loss = path in graph.nodes and isinstance(graph.nodes[path].op, Loss)
    if not key.startswith(NODES) or not (option in NODE_OPTIONS or (is_loss and option not in WIRING)):
        raise InputError(
            f"a stage can't change {key}, so set that outside `stages`. It can change {', '.join(SECTIONS)}, {FILES}, "
            f"a loss's options, and a node's {', '.join(NODE_OPTIONS)}.",
            key,
        )
    name = path.partition(".")[0]
    if name not in graph.nodes and name not in graph.blocks:
        raise InputError(f"the model has no node {name!r}.{suggest(name, [*graph.nodes, *graph.blocks])}", key)


def _choose_file(raw: RawConfig, group: str, name: Any, definitions: dict[str, Any]) -> None:
    """Replace a section by a file's content, as `schedule=cosine` does on the command line."""
    if (key := f"{group}/{name}") not in definitions:
        path = find_config(group, name) if isinstance(name, str) else None
        if path is None:
            raise InputError(f"there is no file conf/{key}.yaml.", group)
        definitions[key] = parse(dict[str, Any], load_yaml(path) or {}, group)
    values = copy.deepcopy(definitions[key])
    if group == "batching":
        values.setdefault("size", raw.get("batching.size"))
    if "equations" in values:
        values.setdefault("name", name)
    raw.values[group] = values


def _define_optimizer(raw: RawConfig, definitions: dict[str, Any]) -> None:
    """Give its equations to an optimiser that is only named."""
    section = raw.values["optimizer"]
    if section.get("equations") or section.get("state"):
        return
    name = parse(str, section.get("name") or "adam", "optimizer.name")
    if (key := f"equations/{name}") not in definitions:
        try:
            definitions[key] = definition_of(name)
        except InputError as error:
            raise InputError(error.message, "optimizer.name") from None
    raw.values["optimizer"] = with_definition(section, definitions[key])


def _check_same_weights(graph: Graph, original: Graph) -> None:
    def shapes(each: Graph, path: str) -> object:
        node = each.nodes.get(path)
        return node and (node.shape, {name: parameter.shape for name, parameter in node.parameters.items()})

    for path in {**original.nodes, **graph.nodes}:
        if shapes(graph, path) != shapes(original, path):
            raise InputError(f"it changes the shape of node {path!r}. Set that outside `stages`.", NODES + path)


def _not_held_out(examples: Examples, dataset: Dataset, model: Model) -> Array | None:
    """Return the examples of a stage's own file that are no copy of a held-out one, unless that is all."""
    held_out = [each for split, each in dataset.splits.items() if split != "train"]
    if not held_out:
        return None
    if (is_scored := examples.reaching_into(held_out)) is None:
        originals = find_originals(columns_of(examples.joined(held_out), model.fields_read))
        if originals is None:
            return None
        is_scored = np.isin(originals[: examples.count], originals[examples.count :])
    usable = np.flatnonzero(~is_scored)
    if not len(usable):
        raise InputError(f"every example of {examples.source} is one that the run validates or tests on.", FILES)
    if len(usable) < examples.count:
        note(
            f"{examples.source}: {examples.count - len(usable):,} examples are left out, as the run is scored on them."
        )
    return usable
