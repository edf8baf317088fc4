"""A picture of one value over a text: what a gate does at each token."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ops.base.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINE = 80  # characters of text in one strip
LONGEST_TOKEN = 16
INCHES = 0.125  # for a character, and for a unit


def most_variable_units(values: Array, count: int) -> list[int]:
    """Choose the units that vary most over the text, in their own order."""
    return sorted(np.argsort(-np.nan_to_num(values.std(0)), kind="stable")[:count].tolist())


def draw_trace(figure: Figure, path: str, tokens: Sequence[str], values: Array, units: Sequence[int]) -> None:
    """Draw `values[token, unit]` under the text: a row for the mean of all units, and one for each of `units`."""
    labels = [_visible(token) for token in tokens]
    widths = np.array([len(label) + (max(map(len, labels)) > 1) for label in labels])
    rows = np.column_stack([values.mean(1), values[:, units]]).T
    finite = rows[np.isfinite(rows)]
    low, high = finite.min(initial=0), finite.max(initial=0) or 1
    high = max(high, -low)
    colours = {"cmap": "RdBu_r", "vmin": -high} if low < 0 else {"cmap": "Blues", "vmin": 0}
    lines = (np.cumsum(widths) - 1) // LINE
    figure.set_size_inches(INCHES * LINE + 2.5, INCHES * (len(rows) + 3) * (lines[-1] + 1) + 0.6)
    strips = figure.subplots(lines[-1] + 1, squeeze=False, gridspec_kw={"hspace": 3 / len(rows)})[:, 0]
    for line, axes in enumerate(strips):
        shown = np.flatnonzero(lines == line)
        edges = np.append(0, np.cumsum(widths[shown]))
        mesh = axes.pcolormesh(edges, np.arange(len(rows) + 1), rows[:, shown], vmax=high, **colours)
        axes.set(xlim=(0, max(edges[-1], min(LINE, widths.sum()))), ylim=(len(rows), 0), xticks=[], frame_on=False)
        axes.set_yticks(np.arange(len(rows)) + 0.5, ["mean", *map(str, units)], size=7)
        axes.tick_params(length=0)
        for token, left, right in zip(shown, edges, edges[1:], strict=False):
            axes.text((left + right) / 2, -0.2, labels[token], ha="center", va="bottom", family="monospace")
    strips[0].set_title(f"{path}: {len(units)} of its {values.shape[1]:,} units", pad=18)
    figure.colorbar(mesh, ax=list(strips), fraction=0.02, pad=0.02)


def _visible(token: str) -> str:
    return "".join(
        "·" if c == " " else "¶" if c == "\n" else c if c.isprintable() else "?" for c in token[:LONGEST_TOKEN]
    )
