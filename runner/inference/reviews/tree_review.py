"""A few of a model's own parses, drawn beside the gold trees."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ops.base.arrays import Array
from runner.formats.trees import children_of, spans
from runner.inference.metrics.base import Target
from runner.inference.reviews.review import Review, WordsOf

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PICTURES = 4
LEGIBLE = range(5, 16)  # words; the first sentences of this length are drawn, whatever their scores
MOST_WORDS = 60
LONGEST_TEXT = 20


class Forest(NamedTuple):
    """A split's trees, by row."""

    parents: Array
    labels: Array | None = None  # ids; a negative one is no label


class TreeReview(Review):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._forests: tuple[Forest, Forest] | None = None
        self._names: Sequence[str] = ()

    def compare(self, own: Forest, gold: Forest, names: Sequence[str]) -> None:
        self._forests = (own, gold)
        self._names = names

    def pictures(self, words_of: WordsOf) -> Iterator[tuple[str, Callable[[Figure], None]]]:
        if self._forests is None or (leaves := self.target.shape.level.leaves) is None:
            return
        offsets = self.target.examples.offsets[self.level]
        lengths = np.diff(self.target.examples.offsets[leaves.name])
        order = np.argsort(np.abs(lengths - lengths.clip(LEGIBLE[0], LEGIBLE[-1])), kind="stable")
        for example in order[lengths[order] <= MOST_WORDS][:PICTURES].tolist():
            trees = [self._tree(forest, slice(*offsets[example : example + 2])) for forest in self._forests]
            yield f"tree_{example + 1}", partial(_draw_pair, words_of(leaves.name, example), *trees)

    def _tree(self, forest: Forest, rows: slice) -> _Tree:
        parents = forest.parents[rows].tolist()
        ids = [-1] * len(parents) if forest.labels is None else forest.labels[rows].tolist()
        return _Tree(parents, [self._names[each] if each >= 0 else "" for each in ids])


class _Tree(NamedTuple):
    parents: list[int]  # children first
    labels: list[str]


def _draw_pair(words: list[str], own: _Tree, gold: _Tree, figure: Figure) -> None:
    figure.set_size_inches(2 + 0.8 * len(words), 4.5)
    sides = figure.subplots(1, 2, sharey=True)
    for axes, title, tree, other in zip(sides, ("Own parse", "Gold"), (own, gold), (gold, own), strict=True):
        _draw_tree(axes, words, tree, set(spans(other.parents)))
        axes.set_title(title)
    figure.supxlabel("Red brackets are not in the other tree.", fontsize="small")


def _draw_tree(axes: Axes, words: list[str], tree: _Tree, agreed: set[tuple[int, int]]) -> None:
    places: list[tuple[float, float]] = []
    for below, span, label in zip(children_of(tree.parents), spans(tree.parents), tree.labels, strict=True):
        ends = [places[child] for child in below]
        colour = "black" if span in agreed else "tab:red"
        x, y = (sum(x for x, _ in ends) / len(ends), 1 + max(y for _, y in ends)) if ends else (span[0], 0.0)
        places.append((x, y))
        for end_x, end_y in ends:
            axes.plot([end_x, end_x, x], [end_y, y, y], color=colour, linewidth=1)
        if label:  # labels and words are the user's text
            box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour}
            axes.text(x, y, label[:LONGEST_TEXT], ha="center", va="center", size="small", bbox=box, parse_math=False)
    shown = [word[:LONGEST_TEXT] for word in words]
    axes.set_xticks(range(len(words)), shown, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    axes.set(yticks=[], xlim=(-0.7, len(words) - 0.3), frame_on=False)
    axes.margins(y=0.08)
    axes.tick_params(length=0)
