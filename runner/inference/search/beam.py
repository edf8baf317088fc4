"""Beam search. With a width of 1 it is greedy."""

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from ops.layers.base import log_softmax
from runner.inference.search.config import SearchConfig
from runner.inference.search.decoder import Decoder, Hypothesis, SpecialTokens, invalid_scores_error, search


def best_outputs(
    decoder: Decoder, prompts: Sequence[Sequence[int]], limits: Array, config: SearchConfig, vocabulary: SpecialTokens
) -> list[list[Hypothesis]]:
    """Return each example's `n_best` outputs, best first.

    A greedy pass comes first. Its score bounds the beam, and where nothing that it passed over could beat that
    score, it is the best of all and no beam is needed.
    """
    everyone = np.arange(len(prompts))
    greedy = Beam(1, 1, config.length_penalty, limits, np.full(len(limits), -np.inf), vocabulary)
    search(decoder, everyone, prompts, greedy)
    bars = greedy.bars if config.n_best == 1 else np.full(len(limits), -np.inf)
    if config.beam > 1 and len(unsure := np.flatnonzero(greedy.passed_over > bars)):
        beam = Beam(config.beam, config.n_best, config.length_penalty, limits[unsure], bars[unsure], vocabulary)
        search(decoder, unsure, [prompts[example] for example in unsure.tolist()], beam)
        for example, found in zip(unsure.tolist(), beam.found, strict=True):
            (first,) = greedy.found[example]
            others = [each for each in found if each.tokens != first.tokens]
            greedy.found[example] = _best([first, *others], config.n_best)
    return greedy.found


class Beam:
    """A beam search. Each step keeps an example's `width` likeliest continuations, and sets aside those that end.

    A log-probability only falls, so a hypothesis is dropped once even the longest output could not clear the bar: the
    score to beat, which is that of the last of the `count` best.
    """

    def __init__(
        self, width: int, count: int, penalty: float, limits: Array, bars: Array, vocabulary: SpecialTokens
    ) -> None:
        self.width = width
        self.bars = bars
        self._count = count
        self._penalty = penalty
        self._limits = limits
        self._end = vocabulary.end
        self._ends = vocabulary.ends
        self._unknown = vocabulary.unknown
        self._longest = (limits + (self._end is not None)) ** penalty
        self.found: list[list[Hypothesis]] = [[] for _ in limits]
        self.passed_over = np.full(len(limits), -np.inf)  # the highest score that the width may have cost
        # By hypothesis, in the order of their examples.
        self._examples = np.arange(len(limits))
        self._sums = np.zeros(len(limits))
        self._tokens = np.zeros((len(limits), 0), np.int64)

    def choose(self, scores: Array) -> tuple[Array | None, Array]:
        parents, tokens, sums = self._likeliest(self._allowed(scores))
        examples = self._examples[parents]
        length = self._tokens.shape[1] + 1
        texts = np.column_stack([self._tokens[parents], tokens])
        closed = np.isin(tokens, self._ends)
        ended = closed | (self._limits[examples] <= length) if self._end is None else closed
        for at in np.flatnonzero(ended).tolist():
            text = texts[at, : length - int(closed[at])].tolist()
            self._finish(examples[at], Hypothesis(text, sums.item(at) / length**self._penalty))
        alive = np.flatnonzero(~ended & (sums / self._longest[examples] > self.bars[examples]))
        unmoved = np.array_equal(parents[alive], np.arange(len(scores)))
        self._examples = examples[alive]
        self._sums = sums[alive]
        self._tokens = texts[alive]
        return None if unmoved else parents[alive], tokens[alive]

    def _allowed(self, scores: Array) -> Array:
        """Return the log-probabilities of the next tokens. A hypothesis at its limit can only end."""
        log_probs = log_softmax(scores)
        if np.isnan(log_probs).any():
            raise invalid_scores_error()
        if self._unknown is not None:
            log_probs[:, self._unknown] = -np.inf
        if self._end is not None and (full := self._limits[self._examples] <= self._tokens.shape[1]).any():
            log_probs[np.ix_(full, np.arange(log_probs.shape[1]) != self._end)] = -np.inf
        return log_probs

    def _likeliest(self, log_probs: Array) -> tuple[Array, Array, Array]:
        """Return the parent, token and log-probability of each continuation that the width allows."""
        each = min(self.width + 1, log_probs.shape[1])
        tokens = np.argpartition(log_probs, -each, axis=1)[:, -each:].ravel()
        parents = np.arange(len(log_probs)).repeat(each)
        sums = self._sums[parents] + log_probs[parents, tokens]
        examples = self._examples[parents]
        order = np.lexsort((tokens, -sums, examples))
        ranks = np.arange(len(order)) - examples.searchsorted(examples)
        left = order[ranks == self.width]
        best_possible = sums[left] / self._longest[examples[left]]
        self.passed_over[examples[left]] = np.maximum(self.passed_over[examples[left]], best_possible)
        kept = order[(ranks < self.width) & (sums[order] > -np.inf)]
        return parents[kept], tokens[kept], sums[kept]

    def _finish(self, example: int, hypothesis: Hypothesis) -> None:
        self.found[example] = found = _best([*self.found[example], hypothesis], self._count)
        if len(found) == self._count:
            self.bars[example] = max(self.bars[example], found[-1].score)


def _best(hypotheses: list[Hypothesis], count: int) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda each: -each.score)[:count]
