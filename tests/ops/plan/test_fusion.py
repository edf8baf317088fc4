"""Fusing calls and sharing buffers change no result."""

import numpy as np
import pytest

from ops.network import step
from ops.network.network import Network
from ops.plan.structure import Layout
from ops.runtime.program import Chain
from tests.ops.harness import WORDS, assert_close, check, graph, ids, random_batch, random_weights, vectors

FIELDS = {"x": vectors(WORDS, 20), "tag": ids(WORDS, 20)}


def layers(dropout):
    specs, x = {"embed": ("embedding", "tag", {"size": 20}), "sum": ("add", "x embed", {})}, "sum"
    for n in range(3):
        specs |= {
            f"norm{n}": ("layer_norm", x, {}),
            f"attend{n}": ("attention", f"norm{n}", {"heads": 2}),
            f"grow{n}": ("dense", f"attend{n}", {"size": 20, "activation": "gelu"}),
            f"drop{n}": ("dropout", f"grow{n}", {"rate": dropout}),
            f"sum{n}": ("add", f"{x} drop{n}", {}),
        }
        x = f"sum{n}"
    return graph(FIELDS, **specs, loss=("cross_entropy", f"{x} tag", {}))


@pytest.mark.parametrize(("make", "threads"), [(Layout.packed, 1), (Layout.padded, 3)])
def test_a_fused_graph_agrees_with_the_references(make, threads):
    rng = np.random.default_rng(0)
    check(layers(0.0), random_batch(FIELDS, rng, [90, 3, 150, 61], make), rng, threads, training=True, exact=False)


def test_fusing_changes_nothing_even_with_dropout(monkeypatch):
    nodes, batch = layers(0.2), random_batch(FIELDS, np.random.default_rng(1), [90, 3, 150, 61], Layout.padded)
    chains, fuse = [], step.fuse

    def gradients(how):
        monkeypatch.setattr(step, "fuse", how)
        weights = random_weights(nodes, np.random.default_rng(2))
        Network(nodes, weights, compute=2, input_gradients=how is list).accumulate([batch], 0)
        return {name: weight.gradient() for name, weight in weights.items()}

    def watched(entries):
        chains.extend(entry for entry in fuse(entries) if isinstance(entry, Chain))
        return fuse(entries)

    plain, fused = gradients(list), gradients(watched)
    for name in plain:
        assert_close(fused[name], plain[name], what=name)
    assert any({"norm", "multiply_apart"} <= {call.kernel.__name__ for call in each.calls} for each in chains)


def test_a_network_that_keeps_few_values_gives_the_same_ones_in_less_memory():
    nodes, batch = layers(0.2), random_batch(FIELDS, np.random.default_rng(3), [90, 3, 150], Layout.padded)
    weights = random_weights(nodes, np.random.default_rng(4))
    every, few = Network(nodes, weights), Network(nodes, weights, keep=["grow0"])
    for network in (every, few):
        network.forward(batch)
    for path in ("grow0", "loss", "x"):
        np.testing.assert_array_equal(few.value(path), every.value(path))
    assert sum(few._ran().plan.memory.bytes.values()) < 0.8 * sum(every._ran().plan.memory.bytes.values())


@pytest.mark.parametrize("threads", [2, 3])
def test_with_few_rows_chains_break_at_large_weights_and_after_their_joins(threads):
    fields, rng = {"x": vectors(WORDS, 600)}, np.random.default_rng(0)
    large, small = ({"size": size, "activation": "tanh"} for size in (100, 20))
    nodes = graph(fields, a=("dense", "x", large), b=("dense", "a", small))
    network = check(nodes, random_batch(fields, rng, [32]), rng, threads, training=True, exact=False)
    [whole] = [entry for entry in network._ran()._forward.entries if isinstance(entry, Chain)]
    *split, rest = whole.otherwise
    assert [call.kernel.__name__ for call in split[-2:]] == ["multiply_apart", "add_partials"]
    assert isinstance(rest, Chain) and rest.least_rows <= 32 < whole.least_rows
