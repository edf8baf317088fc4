"""A model ready to run: fresh, or from a checkpoint with the overrides checked against it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ops.errors import InputError
from ops.weights import Weights
from runner.data.schema import Schema
from runner.graph.build import Graph, build_graph
from runner.training.checkpoint import Checkpoint, load_checkpoint
from runner.training.console import note

if TYPE_CHECKING:
    from runner.config.schema import Config
    from runner.data.load import Dataset
    from runner.tasks.job import Job

_VOCABULARY_OPTIONS = ("type", "lower", "min_count", "vocabulary", "standardize", "scale")


@dataclass
class Setup:
    graph: Graph
    weights: Weights
    schema: Schema
    dataset: Dataset | None


def open_model(job: Job, with_data: bool = True) -> Setup:
    """A fresh model reads its data even so, since the vocabularies give it its sizes."""
    checkpoint = load_checkpoint(job.checkpoint_folder) if job.checkpoint_folder else None
    return build_model(job.config, checkpoint, with_data)


def required_checkpoint(job: Job) -> Checkpoint:
    if job.checkpoint_folder is None:
        raise InputError(f"task={job.config.task} needs a trained model. Add checkpoint=last, or a run's folder or id.")
    return load_checkpoint(job.checkpoint_folder)


def build_model(config: Config, checkpoint: Checkpoint | None, with_data: bool = True) -> Setup:
    if checkpoint is None:
        from runner.graph.start import initial_weights

        dataset = load_data(config, None)
        graph = build_graph(config.model, dataset.schema.shapes, dataset.schema.entries)
        weights = initial_weights(graph, dataset.schema, config.seed, config.data_root)
        return Setup(graph, weights, dataset.schema, dataset)
    _check_vocabularies(config.to_mapping()["data"], checkpoint.config.get("data") or {})
    setup = restore_model(checkpoint, config.model)
    if with_data:
        setup.dataset = load_data(config, checkpoint.schema)
    return setup


def restore_model(checkpoint: Checkpoint, model: dict[str, Any]) -> Setup:
    graph = build_graph(model, checkpoint.schema.shapes, checkpoint.schema.entries)
    _check_weights(graph, checkpoint)
    weights = Weights.create(list(graph.nodes.values()), 0)
    weights.assign(checkpoint.weights)
    return Setup(graph, weights, checkpoint.schema, None)


def load_data(config: Config, schema: Schema | None, splits: Sequence[str] | None = None) -> Dataset:
    from runner.data.load import load

    dataset = load(config.data, config.data_root, config.seed, schema, splits)
    for line in dataset.notes:
        note(line)
    return dataset


def _check_weights(graph: Graph, checkpoint: Checkpoint) -> None:
    wanted = {
        node.weight_name(name): parameter.shape
        for node in graph.nodes.values()
        for name, parameter in node.parameters.items()
    }
    stored = {name: array.shape for name, array in checkpoint.weights.items()}
    for name in wanted | stored:
        if wanted.get(name) != stored.get(name):
            here, there = (list(shapes[name]) if name in shapes else "absent" for shapes in (wanted, stored))
            raise InputError(
                f"the weight {name} is {there} in the checkpoint, but would be {here} in this model. "
                "A checkpoint's weights can't change shape: drop the override, or train a new model.",
                f"model.nodes.{name.rpartition('.')[0]}",
            )


def _check_vocabularies(data: Mapping[str, Any], stored: Mapping[str, Any]) -> None:
    if data["name"] != stored.get("name"):
        return  # Another data set is read with the checkpoint's vocabularies, whatever it would have built itself.
    for name, before in stored.get("fields", {}).items():
        now = data["fields"].get(name, before)
        for option in _VOCABULARY_OPTIONS:
            if option in before and now[option] != before[option]:
                raise InputError(
                    f"the checkpoint's vocabulary or scaling for {name!r} was made with {option}={before[option]}, "
                    "and can't change. Drop the override, or train a new model.",
                    f"data.fields.{name}.{option}",
                )
