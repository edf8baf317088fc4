"""Calibrates a forecast on held-out origins: how much of the net to keep, a fallback, and the intervals' widths.

It sets the weights of conf/op/calibrated_forecast.yaml, and repeats that op's arithmetic to choose them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.layers.base import Context
from ops.network.network import Network
from ops.network.node import Node
from ops.plan.structure import Layout
from runner.base.console import say
from runner.batching import Batcher
from runner.fields.series.windows import SeriesWindows
from runner.graph.ensemble import member_graph, member_weights, prefixes
from runner.inference.heads import Head, heads_of
from runner.training.callback import Callback, TrainingRun
from runner.training.loop import Trainer

WEIGHTS = {"share", "withheld", "fallback", "median", "stretch"}
SHARES = np.linspace(0, 1, 21)
MOST_EVIDENCE = 100  # held-out values that count as independent, since all the series share one period
WINDOWS_FOR_HALF = 2000  # training windows at which a fit to them is half trusted
PRIOR_PERIODS = 3  # held-out horizons that the training windows count for, in the intervals' widths
MOST_BIAS = 0.02  # of intermittent demand's total, that a correction towards the median may move
NO_FALLBACK = np.zeros(2)
SAMPLED_WINDOWS = 4000  # of training
BASELINES = ("the last value", "the last season")


class CalibrateForecasts(Callback, name="calibrate_forecasts"):
    def on_best(self, run: TrainingRun) -> None:
        assert isinstance(run, Trainer)
        graph = member_graph(run.model.graph)
        for head in heads_of(graph):
            node = graph.nodes.get(head.scores)
            if node and set(node.parameters) == WEIGHTS and isinstance(run.stage.examples, SeriesWindows):
                weights = _calibrated(run, head, node)
                run.set_weights(
                    {
                        prefix + node.weight_name(name): np.reshape(weights[name], parameter.shape)
                        for prefix in prefixes(run.model.graph)
                        for name, parameter in node.parameters.items()
                    }
                )


@dataclass(frozen=True)
class _Forecasts:
    """What the node reads at each row of a split that has a target, in the model's units."""

    windows: SeriesWindows
    places: Array
    corrections: Array  # [members, rows, quantiles]
    middle: int  # the quantile that is the point forecast
    centres: Array
    spreads: Array
    naive: Array  # [rows, 2]
    steps_ahead: Array
    targets: Array
    is_intermittent: Array

    @staticmethod
    def of(trainer: Trainer, head: Head, node: Node, windows: SeriesWindows) -> _Forecasts:
        nodes = member_graph(trainer.model.graph).needed_for([node.path])
        members = member_weights(trainer.model.graph, trainer.model.parameters)
        networks = [Network(nodes, weights, keep=node.inputs) for weights in members]
        parts = []
        for batch in Batcher(trainer.stage.batching, windows, nodes, training=False).epoch(0):
            real = batch.layouts[head.level].real
            for network in networks:
                network.forward(batch)
            values = [np.stack([network.value(path)[real] for network in networks], 1) for path in node.inputs]
            parts.append((batch.origins[head.level], *values))
        places, *values = map(np.concatenate, zip(*parts, strict=True))
        targets = windows.values["future"].take(places)[:, 0]
        kept = ~np.isnan(targets)
        corrections, units, naive, steps_ahead, is_intermittent = (each[kept].astype(np.float64) for each in values)
        levels = list(head.op.quantile_levels())
        return _Forecasts(
            windows,
            places[kept],
            corrections.swapaxes(0, 1),
            middle=levels.index(0.5) if levels else 0,
            centres=units.mean(1)[:, 0],
            spreads=units.mean(1)[:, 1],
            naive=naive[:, 0],
            steps_ahead=steps_ahead[:, 0, 0],
            targets=targets[kept],
            is_intermittent=is_intermittent[:, 0, 0] > 0,
        )

    def points(self, share: float | Array, fallback: Array = NO_FALLBACK) -> Array:
        own = self.centres + share * self.spreads * self.corrections[..., self.middle].mean(0)
        return (1 - fallback.sum()) * own + self.naive @ fallback

    def unbiased_share(self) -> float:
        """Return the largest share of the correction that leaves the intermittent windows' total nearly as it is."""
        plain, corrected = (self.points(share)[self.is_intermittent].sum() for share in (0, 1))
        allowed = MOST_BIAS * abs(plain)
        return 1.0 if abs(corrected - plain) <= allowed else float(allowed / abs(corrected - plain))

    def stretches(self, points: Array, levels: Sequence[float]) -> Array:
        """Return how many widths from the point forecast each quantile must lie, to cover its share of the targets."""
        distances = np.abs(self.corrections - self.corrections[..., [self.middle]]).mean(0)
        widths = self.spreads[:, None] * (distances + 0.25 * np.sqrt(self.steps_ahead)[:, None])
        ratios = (self.targets - points)[:, None] / widths
        return np.array([_stretch(ratios[:, at], level, _evidence(self)) for at, level in enumerate(levels)])

    def errors(self, forecasts: Array) -> Array:
        """Return each row's error as conf/op/forecast_error.yaml has it."""
        errors = np.abs(self.windows.bounded(self.places, forecasts[:, None])[:, 0] - self.targets)
        return np.where(self.is_intermittent, errors**2, errors)

    def losses(self, forecasts: Array, head: Head) -> Array:
        """Return each row's loss, if the model's loss is one of point forecasts alone, and else its error."""
        if len(head.node.inputs) > 2 or head.node.parameters or head.op.quantile_levels():
            return self.errors(forecasts)
        inputs = [self.windows.bounded(self.places, forecasts[:, None]), self.targets[:, None]]
        context = Context(head.node.input_shapes, {head.level: Layout.packed(np.array([len(forecasts)]))})
        return head.op.reference(inputs, {}, context)

    def by_channel(self, forecasts: Array) -> Array:
        """Return each series' total error, in the file's units."""
        scales = self.windows.history.scale
        return np.bincount(self.windows.channels_at(self.places), self.errors(forecasts), len(scales)) * scales


def _calibrated(trainer: Trainer, head: Head, node: Node) -> dict[str, Array | float]:
    train = trainer.stage.examples
    valid = trainer.evaluator and trainer.evaluator.splits["valid"]
    assert isinstance(train, SeriesWindows)
    levels = list(head.op.quantile_levels())
    held_out = _Forecasts.of(trainer, head, node, valid) if isinstance(valid, SeriesWindows) else None
    trust = train.count / (train.count + WINDOWS_FOR_HALF)  # in what the net does on its own training windows
    share = _likely_share(held_out, head) if held_out else trust
    withheld = 0.0
    if levels:
        chosen = np.sort(np.random.default_rng(0).permutation(train.count)[:SAMPLED_WINDOWS])
        sample = SeriesWindows(train.history, train.channels[chosen], train.origins[chosen], train.ends)
        seen = _Forecasts.of(trainer, head, node, sample)
        withheld = max(0.0, share - seen.unbiased_share())  # the net aims at the median, which may be 0
    fallback = NO_FALLBACK
    if held_out:
        fallback = _least_fallback(held_out, held_out.points(share - withheld * held_out.is_intermittent))
        say(f"Calibrated on validation: keeping {share:.0%} of the net's correction.")
    if fallback.any():
        baseline = BASELINES[int(fallback.argmax())]
        say(f"On validation the model was worse than {baseline}, so that has {fallback.sum():.0%} of each forecast.")
    stretch = np.zeros(node.shape.width)
    if levels:
        stretch = seen.stretches(seen.points(share, fallback), levels)
    if levels and held_out:
        # A few horizons may all be calm or all stormy, so the many periods of training have a say too.
        periods = _evidence(held_out) / len(np.unique(held_out.windows.channels)) / train.spec.horizon
        weight = trust * PRIOR_PERIODS / (PRIOR_PERIODS + periods)
        stretch = weight * stretch + (1 - weight) * held_out.stretches(held_out.points(share, fallback), levels)
    median = np.arange(len(stretch)) == (levels.index(0.5) if levels else 0)
    return {"share": share, "withheld": withheld, "fallback": fallback, "median": median, "stretch": stretch}


def _evidence(found: _Forecasts) -> int:
    """Return the number of distinct values that were forecast."""
    windows, horizon = found.windows, found.windows.spec.horizon
    rows = windows.origins[found.places // horizon] + found.places % horizon
    return len(np.unique(windows.channels_at(found.places) * (rows.max() + 1) + rows))


def _likely_share(found: _Forecasts, head: Head) -> float:
    """Average the shares by how well each does. A small gain leaves it near the middle, and a large one near the best.

    A history of few horizons holds few booms and slumps, however many series share them, so it limits the share.
    """
    windows = found.windows
    length = np.median(windows.origins - windows.panel.first[windows.channels])
    shares = SHARES * length / (length + 2 * windows.spec.horizon)
    errors = np.array([found.losses(found.points(share), head).mean() for share in shares]) + 1e-9
    weights = (errors.min() / errors) ** min(_evidence(found), MOST_EVIDENCE)
    return float(shares @ weights / weights.sum())


def _least_fallback(found: _Forecasts, forecasts: Array) -> Array:
    """Return the least weight of the better baseline with which the forecasts are no worse than that baseline."""
    baselines = np.array([found.by_channel(naive) for naive in found.naive.T])
    changes = found.windows.history.naive_error
    # The weights of the series in MAE, and in MASE. MAE is left out where it speaks for only a few of many.
    metrics = np.array([np.ones(len(changes)), np.divide(1, changes, np.zeros(len(changes)), where=changes > 0)])
    largest = np.sort(baselines[0])[::-1][: len(changes) // 10]
    if len(largest) > 1 and 2 * largest.sum() > baselines[0].sum():
        metrics = metrics[1:]
    better = int((baselines @ metrics[0]).argmin())
    for weight in SHARES:
        errors = found.by_channel(forecasts + weight * (found.naive[:, better] - forecasts))
        if (metrics @ errors <= metrics @ baselines[better]).all():
            break
    return weight * (np.arange(2) == better)


def _stretch(ratios: Array, level: float, count: int) -> float:
    """Return a quantile of the errors in widths, on its own side of zero, a little further out if they are few."""
    if level == 0.5:
        return 0.0
    side = 1 if level > 0.5 else -1
    outer = min(1.0, max(level, 1 - level) * (1 + 1 / count))
    return side * max(0.0, float(np.quantile(side * ratios, outer)))
