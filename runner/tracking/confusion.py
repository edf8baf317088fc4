"""A confusion matrix as SVG. Matplotlib would cost the training process a second and 60 MB."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

MOST_CLASSES = 30
LONGEST_LABEL = 24
CELL, LETTER = 34, 7  # pixels


def confusion_svg(labels: Sequence[str], matrix: Any) -> str:
    """Rows are true classes. Shading is the share of the row, so that rare classes show too."""
    counts = np.asarray(matrix)[: len(labels), : len(labels)]
    totals = counts.sum(1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_CLASSES])
    names = [_printable(labels[index]) for index in shown]
    left = 20 + LETTER * max(map(len, names), default=0)
    top = left + 24
    title = "Rows: true. Columns: predicted."
    if len(shown) < len(labels):
        title += f" The {len(shown)} most common of {len(labels)} classes."
    parts = [f'<text x="8" y="18" font-size="13">{title}</text>']
    for row, (true, name) in enumerate(zip(shown, names, strict=True)):
        middle = row * CELL + CELL // 2 + 4
        parts.append(f'<text x="{left - 6}" y="{top + middle}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<text transform="translate({left + middle} {top - 6}) rotate(-90)">{escape(name)}</text>')
        for column, predicted in enumerate(shown):
            if count := int(counts[true, predicted]):
                share, x = count / totals[true], left + column * CELL
                parts.append(
                    f'<rect x="{x}" y="{top + row * CELL}" width="{CELL}" height="{CELL}" fill="#08519c" '
                    f'opacity="{0.06 + 0.94 * share:.2f}"/><text x="{x + CELL // 2}" y="{top + middle}" font-size="10" '
                    f'text-anchor="middle" fill="{"white" if share > 0.5 else "black"}">{count}</text>'
                )
    side = CELL * len(shown)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{max(left + side + 8, LETTER * len(title))}" '
        f'height="{top + side + 8}" font-family="sans-serif" font-size="11">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}'
        f'<rect x="{left}" y="{top}" width="{side}" height="{side}" fill="none" stroke="#999"/></svg>'
    )


def _printable(label: object) -> str:
    text = str(label)
    return (text if text.isprintable() and text.strip() else repr(text))[:LONGEST_LABEL]
