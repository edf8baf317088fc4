"""A job's model: fresh, or from a checkpoint with the overrides checked against it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.network.weights import Weights
from ops.plan.compute import Compute, chosen_precision
from ops.plan.structure import Batch
from runner.base.console import note
from runner.base.options import parse
from runner.batching import Batcher
from runner.config.schema import Config
from runner.data.config import DataConfig
from runner.data.load import Dataset, load
from runner.data.reloading import TrainedOn, load_to_evaluate, load_to_train
from runner.fields.schema import Field, Schema, bind
from runner.graph.build import build_graph
from runner.graph.ensemble import (
    average_loss_weights,
    ensemble_of,
    for_each_member,
    member_graph,
    prefixes,
    stored_size,
)
from runner.graph.graph import Graph
from runner.graph.start import initial_weights
from runner.graph.tokenizers import tokenizer_fields
from runner.graph.trained import check_weights
from runner.inference.heads import Head
from runner.inference.model import Model
from runner.jobs.job import Given, Job
from runner.jobs.untrained import untrained
from runner.store.checkpoint import Checkpoint, load_checkpoint
from runner.training.members import member_seed


def chosen_checkpoint(job: Job) -> Checkpoint | None:
    return load_checkpoint(job.checkpoint_folder) if job.checkpoint_folder else None


def required_checkpoint(job: Job) -> Checkpoint:
    if (checkpoint := chosen_checkpoint(job)) is None:
        raise InputError(f"task={job.config.task} needs a trained model. Add checkpoint=last, or a run's folder or id.")
    return checkpoint


def required_model(job: Job) -> Model:
    """That of the checkpoint, or with none, one whose weights are all pretrained."""
    config = job.config
    if not job.checkpoint_folder and (parts := untrained(config.model, config.data.resolved_fields(), config.node)):
        return _configured(Model(*parts), config)
    return trained_model(config, required_checkpoint(job))


def model_and_data(
    config: Config, checkpoint: Checkpoint | None, given: Given | None = None, members: int | None = None
) -> tuple[Model, Dataset]:
    """Without `members`, the model has as many as its checkpoint, or else one."""
    if checkpoint is not None:
        model = trained_model(config, checkpoint, members)
        dataset = load_to_train(partial(_load, config, None, given), config.data, _trained_on(checkpoint))
        model.schema = dataset.schema
        return model, _tell(dataset)
    ready = tokenizer_fields(config.model, config.data.resolved_fields())
    dataset = _load(config, None, given, config.data, ready=ready)
    graph = build_graph(config.model, dataset.schema.shapes, dataset.schema.entries, dataset.schema.counts)
    if (data := _with_plain_targets(config.data, graph, dataset.schema)) != config.data:
        dataset = _load(config, None, given, data, ready=ready)
    _tell(dataset)
    graph = ensemble_of(graph, members or 1)
    weights = _fresh_weights(config, graph, dataset.schema)
    return _configured(Model(graph, weights, dataset.schema), config), dataset


def trained_model(config: Config, checkpoint: Checkpoint, members: int | None = None) -> Model:
    """With `members`, a single model's checkpoint gives its weights to each of so many."""
    bind(config.data.resolved_fields(), checkpoint.schema.fields)  # which refuses options that it was not fitted with
    graph = build_graph(config.model, checkpoint.schema.shapes, checkpoint.schema.entries, checkpoint.schema.counts)
    advice = "A checkpoint's weights can't change shape: drop the override, or train a new model."
    size = stored_size(checkpoint.config)
    check_weights(ensemble_of(graph, size), checkpoint.weights, advice)
    graph = ensemble_of(graph, members or size)
    if members not in (None, size):
        if size > 1 or checkpoint.training:
            problem = f"the checkpoint has {size} member(s), and that number can't change. Drop the override"
            raise InputError(f"{problem}, or train a new model.", "trainer.members")
        checkpoint = replace(checkpoint, weights=for_each_member(graph, checkpoint.weights))
    config = replace(config, trainer=replace(config.trainer, members=members or size))
    return _configured(Model.restore(checkpoint, graph), config)


def first_weights(config: Config, model: Model, start: str | None) -> dict[str, Array]:
    """Return the weights that a run began with: those of the checkpoint `start`, or fresh ones."""
    if start:
        return trained_model(config, load_checkpoint(start), config.trainer.members).parameters.arrays()
    return {name: weight.view() for name, weight in _fresh_weights(config, model.graph, model.schema).items()}


def _fresh_weights(config: Config, graph: Graph, schema: Schema) -> Weights:
    """Each member has a seed of its own."""
    member = member_graph(graph)
    weights = Weights()
    for index, prefix in enumerate(prefixes(graph)):
        own = initial_weights(member, schema, member_seed(config.seed, index), config.data_root)
        weights |= {prefix + name: weight for name, weight in own.items()}
    if graph is not member:
        weights = Weights.create(graph.nodes.values(), config.seed, weights)
        average_loss_weights(graph, weights)
    return weights


def load_training_file(config: Config, schema: Schema, path: str) -> Dataset:
    """Load all of a further file as a training split, with the vocabularies and scaling that the model has."""
    data = replace(
        config.data, train=path, valid=None, test=None, valid_fraction=0.0, test_fraction=0.0, folds=None, fold=0
    )
    return _tell(_load(config, ["train"], None, data, replace(schema, split=None)))


def load_data(config: Config) -> Dataset:
    return _tell(_load(config, None, None, config.data))


def data_to_evaluate(config: Config, checkpoint: Checkpoint, splits: Sequence[str]) -> Dataset:
    return _tell(load_to_evaluate(partial(_load, config, splits, None), config.data, _trained_on(checkpoint)))


def data_for_published(config: Config, schema: Schema, splits: Sequence[str]) -> Dataset:
    """Load data for a model that has had no training here, and so needs no training file."""
    data = config.data
    if data.train is None and data.source is None:
        data = replace(data, train=data.test or data.valid, valid_fraction=0.0)
    return _tell(_load(config, splits, None, data, schema))


def _trained_on(checkpoint: Checkpoint) -> TrainedOn:
    data = parse(DataConfig, checkpoint.config.get("data", {}), "data")
    return TrainedOn(data, checkpoint.schema, checkpoint.fingerprints)


def first_batch(config: Config, model: Model, dataset: Dataset) -> Batch:
    """The first that training would see."""
    return next(Batcher(config.batching, dataset.splits["train"], model.graph.nodes.values(), config.seed).epoch(0))


def _load(
    config: Config,
    splits: Sequence[str] | None,
    given: Given | None,
    data: DataConfig,
    schema: Schema | None = None,
    ready: Mapping[str, Field] | None = None,
) -> Dataset:
    return load(data, config.data_root, config.seed, schema, splits, given, ready)


def _tell(dataset: Dataset) -> Dataset:
    for line in dataset.notes:
        note(line)
    return dataset


def _with_plain_targets(data: DataConfig, graph: Graph, schema: Schema) -> DataConfig:
    """Only the model knows that a target must not be standardised, and only the data can give the model its shapes."""
    for head in map(Head, graph.losses):
        if (
            head.op.plain_target
            and head.target in schema.fields
            and getattr(schema.fields[head.target], "standardize", False)
        ):
            if getattr(data.fields[head.target], "standardize", False):
                problem = f"node {head.node.path!r} ({head.op.name}) needs its target as the file has it."
                raise InputError(f"{problem} Don't standardise it.", f"data.fields.{head.target}.standardize")
            data = replace(data, fields=data.fields | {head.target: data.fields[head.target].fitted(standardize=False)})
    return data


def _configured(model: Model, config: Config) -> Model:
    precision = chosen_precision(config.precision, training=False)
    if precision == "int8" and config.task == "train":  # validation scores what prediction gives by default
        precision = "float32"
    model.compute = Compute(config.threads, precision)
    model.training_precision = chosen_precision(config.precision, training=True)
    model.config = config.stored() | {"model": model.graph.to_mapping()}
    return model
