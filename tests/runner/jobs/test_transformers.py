"""Transformers from YAML: the shipped blocks, tied outputs, rates by node, sampling with a cache, and pictures."""

import numpy as np
import pytest
import yaml

import treadle
from ops.network.network import Network
from ops.plan.structure import Batch, Layout
from runner.jobs.reporting.attention_maps import attention_figures
from runner.tracking.figures import figure_svg

TINY = [
    "+experiment=transformer_char",
    "data=text",
    "data.train=text.txt",
    "batching.steps=12",
    "model.nodes.embed.size=8",
    "model.nodes.stack.repeat=2",
    "model.nodes.stack.heads=2",
    "schedule.warmup=0",
    "tracking.enabled=false",
]
LLAMA = [
    f"model.nodes.{change}"
    for change in (
        "stack.norm=rms_norm",
        "stack.feed_forward=gated_feed_forward",
        "stack.key_heads=1",
        "stack.rotary=true",
        "stack.input=embed",
        "positions=null",
    )
]


def sequence(ids):
    return Batch({"chars": np.array(ids)}, {"example": Layout.flat(1), "chars": Layout.packed([len(ids)])})


@pytest.mark.parametrize(
    ("changes", "context"), [([], 12), (LLAMA, 12), ([*LLAMA, "model.nodes.stack.window=5", "batching=stateful"], None)]
)
def test_sampling_with_a_cache_agrees_with_whole_passes_past_the_window(run, changes, context):
    model = treadle.load(run(*TINY, *changes, "optimizer.lr=0.03", "trainer.max_steps=30").folder)
    sampler, network = model.sampler(), Network(model.graph.needed_for(["logits"]), model.parameters)
    seen = sampler.vocabulary.encode("one two three four ").tolist()
    sampled = sampler.generate(np.array(seen), 40, 0, None, 0)
    seen = seen[-context:] if context else seen
    for token in sampled:
        network.forward(sequence(seen))
        scores = network.value("logits")[-1]
        scores[sampler.vocabulary.unknown] = -np.inf
        assert scores.argmax() == token
        seen = [*(seen[-(context // 2) :] if len(seen) == context else seen), token]
    assert len(set(sampled)) > 2


def test_a_run_with_dropout_resumes_bit_for_bit(run):
    common = [*TINY, "model.nodes.stack.dropout=0.2", "schedule=constant"]
    whole = treadle.load(run(*common, "trainer.max_steps=30", "data.valid_fraction=0").folder)
    first = run(*common, "trainer.max_steps=11", "data.valid_fraction=0").folder
    resumed = treadle.load(run(f"resume={first}", "trainer.max_steps=30").folder)
    assert all(np.array_equal(resumed.weights[name], array) for name, array in whole.weights.items())


def test_a_tied_output_keeps_its_own_bias_also_in_a_cut(run, project):
    folder = run(*TINY, "model.nodes.logits.bias=true", "trainer.max_steps=3").folder
    weights = treadle.load(folder).weights
    assert weights["logits.bias"].any() and "logits.weight" not in weights and "embed.bias" not in weights
    nodes = {
        "old": {"checkpoint": str(folder), "end": "logits", "weights": "freeze"},
        "more": {"op": "dense", "input": "old", "size": "old.size"},
        "loss": {"op": "cross_entropy", "input": "more", "target": "next_char"},
    }
    (project / "conf/model").mkdir(parents=True)
    (project / "conf/model/again.yaml").write_text(yaml.safe_dump({"nodes": nodes}))
    arguments = ["model=again", "data=text", "data.train=text.txt", "batching=windows", "batching.steps=12"]
    cut = treadle.load(run(*arguments, "trainer.max_steps=1", "tracking.enabled=false").folder)
    np.testing.assert_array_equal(cut.weights["old.logits.bias"], weights["logits.bias"])


def test_rates_apply_by_pattern_and_by_node(run):
    def trained(*changes):
        common = ["optimizer=sgd", "optimizer.lr=0.1", "schedule=constant", "trainer.max_steps=1"]
        return treadle.load(run(*TINY, *common, *changes).folder).weights

    start, plain = trained("optimizer.lr=0"), trained()
    groups = "optimizer.groups=[{match: stack, lr_factor: 2}, {match: '*.W_q', lr_factor: 0}]"
    tuned = trained(groups, "model.nodes.stack.1.lr_factor=3", "model.nodes.norm.weight_decay=0.5")
    factors = {"embed.weight": 1, "stack.0.attend.W_v": 2, "stack.0.attend.W_q": 0, "stack.1.attend.W_q": 3}
    for name, factor in factors.items():
        np.testing.assert_allclose(tuned[name] - start[name], factor * (plain[name] - start[name]), atol=2e-7)
    np.testing.assert_allclose(tuned["norm.weight"], plain["norm.weight"] - 0.05, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("optimizer.groups=[{match: stak, lr_factor: 2}]", "'stak' matches no node"),
        ("model.nodes.stack.attended.lr_factor=2", "add has no weights"),
        ("model.nodes.logits.lr_factor=2", "set lr_factor there"),
        ("model.nodes.stack.lr_factor=-1", "0 or more"),
        ("model.nodes.stack.heads=3", "node 'stack.0.attend': 3 heads don't divide the width 8"),
        ("model.nodes.stack.block=transfomer", "Did you mean 'transformer'"),
        ("model.nodes.logits.size=loss.size", "comes before this node"),
    ],
)
def test_mistakes_are_named(run, change, message):
    assert message in run(*TINY, change, "trainer.max_steps=1", status=2).output


def test_a_users_block_file_is_found_and_its_errors_have_their_line(run, project):
    (project / "conf/block").mkdir(parents=True)
    (project / "conf/block/mine.yaml").write_text("inputs: [x]\nnodes:\n  wide: {op: dense, input: x, sise: x.size}\n")
    output = run("+experiment=text", "model.nodes.rnn={block: mine}", status=2).output
    assert "conf/block/mine.yaml:3: node 'rnn.wide' (dense) has no option 'sise'" in output


def test_the_encoder_stands_in_for_a_recurrence(run):
    outcome = run("+experiment=tags", "model.nodes.rnn={block: encoder, size: 8, heads: 2, layers: 1}")
    assert outcome.result["metrics"]["valid/accuracy"] > 0.9


def test_attention_maps_name_their_nodes_and_tokens(run):
    model = treadle.load(run(*TINY, "trainer.max_steps=1").folder)
    [(name, draw)] = attention_figures(model, sequence(model.encode("chars", "one two")))
    picture = figure_svg(draw).decode()
    assert name == "attention/example-1" and "stack.1.attend, head 2" in picture and ">w</text>" in picture
