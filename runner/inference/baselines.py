"""The scores of predictions that need no model, to set beside a model's own."""

from collections.abc import Callable

from runner.fields.examples import Examples
from runner.inference.constant import constant_scores
from runner.inference.heads import Answers, Head
from runner.inference.scorecard import Scorecard


def baseline_scores(head: Head, examples: Examples, new_card: Callable[[], Scorecard]) -> dict[str, float]:
    """Return scores by `BASELINE/METRIC`: of the examples' own baselines, or else of a constant prediction."""
    cards: dict[str, Scorecard] = {}
    for name, places, values in examples.baselines():
        if name not in cards:
            cards[name] = new_card()
        cards[name].add(Answers(places, values), examples.values[head.target].take(places, axis=0))
    if not cards:
        return constant_scores(head, new_card())
    return {f"{name}/{metric}": score for name, card in cards.items() for metric, score in card.scores().items()}
