"""The scores of forecasts that need no model, to set beside a model's own."""

import numpy as np

from runner.data.series.windows import SeriesWindows
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.inference.heads import Answers, Head
from runner.inference.scorecard import Scorecard

ROWS_AT_ONCE = 1 << 16


def baseline_scores(head: Head, graph: Graph, schema: Schema, windows: SeriesWindows) -> dict[str, float]:
    """By `BASELINE/METRIC`."""
    cards: dict[str, Scorecard] = {}
    horizon = windows.framing.horizon
    for chosen in np.array_split(
        np.arange(windows.count), min(windows.count, 1 + windows.count * horizon // ROWS_AT_ONCE)
    ):
        places = np.arange(chosen[0] * horizon, (chosen[-1] + 1) * horizon)
        target = windows.values[head.target].take(places, axis=0)
        for name, values in windows.baselines(chosen).items():
            if name not in cards:
                cards[name] = Scorecard(head, graph, schema, windows)
            cards[name].add(Answers(places, values.astype(np.float32)), target)
    return {f"{name}/{metric}": score for name, card in cards.items() for metric, score in card.scores().items()}
