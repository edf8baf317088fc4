"""The contract of a metric: its name, direction and units, and how batches add up."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.base.registry import Registry
from ops.plan.structure import Shape
from runner.fields.examples import Examples

METRICS: Registry[Metric] = Registry()
# Flags are columns of 0 or 1, tokens are next in a text, and sequences are whole outputs, each as one text.
# Trees are whole parses, each as the parents of its nodes.
Kind = Literal["classes", "tokens", "flags", "numbers", "sequences", "trees"]


@dataclass(frozen=True)
class Target:
    """A description of what one loss predicts on one split, by which a metric decides whether it applies."""

    kind: Kind
    shape: Shape
    examples: Examples
    labels: Sequence[str] = ()  # by id: the model's classes, then those that only this split has
    reads_tree: bool = False  # the model follows the tree that the rows form
    quantiles: Sequence[float] = ()  # those that the model estimates
    units: Callable[[str], Sequence[str]] = str.split  # the tokens of a sequence's text
    positive: int = 1  # of two classes, the id of the one to be found


@dataclass(frozen=True)
class Scored:
    """The rows of one batch that have a target. Classes and sequences are `[rows]`, and the rest `[rows, columns]`."""

    places: Array  # of the rows in the split
    target: Array
    predicted: Array
    probabilities: Array | None = None  # `[rows, classes]`, or one for each flag
    quantiles: Array | None = None  # `[rows, quantiles]`
    loss: tuple[float, float] = (0.0, 0.0)  # its sum, and what that is divided by
    weights: Array | None = None  # `[rows]`, from `data.weight`

    def total(self, values: Array) -> Array:
        """Return the sum of `[rows, ...]` values over the rows, each times its weight."""
        return values.sum(0, np.float64) if self.weights is None else np.tensordot(self.weights, values, 1)

    def mean_parts(self, values: Array) -> tuple[float, float]:
        """Return the sum and the count that give the weighted mean of `[rows, ...]` values."""
        rows = len(values) if self.weights is None else self.weights.sum()
        return self.total(values).sum(), rows * math.prod(values.shape[1:])


class Metric:
    """The base class of metrics. `measure` is called for each batch, and `score` once for the whole split.

    Subclass it with `name=` to register a metric. It is then reported for every loss whose target it `fits`.
    """

    name: ClassVar[str]
    higher_is_better: ClassVar[bool] = True
    # The units of the score. With "model" the metric is given standardised numbers, and otherwise the data file's.
    units: ClassVar[Literal["fraction", "ratio", "nats", "file", "model"]] = "fraction"
    # How the batches' results of `measure` are combined: summed, or concatenated in the order of the split's rows.
    adds_up: ClassVar[Literal["sum", "join"]] = "sum"
    kinds: ClassVar[tuple[Kind, ...]] = ()  # the kinds of target that the metric applies to
    reads_predictions: ClassVar[bool] = True  # if false, no decision threshold can change the score
    at_roots: ClassVar[bool] = False  # only a tree's root is scored, so the metric applies to any parse
    extra: ClassVar[str | None] = None  # the extra of Treadle's package that the metric needs installed
    # The metric that `trainer.monitor` falls back to if the data doesn't allow this one, and the reason to print.
    stand_in: ClassVar[tuple[str, str] | None] = None

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            METRICS.add(name, cls)

    def __init__(self, target: Target) -> None:
        self.target = target

    def fits(self) -> bool:
        """Return whether the metric applies to `self.target`, whose kind is one of `kinds`."""
        return True

    def measure(self, batch: Scored) -> Sequence[Any]:
        """Return the numbers or arrays that the score needs from one batch."""
        raise NotImplementedError

    def score(self, *totals: Any) -> float | None:
        """Return the score from the results of `measure`, combined over the split, or None to report no score.

        By default there are two results, a sum and a count, and the score is their ratio.
        """
        total, count = totals
        return total / count if count else None


def metric_named(monitor: str) -> type[Metric]:
    """Return the class of the metric that a monitor names, as `METRIC` or `NODE/METRIC`."""
    if (name := monitor.rsplit("/", 1)[-1]) not in METRICS:
        hint = suggest(name, METRICS)
        raise InputError(f"there is no metric {name!r}.{hint} A plug-in's needs plugins=[FILE].", "trainer.monitor")
    return METRICS[name]
