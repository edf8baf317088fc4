"""A text as the set of its words, pairs of words and runs of letters, each with its TF-IDF weight."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Level
from runner.base import spill
from runner.fields.base import Field, Fields, Part, TrainingSplit, learned
from runner.fields.table import Table
from runner.fields.values import Values, id_type, spelt_out, to_offsets
from runner.fields.vocabulary import Vocabulary, normalise

LETTERS = range(2, 6)  # the lengths of the runs, where a space marks each end of a word
LONGEST_WORD = 1000  # characters. In a script with no spaces, such as Thai, a word is a whole phrase
FEW_TEXTS = 1000  # with more, an n-gram of just one text is left out
MOST_FITTED = 1_000_000  # words, from which the vocabulary is that of a sample of the texts
WORDS_AT_ONCE = 100_000
EVERY_TEXT = "<text>"  # an n-gram, so that no sequence of them is empty
EDGE = " "  # stands before a text's first word and after its last
# An entry starts with its kind. A text's weights of each kind are scaled to a vector of this length.
NORMS = {"<": 1.0, "w": 0.8, "p": 0.8, "l": 1.0}


@dataclass(kw_only=True)
class Ngrams(Field, name="ngrams"):
    """The n-grams of another field's words. A `text` with the option `ngrams` brings it along."""

    of: str = dataclasses.field()
    size: int = 100_000  # the commonest that are kept
    idf: list[float] = learned("idf", [])

    follows = "words"
    made_from_of = is_sequence = True

    def level(self, fields: Fields) -> Level:
        return Level(self.name, EXAMPLE)

    def parse(self, table: Table) -> Values:
        words = table.parsed[self.of]
        return Values(words.array, words.offsets, words.entries)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        chosen = np.arange(0, len(column), len(column.array) // MOST_FITTED + 1)
        index: defaultdict[str, int] = defaultdict()
        index.default_factory = index.__len__
        sample = column.take(np.column_stack([chosen, chosen + 1]))
        counts = np.bincount(np.concatenate([ids for _, ids, _ in _counted(sample, index.__getitem__)]))
        kept = np.argsort(-counts, kind="stable")[: self.size]
        kept = kept[counts[kept] > (len(sample) > FEW_TEXTS)]
        entries = list(index)
        self.idf = np.round(np.log((1 + len(sample)) / (1 + counts[kept])) + 1, 3).tolist()
        self.set_shape(vocabulary=Vocabulary([entries[at] for at in kept.tolist()]))

    def encode(self, column: Values) -> Values:
        assert self.vocabulary is not None
        known = self.vocabulary.ids
        idf, kinds = self._tables
        norms = np.array(list(NORMS.values()))
        spools = spill.Spool(), spill.Spool(), spill.Spool()
        for texts, ids, counts in _counted(column, lambda entry: known.get(entry, -1)):
            weights = (1 + np.log(counts)) * idf[ids]
            groups = texts * len(NORMS) + kinds[ids]
            weights *= norms[kinds[ids]] / np.sqrt(np.bincount(groups, weights**2))[groups]
            blocks = ids.astype(id_type(len(idf))), weights.astype(np.float32)[:, None], np.bincount(texts)
            for spool, block in zip(spools, blocks, strict=True):
                spool.add(block)
        ids, weights, lengths = (spool.array() for spool in spools)
        offsets = (to_offsets(lengths),)
        return Values(ids, offsets, parts={NgramWeights.part: Values(weights, offsets)})

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        """Each entry's inverse document frequency, and the number of its kind."""
        assert self.vocabulary is not None
        kinds = list(NORMS)
        return np.array(self.idf), np.array([kinds.index(entry[0]) for entry in self.vocabulary.entries])


@dataclass(kw_only=True)
class NgramWeights(Part, name="ngram_weights"):
    """The TF-IDF weight of each n-gram."""

    part = "weights"

    def fit(self, column: Values, train: TrainingSplit) -> None:
        self.set_shape([1])


def _counted(column: Values, id_of: Callable[[str], int]) -> Iterator[tuple[Array, Array, Array]]:
    """For each block of texts, yield its distinct n-grams: the text in the block, the id, and how often it occurs.

    `id_of` gives -1 for an n-gram to leave out.
    """
    every_text = id_of(EVERY_TEXT)
    words = [*(normalise(entry, lower=True)[:LONGEST_WORD] for entry in column.entries or ()), EDGE]
    is_used = [*(column.counts() > 0).tolist(), False]
    own = [list(map(id_of, _within(word))) if used else [] for word, used in zip(words, is_used, strict=True)]
    spellings = Values(np.fromiter(chain.from_iterable(own), np.int64), (to_offsets(np.array(list(map(len, own)))),))
    offsets = column.offsets[0]
    starts = np.unique(offsets[:-1].searchsorted(np.arange(0, offsets[-1] + 1, WORDS_AT_ONCE))).tolist()
    for start, stop in zip(starts, [*starts[1:], len(column)], strict=True):
        texts = np.arange(stop - start)
        lengths = np.diff(offsets[start : stop + 1])
        tokens = column.array[offsets[start] : offsets[stop]].astype(np.int64)
        ids, counts = spelt_out(spellings, tokens)
        found = [(texts, np.full(len(texts), every_text)), (texts.repeat(lengths).repeat(counts), ids)]
        ends = to_offsets(lengths)
        edged = np.insert(tokens, np.append(ends[:-1], ends[1:]), len(words) - 1)
        owners = texts.repeat(lengths + 2)
        for distance, between in ((1, " "), (2, " * ")):
            is_pair = owners[distance:] == owners[:-distance]
            pairs, which = np.unique((edged[:-distance] * len(words) + edged[distance:])[is_pair], return_inverse=True)
            halves = zip(*(half.tolist() for half in np.divmod(pairs, len(words))), strict=True)
            pair_ids = np.array([id_of(f"p {words[a]}{between}{words[b]}") for a, b in halves], np.int64)
            found.append((owners[distance:][is_pair], pair_ids[which]))
        owners, ids = map(np.concatenate, zip(*found, strict=True))
        keys, counts = np.unique((owners << 32 | ids)[ids >= 0], return_counts=True)
        yield keys >> 32, keys & 0xFFFFFFFF, counts


def _within(word: str) -> list[str]:
    """Return the n-grams of one word: itself, and its runs of letters."""
    marked = f" {word} "
    return [f"w {word}", *(f"l {marked[at : at + size]}" for size in LETTERS for at in range(len(marked) - size + 1))]
