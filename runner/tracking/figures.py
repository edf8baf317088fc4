"""Figures, drawn by matplotlib. Importing it takes half a second, so that waits until there is one to draw."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ops.base.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Draw = Callable[["Figure"], object]
# Users' text stays text: a dollar sign starts no formula, and the browser's fonts show any script.
SETTINGS = {"text.parse_math": False, "svg.fonttype": "none", "axes.formatter.use_mathtext": False, "font.size": 9}
NOT_IN_XML = bytes(set(range(32)) - set(b"\t\n\r"))  # for one of these, a browser shows nothing
MOST_CLASSES = 30
LONGEST_LABEL = 24


def figure_svg(draw: Draw) -> bytes:
    """`draw` is given an empty figure."""
    return _drawn(draw, "svg").translate(None, NOT_IN_XML)


def figure_png(draw: Draw) -> bytes:
    return _drawn(draw, "png")


def _drawn(draw: Draw, format: str) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with rc_context(SETTINGS), warnings.catch_warnings(action="ignore"):  # its own font may lack a script
        figure = Figure()
        draw(figure)
        figure.savefig(picture, format=format, dpi=110, bbox_inches="tight", metadata={"Date": None})
    return picture.getvalue()


def draw_confusion(figure: Figure, labels: Sequence[str], matrix: Array) -> None:
    """`matrix[true, predicted]`. Shading is the share of the row, so that rare classes show too."""
    totals = matrix[: len(labels)].sum(1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_CLASSES])
    counts = matrix[np.ix_(shown, shown)]
    shares = counts / np.maximum(totals[shown, None], 1)
    names = [_printable(labels[index]) for index in shown]
    side = max(2.5, 0.42 * len(shown))
    figure.set_size_inches(side, side)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 3 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true")
    if len(shown) < len(labels):
        axes.set_title(f"The {len(shown)} most common of {len(labels)} classes")
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8, in_layout=False)


def _printable(label: object) -> str:
    text = str(label)
    return (text if text.isprintable() and text.strip() else repr(text))[:LONGEST_LABEL]
