"""Plots of a split's predictions. Each draws on an empty matplotlib figure that the caller supplies."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING

import numpy as np

from ops.base.arrays import Array
from runner.inference.metrics.ranking import positives_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 10  # the colours that can be told apart
MOST_POINTS = 5000
MOST_CLASSES = 30
LONGEST_LABEL = 40  # a longer one is shortened
AROUND_FORK = 10
LONGEST_READ = 1000
Rankings = Mapping[str, tuple[Array, Array]]


def draw_roc(rankings: Rankings, figure: Figure) -> None:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    curves = {
        f"{name}: AUC {np.trapezoid(true, false) / true[-1] / false[-1]:.3f}": (false / false[-1], true / true[-1])
        for name, true, false in _counts(rankings)
    }
    _draw_curves(axes, curves, "ROC", "false positive rate", "true positive rate")


def draw_precision_recall(rankings: Rankings, figure: Figure) -> None:
    curves = {}
    for name, true, false in _counts(rankings):
        precision = true[1:] / (true + false)[1:]
        curves[f"{name}: AP {np.diff(true) @ precision / true[-1]:.3f}"] = (true[1:] / true[-1], precision)
    _draw_curves(figure.subplots(), curves, "Precision and recall", "recall", "precision")


def draw_residuals(target: Array, predicted: Array, figure: Figure) -> None:
    figure.set_size_inches(10, 4)
    scatter, histogram = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    residuals = target - predicted
    shown = _thinned(len(target))
    scatter.axhline(0, color="grey", linestyle=":")
    scatter.scatter(predicted[shown], residuals[shown], s=8, alpha=0.5)
    scatter.set(title="Residuals", xlabel="predicted", ylabel="target - predicted")
    histogram.hist(residuals, bins=40, orientation="horizontal")
    histogram.set(xlabel="rows")


def _counts(rankings: Rankings) -> list[tuple[str, Array, Array]]:
    """Return the label and the true and false positives of each of the commonest classes."""
    names = sorted(rankings, key=lambda name: -rankings[name][1].sum())[:MOST_CURVES]
    return [(label, *positives_above(*rankings[name])) for name, label in zip(names, short_labels(names))]


def _draw_curves(axes: Axes, curves: Mapping[str, tuple[Array, Array]], title: str, across: str, up: str) -> None:
    lines = [axes.plot(x[_thinned(len(x))], y[_thinned(len(x))])[0] for x, y in curves.values()]
    for text in axes.legend(lines, list(curves)).get_texts():
        text.set_parse_math(False)  # labels are the user's text
    axes.set(title=title, xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _thinned(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, MOST_POINTS)).astype(np.int64)


def draw_confusion(figure: Figure, labels: Sequence[str], matrix: Array) -> None:
    """Draw `matrix[true, predicted]`. Shading is the fraction of the row, so that rare classes show too."""
    totals = matrix[: len(labels)].sum(1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_CLASSES])
    counts = matrix[np.ix_(shown, shown)]
    fractions = counts / np.maximum(totals[shown, None], 1)
    names = short_labels([labels[index] for index in shown])
    side = max(2.5, 0.42 * len(shown))
    figure.set_size_inches(side, side)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 3 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true")
    if len(shown) < len(labels):
        axes.set_title(f"The {len(shown)} most common of {len(labels)} classes")
    for row, column in np.argwhere(counts):
        colour = "white" if fractions[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8, in_layout=False)


def short_labels(labels: Sequence[str]) -> list[str]:
    """Shorten long labels, and keep around each the places at which it parts from the others."""
    texts = [text if text.isprintable() and text == " ".join(text.split()) != "" else repr(text) for text in labels]
    short = []
    for text in texts:
        forks = {len(commonprefix([text, other])) for other in texts if other != text}
        kept = {place for fork in forks for place in range(fork - AROUND_FORK, fork + AROUND_FORK)}
        kept |= {*range(LONGEST_LABEL // 2), *range(len(text) - AROUND_FORK, len(text))}
        marked = "".join(letter if place in kept else "\0" for place, letter in enumerate(text[:LONGEST_READ]))
        short.append(text if len(text) <= LONGEST_LABEL else re.sub("\0+", "…", marked))
    return [text if short.count(text) == 1 else f"{text} ({number})" for number, text in enumerate(short, 1)]
