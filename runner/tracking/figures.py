"""Figures, drawn by matplotlib. Importing it takes half a second, so that waits until there is one to draw."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Draw = Callable[["Figure"], object]
# Users' text stays text: a dollar sign starts no formula, and the browser's fonts show any script.
SETTINGS = {"text.parse_math": False, "svg.fonttype": "none", "axes.formatter.use_mathtext": False, "font.size": 9}
# A price reads 1014000, and not 1.014 with 1e6 in a corner.
SETTINGS |= {"axes.formatter.limits": (-5, 12), "axes.formatter.useoffset": False}
NOT_IN_XML = bytes(set(range(32)) - set(b"\t\n\r"))  # for one of these, a browser shows nothing


def figure_svg(draw: Draw) -> bytes:
    """Call `draw` with an empty figure, and return the picture as SVG."""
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
