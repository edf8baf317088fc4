"""Plots of a split's predictions. Each draws on an empty matplotlib figure that the caller supplies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ops.base.arrays import Array
from runner.inference.metrics.ranking import positives_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 10  # the colours that can be told apart
MOST_POINTS = 5000
Rankings = Mapping[str, tuple[Array, Array]]


def draw_roc(rankings: Rankings, figure: Figure) -> None:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    curves = {name: (false / false[-1], true / true[-1]) for name, true, false in _counts(rankings)}
    _draw_curves(axes, curves, "ROC", "false positive rate", "true positive rate")


def draw_precision_recall(rankings: Rankings, figure: Figure) -> None:
    curves = {name: (true[1:] / true[-1], true[1:] / (true + false)[1:]) for name, true, false in _counts(rankings)}
    _draw_curves(figure.subplots(), curves, "Precision and recall", "recall", "precision")


def draw_residuals(target: Array, predicted: Array, figure: Figure) -> None:
    figure.set_size_inches(10, 4)
    scatter, histogram = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    residuals, shown = target - predicted, _thinned(len(target))
    scatter.axhline(0, color="grey", linestyle=":")
    scatter.scatter(predicted[shown], residuals[shown], s=8, alpha=0.5)
    scatter.set(title="Residuals", xlabel="predicted", ylabel="target - predicted")
    histogram.hist(residuals, bins=40, orientation="horizontal")
    histogram.set(xlabel="rows")


def _counts(rankings: Rankings) -> list[tuple[str, Array, Array]]:
    """Of the commonest classes."""
    names = sorted(rankings, key=lambda name: -rankings[name][1].sum())[:MOST_CURVES]
    return [(name, *positives_above(*rankings[name])) for name in names]


def _draw_curves(axes: Axes, curves: Mapping[str, tuple[Array, Array]], title: str, across: str, up: str) -> None:
    lines = [axes.plot(x[_thinned(len(x))], y[_thinned(len(x))])[0] for x, y in curves.values()]
    for text in axes.legend(lines, [name[:40] for name in curves]).get_texts():
        text.set_parse_math(False)  # labels are the user's text
    axes.set(title=title, xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _thinned(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, MOST_POINTS)).astype(np.int64)
