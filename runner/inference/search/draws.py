"""Sampling: each token is drawn from the model's own probabilities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.layers.base import log_softmax
from runner.inference.search.decoder import SpecialTokens, invalid_scores_error

NOISE_BLOCK = 1 << 14  # random numbers drawn at once


class SamplingConfig(NamedTuple):
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    seed: int = 0


class Draws:
    """Draws each next token, by the Gumbel-max trick.

    The largest of score + temperature * Gumbel noise is a draw from softmax(score / temperature), which leaves one
    addition and one argmax for each token. An example's noise follows from its number, not from its batch.
    """

    width = 1

    def __init__(
        self, numbers: Sequence[int], limits: Array, sampling: SamplingConfig, vocabulary: SpecialTokens, classes: int
    ) -> None:
        self._limits = limits
        self._sampling = sampling
        self._ends = set(vocabulary.ends)
        self._unknown = vocabulary.unknown
        self._cut = classes - sampling.top_k if sampling.top_k and sampling.top_k < classes else 0
        self._narrows = bool(self._cut or sampling.top_p)
        self._noise = _gumbel(numbers, int(limits.max()), classes, sampling, self._unknown)
        self.found: list[list[int]] = [[] for _ in numbers]
        self._drawn = 0
        self._keep(np.arange(len(numbers)))

    def choose(self, scores: Array) -> tuple[Array | None, Array]:
        noise = next(self._noise)
        if len(noise) != len(scores):
            noise = noise[self._examples]
        if self._narrows:
            self._narrow(scores)
        noise += scores
        tokens = noise.argmax(1)
        drawn = tokens.tolist()
        for row, token in enumerate(drawn):
            self._texts[row].append(token)
        self._drawn += 1
        if self._drawn < self._soonest and self._ends.isdisjoint(drawn):
            return None, tokens
        if np.isnan(scores).any():
            raise invalid_scores_error()
        ended = np.isin(tokens, list(self._ends))
        for row in np.flatnonzero(ended).tolist():
            self._texts[row].pop()
        alive = np.flatnonzero(~ended & (self._limits[self._examples] > self._drawn))
        self._keep(self._examples[alive])
        return alive, tokens[alive]

    def _keep(self, examples: Array) -> None:
        self._examples = examples
        self._rows = np.arange(len(examples))[:, None]
        self._texts = [self.found[example] for example in examples.tolist()]
        self._soonest = min(self._limits[examples].tolist(), default=0)

    def _narrow(self, scores: Array) -> None:
        if self._unknown is not None:
            scores[:, self._unknown] = -np.inf
        if self._cut:
            scores[self._rows, scores.argpartition(self._cut)[:, : self._cut]] = -np.inf
        if self._sampling.top_p and self._sampling.temperature:
            self._keep_nucleus(scores, self._sampling.top_p)

    def _keep_nucleus(self, scores: Array, top_p: float) -> None:
        """Keep only the fewest of the likeliest tokens that hold the fraction `top_p` of the probability."""
        order = np.argsort(-scores, axis=1, kind="stable")
        ranked = scores[self._rows, order].astype(np.float64)
        probabilities = np.exp(log_softmax((ranked - ranked[:, :1]) / min(self._sampling.temperature, 1e30)))
        scores[self._rows, order] = np.where(probabilities.cumsum(1) - probabilities < top_p, ranked, -np.inf)


def _gumbel(
    numbers: Sequence[int], steps: int, classes: int, sampling: SamplingConfig, unknown: int | None
) -> Iterator[Array]:
    """Yield the noise of each step, as `[examples, classes]`."""
    generators = [np.random.default_rng([sampling.seed, number] if number else sampling.seed) for number in numbers]
    block = max(1, NOISE_BLOCK // classes // len(numbers))
    for start in range(0, steps, block):
        count = min(block, steps - start)
        if sampling.temperature:
            uniform = np.stack([each.random((count, classes)) for each in generators], 1) + 1e-300
            noise = (-min(sampling.temperature, 1e30) * np.log(-np.log(uniform))).astype(np.float32)
        else:
            noise = np.zeros((count, len(numbers), classes), np.float32)
        if unknown is not None:
            noise[..., unknown] = -np.inf
        yield from noise
