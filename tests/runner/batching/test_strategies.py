"""A strategy changes the speed and never the answer."""

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.network.network import Network
from ops.network.optimizer import Optimizer
from ops.plan.structure import EXAMPLE
from runner.batching import Batcher, BatchingConfig
from runner.fields.examples import Examples
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import CHARS, NODES, WORDS, assert_close, cell, graph, ids, random_tree, random_weights, vectors

FIELDS = {
    "x": vectors(WORDS, 6),
    "word": ids(WORDS, 11),
    "char": ids(CHARS, 7),
    "tag": ids(WORDS, 4),
    "label": ids(EXAMPLE, 4),
    "node_label": ids(NODES, 4),
}


def make_examples(rng, lengths, most_children=2, trees=None):
    trees = trees or [random_tree(rng, length, most_children) for length in lengths]
    sizes = {"words": lengths, "chars": rng.integers(1, 5, sum(lengths)), "nodes": [len(tree) for tree in trees]}
    offsets = {name: np.cumsum([0, *each]) for name, each in sizes.items()}
    values = {}
    for name, shape in FIELDS.items():
        rows = len(lengths) if shape.level == EXAMPLE else offsets[shape.level.name][-1]
        low = -1 if name == "node_label" else 0
        values[name] = rng.integers(low, shape.classes, rows) if shape.classes else rng.normal(size=(rows, 6))
    levels = {level.name: level for level in (EXAMPLE, WORDS, CHARS, NODES)}
    field_levels = {name: shape.level.name for name, shape in FIELDS.items()}
    return Examples(len(lengths), levels, field_levels, values, offsets, {"nodes": np.concatenate(trees)})


def outcome(nodes, examples, threads=1, **config):
    """The scores in the data's order, the loss and the gradients, with NaN in all padding."""
    weights = random_weights(nodes, np.random.default_rng(0))
    batches = list(Batcher(BatchingConfig(**config), examples, nodes, seed=3).epoch(0))
    network, level, scores = Network(nodes, weights, threads), nodes[-2].shape.level.name, []
    for batch in batches:
        if "x" in batch.values:
            batch.values["x"][~batch.layouts["words"].mask] = np.nan
        network.forward(batch, training=True)
        scores.append(network.value("scores")[batch.layouts[level].real])
    origins = np.concatenate([batch.origins[level] for batch in batches])
    assert sorted(origins) == list(range(len(origins)))  # none dropped or repeated
    network.reset_state()
    total, count = network.accumulate(batches, 0)["loss"]
    gradients = np.concatenate([weight.gradient().ravel() for weight in weights.values()])
    return np.concatenate(scores)[origins.argsort()], total / count, gradients


def assert_same(outcomes):
    for other in outcomes[1:]:
        for actual, expected in zip(other, outcomes[0], strict=True):
            assert_close(actual, expected)


def model(target, loss="cross_entropy", **specs):
    scores = ("dense", list(specs)[-1], {"size": 4})
    return graph(FIELDS, first=("dense", "x", {"size": 5}), **specs, scores=scores, loss=(loss, f"scores {target}", {}))


SEQUENCE_MODELS = {
    **{
        way: model(
            "tag",
            rnn=("recurrence", "first", {"cell": cell("lstm"), "size": 7, "direction": way, "initial": "learned"}),
        )
        for way in ("forward", "backward", "both")
    },
    **{
        f"pool_{mode}": model("label", pool=("pool", "first", {"mode": mode}))
        for mode in ("last", "first", "ends", "mean", "max", "sum", "attention")
    },
    "conv1d": model("tag", conv=("conv1d", "first", {"size": 3})),
    "attention": model(
        "tag",
        places=("positions", "first", {"length": 8}),
        attend=("attention", "places", {"heads": 2, "size": 8, "rotary": True}),
    ),
    "crf": model("tag", "crf", norm=("layer_norm", "first", {})),
    "infinite_at_zero": model("tag", f=("formula", "first", {"formula": "log(abs(x))"}), soft=("softmax", "f", {})),
    "batch_norm": model("tag", norm=("batch_norm", "first", {})),
    "nested": model(
        "tag",
        embed=("embedding", "char", {"size": 3}),
        rnn=("recurrence", "embed", {"cell": cell("gru"), "size": 5}),
        last=("pool", "rnn", {"mode": "last"}),
        mean=("pool", "first", {}),
        both=("concat", "last first mean", {}),
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", SEQUENCE_MODELS)
def test_one_at_a_time_padded_and_bucketed_agree(name, seed):
    rng, nodes = np.random.default_rng(seed), SEQUENCE_MODELS[name]
    examples = make_examples(rng, rng.integers(1, 9, 11).tolist())
    ways = [{"strategy": "bucketed", "size": 11}, {"strategy": "padded", "size": 11, "threads": 2}]
    if name != "batch_norm":
        ways += [{"strategy": "padded", "size": size} for size in (1, 4)]
        ways += [{"strategy": "bucketed", "size": 3, "threads": 2}, {"strategy": "bucketed", "tokens": 7}]
    assert_same([outcome(nodes, examples, **way) for way in ways])


def test_causal_nodes_score_the_same_under_stateful():
    nodes = model(
        "tag",
        conv=("conv1d", "first", {"size": 4, "causal": True}),
        places=("positions", "conv", {"kind": "sinusoidal"}),
        attend=("attention", "places", {"causal": True, "window": 6, "rotary": True}),
    )
    examples = make_examples(np.random.default_rng(0), [9, 1, 30, 4, 17])
    ways = [{"strategy": "bucketed"}, *({"strategy": "stateful", "size": 2, "steps": steps} for steps in (1, 4, 7))]
    assert_same([outcome(nodes, examples, **way)[:2] for way in ways])


@pytest.mark.parametrize("training", [False, True])
def test_windows_hold_each_row_once_and_move_their_edges_in_training(training):
    nodes, examples = SEQUENCE_MODELS["attention"], make_examples(np.random.default_rng(0), [100, 3, 8, 41])
    batcher, firsts = Batcher(BatchingConfig("windows", 3, steps=8), examples, nodes, training=training), set()
    for epoch in range(4):
        batches = list(batcher.epoch(epoch))
        windows = [batch.origins["words"][run] for batch in batches for run in batch.layouts["words"].runs()]
        assert len(batches) == batcher.count(epoch) and max(map(len, windows)) == 8
        assert sorted(np.concatenate(windows)) == list(range(152))
        assert all(len(set(np.searchsorted([100, 103, 111], window, "right"))) == 1 for window in windows)
        firsts.add(tuple(sorted(window[0] for window in windows)))
    assert (len(firsts) > 1) == training


@pytest.mark.parametrize(
    ("nodes", "config", "message"),
    [
        (model("tag", a=("attention", "first", {"causal": True})), {"strategy": "stateful"}, "'a'.*batching=windows"),
        (SEQUENCE_MODELS["pool_mean"], {"strategy": "windows"}, "one target for each whole example"),
        (SEQUENCE_MODELS["attention"], {"strategy": "bucketed"}, "example 2.* 20 rows.*'places'.*batching.steps=8"),
        (SEQUENCE_MODELS["attention"], {"strategy": "windows", "steps": 9}, "9 rows.*model.nodes.places.length"),
    ],
)
def test_what_windows_cannot_hold_is_refused_before_a_batch(nodes, config, message):
    with pytest.raises(InputError, match=message):
        Batcher(BatchingConfig(**config), make_examples(np.random.default_rng(0), [3, 20]), nodes)


def tree_model(name):
    encoder = ("recurrence", "first", {"cell": cell("gru"), "size": 5})
    return model("node_label", encoder=encoder, up=("recursion", "encoder node_label", {"cell": cell(name), "size": 9}))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["treelstm", "childsum", "recursive"])
def test_tree_strategies_agree(name, seed):
    rng = np.random.default_rng(seed)
    examples = make_examples(rng, [1, *rng.integers(1, 12, 12).tolist()], 5 if name == "childsum" else 2)
    ways = [("levels", 1, 1), ("levels", 13, 2), ("shift_reduce", 5, 1), ("shift_reduce", 13, 2), ("padded", 6, 2)]
    assert_same([outcome(tree_model(name), examples, threads, strategy=way, size=size) for way, size, threads in ways])


@pytest.mark.parametrize("strategy", ["levels", "shift_reduce"])
def test_a_deep_chain_and_a_wide_node_train(strategy):
    chain, wide = np.append(np.arange(1, 10_000), -1), np.append(np.full(1000, 1000), -1)
    examples, nodes = make_examples(np.random.default_rng(0), [1, 1000], trees=[chain, wide]), tree_model("childsum")
    weights, losses = random_weights(nodes, np.random.default_rng(0)), []
    network, optimizer = Network(nodes, weights, 2), Optimizer(named_optimizer(), weights, nodes, 2, clip_norm=1)
    for step in range(4):
        losses.append(
            network.accumulate(list(Batcher(BatchingConfig(strategy), examples, nodes).epoch(0)), step)["loss"][0]
        )
        optimizer.step(1e-3)
    assert losses[-1] < losses[0]
    with pytest.raises(InputError, match=r"example 2: a node has 1000 children.*binarize.*childsum"):
        Batcher(BatchingConfig(strategy), examples, tree_model("treelstm"))


def test_the_transition_table():
    trees = [np.array([2, 2, 4, 4, -1]), np.array([4, 3, 3, 4, -1]), np.array([3, 3, 3, -1])]
    examples = make_examples(np.random.default_rng(0), [3, 3, 3], trees=trees)
    batcher = Batcher(BatchingConfig("shift_reduce"), examples, tree_model("childsum"), training=False)
    assert [" ".join(line.split()[2:]) for line in batcher.table(next(batcher.epoch(0))).splitlines()[1:]] == [
        "SHIFT 1 SHIFT 2 REDUCE SHIFT 3 REDUCE",
        "SHIFT 1 SHIFT 2 SHIFT 3 REDUCE REDUCE",
        "SHIFT 1 SHIFT 2 SHIFT 3 REDUCE 3",
    ]


@pytest.mark.parametrize(("size", "steps"), [(1, 5), (3, 4), (4, 1), (2, 100)])
def test_windows_carry_state_and_reset_it_between_sequences(size, steps):
    rng, nodes = np.random.default_rng(0), SEQUENCE_MODELS["forward"]
    examples = make_examples(rng, [9, 1, 14, 4, 4, 20, 2])
    whole, windowed = (
        outcome(nodes, examples, strategy="padded"),
        outcome(nodes, examples, 2, strategy="stateful", size=size, steps=steps),
    )
    compared = 3 if steps == 100 else 2  # gradients stop at a window's edge
    assert_same([whole[:compared], windowed[:compared]])


def test_one_long_text_fills_every_stream():
    examples = make_examples(np.random.default_rng(0), [1000])
    batches = list(Batcher(BatchingConfig("stateful", 8, steps=10), examples, SEQUENCE_MODELS["forward"]).epoch(0))
    assert [batch.items for batch in batches] == [80] * 12 + [40]
    assert sorted(np.concatenate([batch.origins["words"] for batch in batches])) == list(range(1000))


def test_buckets_differ_between_epochs_and_resume_exactly():
    rng = np.random.default_rng(0)
    examples, nodes = make_examples(rng, rng.integers(1, 30, 200).tolist()), SEQUENCE_MODELS["both"]
    bucketed, padded = (Batcher(BatchingConfig(way, 10), examples, nodes) for way in ("bucketed", "padded"))

    def groups(*arguments):
        return [sorted(batch.origins["example"].tolist()) for batch in bucketed.epoch(*arguments)]

    assert sorted(groups(0)) != sorted(groups(1)) and groups(1, 7) == groups(1)[7:]
    assert next(bucketed.epoch(0)).padding == 0 and 0.2 < next(padded.epoch(0)).padding < 0.7


@pytest.mark.parametrize(
    ("strategy", "name"), [("rows", "both"), ("levels", "both"), ("stateful", "both"), ("stateful", "pool_max")]
)
def test_a_strategy_that_does_not_fit_names_one_that_does(strategy, name):
    with pytest.raises(InputError, match="Use batching=bucketed"):
        Batcher(BatchingConfig(strategy), make_examples(np.random.default_rng(0), [3]), SEQUENCE_MODELS[name])


@pytest.mark.parametrize("strategy", ["auto", "bucketed"])
def test_a_budget_of_tokens_is_never_ignored(strategy):
    def sizes(lengths, field):
        examples = make_examples(np.random.default_rng(0), lengths, trees=[np.array([-1])] * len(lengths))
        nodes = graph(FIELDS, embed=("embedding", field, {"size": 2}))
        batches = Batcher(BatchingConfig(strategy, tokens=4), examples, nodes).epoch(0)
        return sorted(batch.layouts["example"].rows for batch in batches)

    assert sizes([1] * 10, "label") == sizes([0] * 10, "word") == [2, 4, 4]
    assert sizes([3000, 3000], "word") == [1, 1]


@pytest.mark.parametrize("strategy", ["bucketed", "padded"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_wide_rows_that_the_network_copies_itself_give_the_same_bits(dtype, strategy):
    rng = np.random.default_rng(0)
    examples = make_examples(rng, [3] * 9 + [200, 5, 4])
    examples.values["x"] = rng.integers(0, 256, (236, 70)).astype(dtype)
    examples.scaling["x"] = 0.0, 1 / 255
    fields = FIELDS | {"x": vectors(WORDS, 70)}
    nodes = graph(fields, scores=("dense", "x", {"size": 4}), loss=("cross_entropy", "scores tag", {}))
    batcher, results = Batcher(BatchingConfig(strategy, 2), examples, nodes), []
    for picking in (False, True):
        weights, batches = random_weights(nodes, np.random.default_rng(1)), list(batcher.epoch(0, picking=picking))
        assert any(batch.picked for batch in batches) == picking
        results.append(
            (Network(nodes, weights, 2).accumulate(batches, 0), weights["scores.weight"].gradient().tolist())
        )
    assert results[0] == results[1]
