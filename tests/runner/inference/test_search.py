import itertools

import numpy as np
import pytest

from ops.layers.base import log_softmax
from ops.network.network import Network
from ops.network.step import CompiledGraph
from ops.plan.structure import EXAMPLE, Batch, Layout, Level, Shape
from runner.graph.build import build_graph
from runner.inference.search.beam import Beam, best_outputs
from runner.inference.search.config import SearchConfig
from runner.inference.search.decoder import Decoder, SpecialTokens, search
from runner.inference.search.draws import Draws, SamplingConfig
from tests.ops.harness import random_weights

END, LIMIT, PREVIOUS = 3, 3, "target.previous"
TOKENS = SpecialTokens(END, None)
TARGET = Shape(Level("target", EXAMPLE), (), END + 1)
FIELDS = {"source": Shape(Level("source", EXAMPLE), (), 5), "target": TARGET, PREVIOUS: TARGET}
SOURCES = [[0, 1, 2, 3], [4], [2, 2, 1], [3, 0]]
READS = ["tokens", "encoder"]
DECODERS = {
    "luong": {"decoder": {"op": "recurrence", "input": READS, "cell": "luong", "size": 16}},
    "bahdanau": {"decoder": {"op": "recurrence", "input": READS, "cell": "bahdanau", "size": 16}},
    "transformer": {
        "placed": {"op": "positions", "input": "tokens", "kind": "sinusoidal"},
        "decoder": {"block": "decoder", "input": ["placed", "encoder"], "repeat": 2, "heads": 2, "rotary": True},
    },
    "summary": {
        "pooled": {"op": "pool", "input": "encoder"},
        "mixed": {"op": "conv1d", "input": "tokens", "size": 16, "kernel": 3, "causal": True},
        "joined": {"op": "add", "input": ["mixed", "pooled"]},
        "decoder": {"op": "recurrence", "input": "joined", "cell": "lstm", "size": 16, "initial": "encoder"},
    },
}


class Tiny:
    def __init__(self, name):
        nodes = {
            "letters": {"op": "embedding", "input": "source", "size": 16},
            "encoder": {"op": "recurrence", "input": "letters", "cell": "lstm", "size": 16},
            "tokens": {"op": "embedding", "input": "target", "size": 16},
            **DECODERS[name],
            "logits": {"op": "dense", "input": "decoder", "size": END + 1},
        }
        self.graph = build_graph({"nodes": nodes}, FIELDS, {})
        self.weights = random_weights(list(self.graph.nodes.values()), np.random.default_rng(0))
        self.weights["logits.weight"].set(self.weights["logits.weight"].get() * 4)
        self.decoder = Decoder(self.graph, self.weights, "logits", PREVIOUS)

    def encode(self, sources):
        self.decoder.encode(batch_of(source=sources))
        return [[END]] * len(sources), np.full(len(sources), LIMIT)

    def best(self, sources, **settings):
        return best_outputs(self.decoder, *self.encode(sources), SearchConfig(**settings), TOKENS)

    def draws(self, sources, numbers, sampling):
        prompts, limits = self.encode(sources)
        search(
            self.decoder, np.arange(len(sources)), prompts, draws := Draws(numbers, limits, sampling, TOKENS, END + 1)
        )
        return draws.found

    def chances(self, source, texts):
        """Of the token after each of each text's, by a whole pass as in training."""
        batch = batch_of(source=[source] * len(texts), target=[[END, *text] for text in texts])
        batch.values[PREVIOUS] = batch.values["target"]
        network = Network(self.graph.nodes.values(), self.weights)
        network.forward(batch)
        chances = log_softmax(network.value("logits"))
        return [chances[run] for run in batch.layouts["target"].runs()]


def batch_of(**fields):
    layouts = {name: Layout.packed(list(map(len, rows))) for name, rows in fields.items()}
    values = {name: np.concatenate(rows) for name, rows in fields.items()}
    return Batch(values, {"example": Layout.flat(len(fields["source"])), **layouts})


@pytest.fixture(scope="module", params=DECODERS)
def tiny(request):
    return Tiny(request.param)


@pytest.mark.parametrize(("count", "penalty"), [(1, 0.0), (1, 1.5), (6, 0.0), (40, 0.7)])
def test_a_wide_beam_is_an_exhaustive_search(tiny, count, penalty):
    texts = [list(text) for length in range(LIMIT + 1) for text in itertools.product(range(END), repeat=length)]
    for source, found in zip(SOURCES, tiny.best(SOURCES, beam=40, n_best=count, length_penalty=penalty)):
        pairs = zip(texts, tiny.chances(source, texts))
        scores = np.array([rows[range(len(rows)), [*text, END]].sum() / len(rows) ** penalty for text, rows in pairs])
        order = np.argsort(-scores)[:count]
        assert [each.tokens for each in found] == [texts[at] for at in order]
        np.testing.assert_allclose([each.score for each in found], scores[order], atol=1e-4)


def test_no_batch_changes_an_output(tiny):
    for settings in ({}, {"beam": 2}, {"beam": 3, "n_best": 3}):
        together = tiny.best(SOURCES, **settings)
        assert together == [tiny.best([source], **settings)[0] for source in SOURCES]
    alone = [tiny.draws([source], [number], SamplingConfig())[0] for number, source in enumerate(SOURCES)]
    assert tiny.draws(SOURCES, range(len(SOURCES)), SamplingConfig()) == alone


def test_the_greedy_pass_only_spares_work_or_finds_better(tiny):
    prompts, limits = tiny.encode(SOURCES)
    plain = Beam(2, 1, 0.0, limits, np.full(len(SOURCES), -np.inf), TOKENS)
    search(tiny.decoder, np.arange(len(SOURCES)), prompts, plain)
    for (found,), (beam,), (greedy,) in zip(tiny.best(SOURCES, beam=2), plain.found, tiny.best(SOURCES)):
        assert found == max(beam, greedy, key=lambda each: each.score)
    assert tiny.draws(SOURCES, range(4), SamplingConfig(temperature=0)) == [own[0].tokens for own in tiny.best(SOURCES)]


def test_a_source_is_encoded_and_projected_once(monkeypatch):
    tiny, passes, forward = Tiny("transformer"), [], CompiledGraph.forward
    tiny.best(SOURCES, beam=3, n_best=3)  # the buffers grow to their size

    def spy(self, batch, step):
        forward(self, batch, step)
        passes.append("encoder" if "letters" in self.values else "step")
        if passes[-1] == "step":
            self.values["encoder"].data[...] = np.nan  # any later use of it would spoil the scores

    expected = tiny.best(SOURCES, beam=3, n_best=3)
    monkeypatch.setattr(CompiledGraph, "forward", spy)
    assert tiny.best(SOURCES, beam=3, n_best=3) == expected
    assert passes.count("encoder") == 1 < passes.count("step")


def test_top_p_keeps_the_fewest_tokens_that_reach_it():
    count, scores = 3000, np.log(np.array([[0.1, 0.5, 0.15, 0.25]], np.float32))
    draws = Draws(range(count), np.ones(count, int), SamplingConfig(top_p=0.7), SpecialTokens(None, None), 4)
    draws.choose(scores.repeat(count, 0))
    seen = np.bincount(np.ravel(draws.found), minlength=4) / count
    assert seen[0] == seen[2] == 0 and seen[1] == pytest.approx(2 / 3, abs=0.03)
