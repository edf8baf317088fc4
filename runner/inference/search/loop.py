"""The loop that sampling and beams share."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ops.base.arrays import Array
from ops.base.errors import RunError
from runner.inference.search.decoder import Decoder


class SpecialTokens(NamedTuple):
    """What a search must know of a vocabulary."""

    end: int | None  # every output closes with it, also at its limit
    unknown: int | None  # it is never written
    stops: Sequence[int] = ()  # a pretrained model's end tokens. An output that reaches its limit is just cut

    @property
    def ends(self) -> list[int]:
        return [*self.stops] if self.end is None else [self.end, *self.stops]


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the end
    score: float


class Chooser(Protocol):
    width: int  # the most hypotheses for each example

    def choose(self, scores: Array) -> tuple[Array | None, Array]:
        """Return the arguments of `Decoder.advance`. With no tokens, the search is over."""


def search(decoder: Decoder, examples: Array, prompts: Sequence[Sequence[int]], chooser: Chooser) -> None:
    parents, tokens = chooser.choose(decoder.start(examples, prompts, chooser.width))
    while len(tokens):
        parents, tokens = chooser.choose(decoder.advance(parents, tokens))


def broken_scores() -> RunError:
    return RunError("the model's scores are not numbers. Find the cause with task=isolate.")
