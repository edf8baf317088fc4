"""Permutation importance: how much the loss rises when a column's values are given to other examples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ops.base.arrays import Array
from ops.network.network import Network
from ops.plan.structure import EXAMPLE, ranges
from runner.batching import Batcher
from runner.fields.base import Field
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.fields.values import to_offsets
from runner.graph.ensemble import member_graph
from runner.graph.graph import Graph
from runner.inference.evaluation import Evaluator
from runner.inference.heads import heads_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_COLUMNS = 500  # each costs a pass over the examples
ROWS_SCORED = 100_000  # in all those passes, unless that leaves fewer than FEWEST_EXAMPLES
FEWEST_EXAMPLES = 200
MOST_EXAMPLES = 5000
BATCH_ROWS = 1024
MOST_DRAWN = 25


def shuffled_field(graph: Graph, schema: Schema) -> Field | None:
    """Return the field whose columns can be ranked, if the model reads one."""
    read = {name for node in graph.nodes.values() for name in node.inputs}
    for field in schema.fields.values():
        if field.slots() and read.intersection([field.name, *_codes_of(field, schema)]):
            return field if 1 < len(field.columns or ()) <= MOST_COLUMNS else None
    return None


def _codes_of(features: Field, schema: Schema) -> list[str]:
    """Return the names of the fields that hold its codes."""
    return [name for name, field in schema.fields.items() if field.is_derived and field.of == features.name]


def permutation_importance(evaluator: Evaluator, split: str) -> dict[str, float]:
    """Return each column's rise in the mean loss, with the largest first."""
    field = shuffled_field(evaluator.graph, evaluator.schema)
    if field is None:
        return {}
    examples = evaluator.splits[split]
    slots = field.slots()
    codes = _codes_of(field, evaluator.schema)
    rows_each = len(examples.values[field.name]) / examples.count
    most = int(np.clip(ROWS_SCORED / len(slots) / rows_each, FEWEST_EXAMPLES, MOST_EXAMPLES))
    batching = replace(evaluator.batching, size=max(evaluator.batching.size, int(BATCH_ROWS / rows_each)))
    graph = member_graph(evaluator.graph)
    loss = heads_of(graph)[0].node.path
    nodes = graph.needed_for([loss])
    rng = np.random.default_rng(0)
    totals = np.zeros((1 + len(slots), 2))  # the loss's sum and its divisor, first with no column shuffled
    for weights, numbers in evaluator.held_out(split, most):
        network = Network(nodes, weights, evaluator.network.compute._replace(threads=1))
        own = _taken(examples, numbers)
        donors = _taken(examples, rng.choice(examples.count, len(numbers), replace=False))
        batcher = Batcher(batching, own, nodes, training=False)
        for index, (places, ids) in enumerate([(range(0), range(0)), *slots.values()]):
            mixed = _with_numbers(own, donors, field.name, places)
            for name in codes:
                mixed = _with_codes(mixed, donors, name, ids)
            batcher.examples = mixed  # the same examples go together, and a new batcher costs more than a pass
            for batch in batcher.epoch(0):
                network.forward(batch)
                totals[index] += network.losses()[loss]
    sums, counts = totals.T
    if not counts[0] > 0 or not np.isfinite(sums).all():
        return {}
    rises = dict(zip(slots, ((sums[1:] - sums[0]) / counts[0]).tolist(), strict=True))
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def draw_importance(rises: Mapping[str, float], figure: Figure) -> None:
    names = list(rises)[:MOST_DRAWN][::-1]
    figure.set_size_inches(7, 1.5 + 0.25 * len(names))
    axes = figure.subplots()
    axes.barh(range(len(names)), [rises[name] for name in names])
    axes.set_yticks(range(len(names)), [name[:40] for name in names], parse_math=False)  # names are the user's text
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set(title="Permutation importance", xlabel="rise in the loss when the column is shuffled")


def _taken(examples: Examples, numbers: Array) -> Examples:
    """Return some of the examples, in that order."""
    rows = {EXAMPLE.name: numbers}
    offsets = {}
    for name, level in examples.levels.items():
        if level.parent and name in examples.offsets:
            starts = examples.offsets[name][rows[level.parent.name]]
            lengths = examples.offsets[name][rows[level.parent.name] + 1] - starts
            rows[name] = ranges(starts, lengths)
            offsets[name] = to_offsets(lengths)
    return replace(
        examples,
        count=len(numbers),
        values={name: values[rows[examples.field_levels[name]]] for name, values in examples.values.items()},
        offsets=offsets,
        parents={name: parents[rows[name]] for name, parents in examples.parents.items()},
        keys={name: values[numbers] for name, values in examples.keys.items()},
        lines=None,
    )


def _with_numbers(own: Examples, donors: Examples, name: str, places: range) -> Examples:
    """Take some places of a field's vectors from the donors. A donor's series is stretched to the same length."""
    rows = np.arange(own.count)
    level = own.field_levels[name]
    if level != EXAMPLE.name:
        lengths = np.diff(own.offsets[level])
        owners = rows.repeat(lengths)
        steps = np.arange(len(owners)) - own.offsets[level][owners]
        rows = donors.offsets[level][owners] + steps * np.diff(donors.offsets[level])[owners] // lengths[owners]
    vectors = own.values[name].copy()
    vectors[:, places] = donors.values[name][rows, places.start : places.stop]
    return replace(own, values=own.values | {name: vectors})


def _with_codes(own: Examples, donors: Examples, name: str, ids: range) -> Examples:
    """Take the codes in a range of ids from the donors."""
    owners = []
    codes = []
    for examples in (own, donors):
        values = examples.values[name].astype(np.int64)
        chosen = ((values >= ids.start) & (values < ids.stop)) == (examples is donors)
        owners.append(np.arange(own.count).repeat(np.diff(examples.offsets[name]))[chosen])
        codes.append(values[chosen])
    all_owners = np.concatenate(owners)
    all_codes = np.concatenate(codes)
    values = all_codes[np.lexsort((all_codes, all_owners))]
    offsets = to_offsets(np.bincount(all_owners, minlength=own.count))
    return replace(own, values=own.values | {name: values}, offsets=own.offsets | {name: offsets})
