"""Calibrates a forecast on held-out origins: how much of the net to keep, a fallback, and the intervals' widths.

It sets the weights of conf/op/calibrated_forecast.yaml, and repeats that op's arithmetic to choose them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.network.network import Network
from ops.network.node import Node
from runner.base.console import say
from runner.batching import Batcher
from runner.fields.series.windows import SeriesWindows
from runner.graph.ensemble import member_graph, member_weights, prefixes
from runner.inference.heads import Head, heads_of
from runner.training.callback import Callback, TrainingRun
from runner.training.loop import Trainer

WEIGHTS = {"share", "fallback", "median", "stretch"}
SHARES = np.linspace(0, 1, 21)
MOST_EVIDENCE = 100  # held-out values that count as independent, since all the series share one period
WINDOWS_FOR_HALF = 2000  # with no validation split, training windows at which half the net's correction is kept
BASELINES = ("the last value", "the last season")


class CalibrateForecasts(Callback, name="calibrate_forecasts"):
    def on_best(self, run: TrainingRun) -> None:
        assert isinstance(run, Trainer)
        graph = member_graph(run.model.graph)
        for head in heads_of(graph):
            node = graph.nodes.get(head.scores)
            if node and set(node.parameters) == WEIGHTS and isinstance(run.stage.examples, SeriesWindows):
                weights = _calibrated(_Forecasts.of(run, head, node), head, is_held_out=run.evaluator is not None)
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
    centres: Array
    spreads: Array
    naive: Array  # [rows, 2]
    steps_ahead: Array
    targets: Array
    is_intermittent: Array

    @staticmethod
    def of(trainer: Trainer, head: Head, node: Node) -> _Forecasts:
        windows = trainer.evaluator.splits["valid"] if trainer.evaluator else trainer.stage.examples
        assert isinstance(windows, SeriesWindows)
        if trainer.evaluator is None:
            windows = windows.for_scoring(windows.history, windows.panel.first + 1, windows.ends, None)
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
        targets, is_intermittent = (windows.values[name].take(places)[:, 0] for name in ("future", "is_intermittent"))
        kept = ~np.isnan(targets)
        corrections, units, naive, steps_ahead = (each[kept].astype(np.float64) for each in values)
        return _Forecasts(
            windows,
            places[kept],
            corrections.swapaxes(0, 1),
            centres=units.mean(1)[:, 0],
            spreads=units.mean(1)[:, 1],
            naive=naive[:, 0],
            steps_ahead=steps_ahead[:, 0, 0],
            targets=targets[kept],
            is_intermittent=is_intermittent[kept] > 0,
        )

    def errors(self, forecasts: Array) -> Array:
        """Return each row's error as conf/op/forecast_error.yaml has it."""
        errors = np.abs(self.windows.bounded(self.places, forecasts[:, None])[:, 0] - self.targets)
        return np.where(self.is_intermittent, errors**2, errors)

    def by_channel(self, forecasts: Array) -> Array:
        """Return each series' total error, in the file's units."""
        scales = self.windows.history.scale
        return np.bincount(self.windows.channels_at(self.places), self.errors(forecasts), len(scales)) * scales


def _calibrated(found: _Forecasts, head: Head, is_held_out: bool) -> dict[str, Array | float]:
    levels = list(head.op.quantile_levels())
    size = found.corrections.shape[2]
    middle = levels.index(0.5) if levels else 0
    correction = found.spreads * found.corrections[..., middle].mean(0)
    fallback = np.zeros(2)
    if is_held_out and len(found.places):
        share = _likely_share(found, correction)
        fallback = _least_fallback(found, found.centres + share * correction)
        say(f"Calibrated on validation: keeping {share:.0%} of the net's correction.")
    else:
        share = found.windows.count / (found.windows.count + WINDOWS_FOR_HALF)
    if fallback.any():
        baseline = BASELINES[int(fallback.argmax())]
        say(f"On validation the model was worse than {baseline}, so that has {fallback.sum():.0%} of each forecast.")
    point = (1 - fallback.sum()) * (found.centres + share * correction) + found.naive @ fallback
    stretch = np.zeros(size)
    distances = np.abs(found.corrections - found.corrections[..., [middle]]).mean(0)
    for at, level in enumerate(levels if len(found.places) else []):
        widths = found.spreads * (distances[:, at] + 0.25 * np.sqrt(found.steps_ahead))
        stretch[at] = _stretch((found.targets - point) / widths, level, _evidence(found))
    return {"share": share, "fallback": fallback, "median": np.arange(size) == middle, "stretch": stretch}


def _evidence(found: _Forecasts) -> int:
    """Return the number of distinct values that were forecast."""
    windows, horizon = found.windows, found.windows.spec.horizon
    rows = windows.origins[found.places // horizon] + found.places % horizon
    return len(np.unique(windows.channels_at(found.places) * (rows.max() + 1) + rows))


def _likely_share(found: _Forecasts, correction: Array) -> float:
    """Average the shares by how well each does. A small gain leaves it near the middle, and a large one near the best.

    A history of few horizons holds few booms and slumps, however many series share them, so it limits the share.
    """
    windows = found.windows
    length = np.median(windows.origins - windows.panel.first[windows.channels])
    shares = SHARES * length / (length + 2 * windows.spec.horizon)
    errors = np.array([found.errors(found.centres + share * correction).mean() for share in shares]) + 1e-9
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
